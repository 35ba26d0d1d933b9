// Prints the GFLOP/s of multiply-adds in registers on all cores, which no training step can exceed.
// run.py compiles it for the machine that it is on.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

namespace {

#ifdef __AVX512F__
constexpr int kLanes = 16;
#else
constexpr int kLanes = 8;
#endif
constexpr int kSums = 12, kRounds = 20'000'000, kTimings = 9;
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

volatile float factor = 0.5F, sink = 0;

void multiply_and_add() {
  const Vector scale = Vector{} + factor;
  std::array<Vector, kSums> sums{};
  for (Vector& sum : sums) sum += factor;
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * scale + scale;
  }
  for (const Vector& sum : sums) sink = sum[0];
}

}  // namespace

int main() {
  double best = 0;
  for (int timing = 0; timing < kTimings; ++timing) {
    const auto start = std::chrono::steady_clock::now();
    int threads = 0;
#pragma omp parallel reduction(+ : threads)
    {
      multiply_and_add();
      ++threads;
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2e-9 * kLanes * kSums * kRounds * threads / seconds.count());
  }
  std::printf("%.1f\n", best);
}
