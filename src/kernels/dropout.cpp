#include "kernels/dropout.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>

#include <span>

#include "core/random.h"

namespace lockstep {
namespace {

/// Each element draws 16 random bits, which have this many values.
constexpr double kLevels = 1 << 16;

}  // namespace

Tensor dropout_rows(const Tensor& x, double share) {
  if (!x.is_cpu() || backend_for(Kernel::kBiasAct, x) == Backend::kKernel || share == 0) {
    return at::dropout(x, share, /*train=*/true);
  }

  constexpr int64_t kMinRowsPerThread = 64;
  const auto threshold = static_cast<uint16_t>(share * kLevels);
  const auto key = static_cast<int64_t>(at::detail::getDefaultCPUGenerator().get<at::CPUGeneratorImpl>()->random64());

  const Tensor factors = at::empty(x.sizes(), x.options());
  const int64_t channels = x.size(-1);
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "dropout_rows", [&] {
    const std::array<scalar_t, 2> factor{scalar_t(0), static_cast<scalar_t>(kLevels / (kLevels - threshold))};
    at::parallel_for(0, x.numel() / channels, kMinRowsPerThread, [&](int64_t first, int64_t last) {
      const std::span out(factors.data_ptr<scalar_t>(), factors.numel());
      for (int64_t row = first; row < last; ++row) {
        Random random(key, Purpose::kDropout, {row});

        // One 64-bit draw serves four neighbouring channels.
        uint64_t bits = 0;
        for (int64_t c = 0; c < channels; ++c, bits >>= 16) {
          if (c % 4 == 0) bits = random.bits();
          out[row * channels + c] = factor[static_cast<uint16_t>(bits) >= threshold ? 1 : 0];
        }
      }
    });
  });
  return x * factors;
}

kernels::DropoutMask Dropout::mask() const {
  if (share == 0) return {};
  const auto threshold = static_cast<uint16_t>(share * kLevels);
  return {.key = key.const_data_ptr<int64_t>(),
          .threshold = threshold,
          .scale = static_cast<float>(kLevels / (kLevels - threshold))};
}

Tensor Dropout::operator()(const Tensor& x) const {
  if (share == 0) return x;
  if (!key.defined()) return dropout_rows(x, share);

  // This is SplitMix64, as in `dropout_factor` of packs.cuh. ATen's integers are signed, so each right shift is masked.
  const auto as_signed = [](uint64_t bits) { return static_cast<int64_t>(bits); };
  const auto xor_shift = [&](const Tensor& z, int by) {
    return z ^ (at::__rshift__(z, by) & as_signed(~uint64_t{0} >> by));
  };

  const Tensor index = at::arange(x.numel(), key.options()).view(x.sizes());
  Tensor z = key + (index.floor_divide(4) + 1) * as_signed(0x9e3779b97f4a7c15);
  z = xor_shift(z, 30) * as_signed(0xbf58476d1ce4e5b9);
  z = xor_shift(xor_shift(z, 27) * as_signed(0x94d049bb133111eb), 31);

  const Tensor kept = (at::__rshift__(z, index % 4 * 16) & 0xffff) >= int64_t{mask().threshold};
  return x * kept * mask().scale;
}

Dropout Dropouts::next() {
  constexpr int64_t kKeysPerDraw = 64;
  if (!keyed_) return {share_};

  if (keys_.empty()) keys_ = at::empty(kKeysPerDraw, at::device(device_).dtype(at::kLong)).random_().unbind();

  Dropout dropout{share_, keys_.back()};
  keys_.pop_back();
  return dropout;
}

}  // namespace lockstep
