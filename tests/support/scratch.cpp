#include "support/scratch.h"

#include <cstdlib>

#include "core/random.h"
#include "core/threads.h"
#include "device/cuda.h"
#include "distributed/launcher.h"

namespace lockstep {

Scratch::Scratch() {
  std::string pattern = (fs::temp_directory_path() / "lockstep-test-XXXXXX").string();
  path_ = ::mkdtemp(pattern.data());
}

Scratch::~Scratch() { fs::remove_all(path_); }

std::vector<std::string> Scratch::tiny_classification(std::vector<std::string> more) const {
  std::string images{0, 0, 8, 3, 0, 0, 0, 40, 0, 0, 0, 12, 0, 0, 0, 12}, labels{0, 0, 8, 1, 0, 0, 0, 40};
  Random random(0, Purpose::kOrder);
  for (int i = 0; i < 40 * 12 * 12; ++i) images += static_cast<char>(random.below(256));
  for (int i = 0; i < 40; ++i) labels += static_cast<char>(i % 3);
  fs::create_directory(path_ / "data");
  write_file(path_ / "data/train-images-idx3-ubyte", images);
  write_file(path_ / "data/train-labels-idx1-ubyte", labels);
  more.insert(more.begin(),
              {"task=classification", "data={path: " + (path_ / "data").string() + ", split: stratified}",
               "model={name: resnet10, width: 8, dropout: 0.2}", "augment=[padded_crop, flip]",
               "schedule={warmup: 4 steps, duration: 12 steps}",
               "train={duration: 12 steps, batch_size: 10, micro_batch_size: 4, ema_decay: 0.9, clip_norm: 1}",
               "train.deterministic=true"});
  return more;
}

Value config_from(const std::vector<std::string>& overrides) {
  Value config;
  apply_overrides(config, overrides);
  return config;
}

void run_as_ranks(int64_t ranks, const std::function<void(const Placement&)>& body) {
  bind_store_socket();  // Rank 0's store takes it over, and closes it.
  parallel_each(ranks, ranks, [&](int64_t rank) { body({rank, ranks, rank, ranks, true}); });
}

void OnEachDevice::SetUp() {
  if (GetParam() == "cuda" && cuda::count() == 0) GTEST_SKIP() << "no GPU";
}

}  // namespace lockstep
