#include "data/images/pixels.h"

#include <cmath>

#include "core/console.h"
#include "kernels/crop.h"

namespace lockstep {
namespace {

/// Four decimals, so that the stored config reads well.
std::vector<double> in_unit_range(std::vector<double> values, double least) {
  for (double& value : values) value = std::max(least, std::round(value / 255 * 1e4) / 1e4);
  return values;
}

}  // namespace

void check_channel_counts(const Scope& data, const Auto<std::vector<double>>& mean,
                          const Auto<std::vector<double>>& std) {
  for (const auto& [name, values] : {std::pair("mean", &mean), std::pair("std", &std)}) {
    if (*values && (*values)->size() != 1 && (*values)->size() != 3) data[name].complain("give one number, or three");
  }
}

PixelsConfig::PixelsConfig(const Scope& scope) : Section(scope) { check_channel_counts(scope, mean, std); }

void PixelsConfig::settle(const ImageSet& images, const SampleIds& train) {
  int64_t brightest = 0;
  for (const int64_t id : train) brightest = std::max(brightest, images.facts(id).brightest);
  if (brightest <= 16)
    warn(
        "the brightest training pixel is {} of 255; if these are 12-bit values in 16-bit files, set "
        "data.white_level=4095",
        brightest);
  const PixelStatistics pixels = images.statistics(train);
  mean.settle(in_unit_range(pixels.mean, 0));
  std.settle(in_unit_range(pixels.deviation, 0.004));  // One grey level, for a channel that is constant.
}

Normaliser PixelsConfig::normaliser(at::Device device) const {
  const Tensor centre = at::tensor(*mean, at::kDouble).expand(3), deviation = at::tensor(*std, at::kDouble).expand(3);
  return {(1 / (255 * deviation)).to(device, at::kFloat), (-centre / deviation).to(device, at::kFloat)};
}

void PixelsConfig::place(ImageSet& images, const SampleIds& ids, at::Device device, int64_t budget, int64_t threads) {
  const bool possible = can_crop_on(device);
  if (resident.settle(possible && images.decoded_bytes(ids) <= budget) && possible)
    images.make_resident(ids, device, threads);
}

}  // namespace lockstep
