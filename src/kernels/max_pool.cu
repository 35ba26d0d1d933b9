// The CUDA kernels of `halving_max_pool`. A byte for each output says which of its window's nine pixels it came from.
#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

/// A thread's output pixel and pack of channels. blockIdx.x is a row of the output, counted over all images.
struct PoolWindow {
  int packs, image, y, x, pack;

  __device__ PoolWindow(const HalvingPool& pool, int lanes)
      : packs(pool.channels / lanes),
        image(blockIdx.x / pool.out.height),
        y(blockIdx.x % pool.out.height),
        x((blockIdx.y * kThreads + threadIdx.x) / packs),
        pack((blockIdx.y * kThreads + threadIdx.x) % packs) {}

  /// The number of this thread's pack in a pixel of a map with these sides.
  __device__ int64_t index(MapSides sides, int row, int column) const {
    return int64_t{image * sides.height + row} * (sides.width * packs) + (column * packs + pack);
  }
};

__device__ int within_side(int place, int side) {
  if (place < 0) return 0;
  return place < side ? place : side - 1;
}

/// As in LibTorch, the first of equal values wins, and so does the last NaN.
template <class T, int kLanes>
__global__ void __launch_bounds__(kThreads) pool_window(HalvingPool pool, const void* x, Pack<T, kLanes>* y) {
  const PoolWindow window(pool, kLanes);
  if (window.x >= pool.out.width) return;

  // In place of the padding, the nearest pixel is read again.
  Loaded<T, kLanes> pixels[9];
  int place_of[9];
#pragma unroll
  for (int i = 0; i < 9; ++i) {
    const int row = within_side(2 * window.y - 1 + i / 3, pool.in.height);
    const int column = within_side(2 * window.x - 1 + i % 3, pool.in.width);
    pixels[i].read(x, window.index(pool.in, row, column));
    place_of[i] = 3 * (row - 2 * window.y + 1) + column - 2 * window.x + 1;
  }

  Pack<float, kLanes> largest;
  Pack<uint8_t, kLanes> places;
  for (int k = 0; k < kLanes; ++k) {
    float best = pixels[0][k];
    int found = place_of[0];
#pragma unroll
    for (int i = 1; i < 9; ++i) {
      const float value = pixels[i][k];
      const bool is_nan = std::isnan(value);
      const bool is_larger = value > best;
      if (is_larger || is_nan) found = place_of[i];
      if (is_larger || is_nan) best = value;
    }
    largest.lane[k] = best;
    places.lane[k] = found;
  }

  const int64_t i = window.index(pool.out, window.y, window.x);
  y[i] = converted<T>(largest);
  if (pool.places != nullptr) reinterpret_cast<Pack<uint8_t, kLanes>*>(pool.places)[i] = places;
}

/// A thread writes the 2 x 2 input pixels at the lower right of its window. They lie in that window and in the three
/// to its right and below, and in no other.
template <class T, int kLanes>
__global__ void __launch_bounds__(kThreads) unpool_window(HalvingPool pool, const void* dy, Pack<T, kLanes>* dx) {
  const PoolWindow window(pool, kLanes);
  if (window.x >= pool.out.width) return;

  Loaded<T, kLanes> gradients[2][2];
  Pack<uint8_t, kLanes> places[2][2] = {};
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    if (window.y + corner / 2 >= pool.out.height || window.x + corner % 2 >= pool.out.width) continue;
    const int64_t i = window.index(pool.out, window.y + corner / 2, window.x + corner % 2);
    gradients[corner / 2][corner % 2].read(dy, i);
    places[corner / 2][corner % 2] = reinterpret_cast<const Pack<uint8_t, kLanes>*>(pool.places)[i];
  }

#pragma unroll
  for (int pixel = 0; pixel < 4; ++pixel) {
    Pack<float, kLanes> sums = {};
    for (int below = 0; below <= pixel / 2; ++below) {
      for (int right = 0; right <= pixel % 2; ++right) {
        const int place = 3 * (1 + pixel / 2 - 2 * below) + 1 + pixel % 2 - 2 * right;
        for (int k = 0; k < kLanes; ++k) {
          sums.lane[k] += places[below][right].lane[k] == place ? gradients[below][right][k] : 0;
        }
      }
    }

    const int row = 2 * window.y + pixel / 2;
    const int column = 2 * window.x + pixel % 2;
    if (row < pool.in.height && column < pool.in.width) dx[window.index(pool.in, row, column)] = converted<T>(sums);
  }
}

dim3 pool_blocks(const HalvingPool& pool, int lanes) {
  return dim3(pool.images * pool.out.height, divided_up(pool.out.width * (pool.channels / lanes), kThreads));
}

}  // namespace

void max_pool_forward(const HalvingPool& pool, const void* x, void* y, void* stream) {
  with_packs(pool.element, pool.channels, [&]<class T, int kLanes> {
    launch<pool_window<T, kLanes>>(pool_blocks(pool, kLanes), kThreads, stream, pool, x,
                                   static_cast<Pack<T, kLanes>*>(y));
  });
}

void max_pool_backward(const HalvingPool& pool, const void* dy, void* dx, void* stream) {
  with_packs(pool.element, pool.channels, [&]<class T, int kLanes> {
    launch<unpool_window<T, kLanes>>(pool_blocks(pool, kLanes), kThreads, stream, pool, dy,
                                     static_cast<Pack<T, kLanes>*>(dx));
  });
}

}  // namespace lockstep::kernels
