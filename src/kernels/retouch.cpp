#include "kernels/retouch.h"

#include <ATen/Parallel.h>

#include <cstring>

namespace lockstep {
namespace {

/// The `Team` of retouch_program.h on the CPU, where one thread takes a whole image.
struct LoneRetoucher {
  static constexpr int kSize = 1;

  static int member() { return 0; }
  static void wait() {}
  static void count(int& counter) { ++counter; }
};

/// Allocates the result and the spare buffer, and lets `run` fill them in.
Tensor retouch_with(const Tensor& images, const Tensor& table, const std::function<void(const RetouchBatch&)>& run) {
  Tensor out = at::empty_like(images);
  const Tensor spare = at::empty_like(images);
  const auto size = [](const Tensor& tensor, int axis) { return static_cast<int>(tensor.size(axis)); };

  run({.images = images.const_data_ptr<uint8_t>(),
       .programs = static_cast<const Retouch*>(table.const_data_ptr()),
       .out = out.data_ptr<uint8_t>(),
       .spare = spare.data_ptr<uint8_t>(),
       .count = size(images, 0),
       .length = size(table, 1),
       .height = size(images, 1),
       .width = size(images, 2)});
  return out;
}

}  // namespace

Tensor retouch_table(std::span<const Retouch> programs, int64_t images) {
  Tensor table = at::empty({images, std::ssize(programs) / images, kRetouchFields}, at::kFloat);
  std::memcpy(table.data_ptr(), programs.data(), programs.size_bytes());
  return table;
}

Tensor retouch_images(const Tensor& images, const Tensor& table, Backend backend) {
  if (backend == Backend::kTwin) return plain_retouch_images(images, table);
  if (backend == Backend::kKernel) {
    return retouch_with(images, table, [&](const RetouchBatch& batch) { kernels::retouch(batch, stream_of(images)); });
  }

  return retouch_with(images, table, [](const RetouchBatch& batch) {
    at::parallel_for(0, batch.count, /*grain_size=*/1, [&](int64_t first, int64_t last) {
      RetouchTables tables{};
      for (int64_t image = first; image < last; ++image) Retoucher<LoneRetoucher>(batch, tables).run(image);
    });
  });
}

}  // namespace lockstep
