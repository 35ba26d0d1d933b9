#include "kernels/dropout.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>

#include <span>

#include "core/random.h"

namespace lockstep {

Tensor dropout_rows(const Tensor& x, double share) {
  if (!x.is_cpu() || share == 0) return at::dropout(x, share, /*train=*/true);
  constexpr double kLevels = 1 << 16;
  constexpr int64_t kLeastRowsAThread = 64;
  const auto dropped = static_cast<uint16_t>(share * kLevels);
  const auto key = static_cast<int64_t>(at::detail::getDefaultCPUGenerator().get<at::CPUGeneratorImpl>()->random64());
  const Tensor factors = at::empty(x.sizes(), x.options());
  const int64_t channels = x.size(-1);
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "dropout_rows", [&] {
    const std::array<scalar_t, 2> factor{scalar_t(0), static_cast<scalar_t>(kLevels / (kLevels - dropped))};
    at::parallel_for(0, x.numel() / channels, kLeastRowsAThread, [&](int64_t first, int64_t last) {
      const std::span out(factors.data_ptr<scalar_t>(), factors.numel());
      for (int64_t row = first; row < last; ++row) {
        Random random(key, Purpose::kDropout, {row});
        uint64_t bits = 0;
        for (int64_t c = 0; c < channels; ++c, bits >>= 16) {
          if (c % 4 == 0) bits = random.bits();
          out[row * channels + c] = factor[static_cast<uint16_t>(bits) >= dropped ? 1 : 0];
        }
      }
    });
  });
  return x * factors;
}

}  // namespace lockstep
