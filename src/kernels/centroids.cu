// The CUDA kernel of `sums_of_places`. The sums are of integers, so the order of the atomic additions does not matter.
#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

constexpr int kRowsOfThread = 8;

/// A thread walks down a few pixels of one column, and adds each run of one id at once.
__global__ void add_places(PlaceSums job) {
  const int bands = divided_up(job.sides.height, kRowsOfThread);
  const int64_t image = thread_number() / job.sides.width / bands;
  if (image >= job.images) return;

  const int x = thread_number() % job.sides.width;
  const int first = thread_number() / job.sides.width % bands * kRowsOfThread;
  const int end = first + kRowsOfThread < job.sides.height ? first + kRowsOfThread : job.sides.height;
  const auto id_at = [&](int y) { return job.ids[(image * job.sides.height + y) * job.sides.width + x]; };

  for (int start = first, y = first + 1; y <= end; ++y) {
    const int64_t id = id_at(start);
    if (y < end && id_at(y) == id) continue;

    const int64_t count = y - start;
    const int64_t terms[3] = {count * (start + y - 1) / 2, count * x, count};
    for (int kind = 0; kind < 3 && id > 0 && id < job.slots; ++kind) {
      // CUDA adds 64 bits atomically only under this name.
      using Counter = unsigned long long;  // NOLINT(google-runtime-int)
      atomicAdd(reinterpret_cast<Counter*>(job.sums + (image * 3 + kind) * job.slots + id),
                static_cast<Counter>(terms[kind]));
    }
    start = y;
  }
}

}  // namespace

void sum_places(const PlaceSums& job, void* stream) {
  const int64_t threads = job.images * divided_up(job.sides.height, kRowsOfThread) * job.sides.width;
  launch<add_places>(blocks_for(threads), kThreads, stream, job);
}

}  // namespace lockstep::kernels
