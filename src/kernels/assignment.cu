// The CUDA kernel of `assign`. Each block is one warp, and solves one problem with assignment_solver.h.
#include "kernels/kernels.h"
#include "kernels/launch.cuh"

namespace lockstep::kernels {
namespace {

/// The `Team` of assignment_solver.h on a GPU: a block of one warp.
struct Warp {
  static constexpr int kSize = 32;

  __device__ static int member() { return static_cast<int>(threadIdx.x); }
  __device__ static void wait() { __syncthreads(); }

  __device__ static Candidate best(Candidate mine) {
    for (int mask = kSize / 2; mask > 0; mask /= 2) {
      const Candidate other{__shfl_xor_sync(~0U, mine.distance, mask), __shfl_xor_sync(~0U, mine.rank, mask)};
      if (other.beats(mine)) mine = other;
    }
    return mine;
  }
};

__global__ void solve_assignments(Assignments problems) { AssignmentSolver<Warp>(problems, blockIdx.x).solve(); }

}  // namespace

void assign(const Assignments& problems, void* stream) {
  launch<solve_assignments>(dim3(problems.problems), Warp::kSize, stream, problems);
}

}  // namespace lockstep::kernels
