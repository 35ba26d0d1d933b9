#include "data/images/pixels.h"

#include <cmath>

#include "core/console.h"
#include "kernels/crop.h"

namespace lockstep {
namespace {

/// Rounds to so many `steps`, so that the stored config reads well.
std::vector<double> in_unit_range(std::vector<double> values, double least, double steps) {
  for (double& value : values) value = std::max(least, std::round(value / 255 * steps) / steps);
  return values;
}

}  // namespace

void check_channel_counts(const Scope& data, const Auto<std::vector<double>>& mean,
                          const Auto<std::vector<double>>& std) {
  const auto check = [&](const char* name, const Auto<std::vector<double>>& values) {
    if (values && values->empty()) data[name].complain("give one number, or one for each channel");
  };
  check("mean", mean);
  check("std", std);
}

Json describe_pixels(const Json& data) {
  Json facts = describe_intensity(data);
  for (const char* key : {"mean", "std"}) {
    if (data.contains(key)) facts[key] = data.at(key);
  }
  return facts;
}

PixelsConfig::PixelsConfig(const Scope& scope) : Section(scope) { check_channel_counts(scope, mean, std); }

std::vector<Inspection> PixelsConfig::inspect(ImageSet& images, const SampleIds& ids, bool own, int64_t threads) {
  std::vector<Inspection> inspections = images.survey(ids, threads);
  if (intensity.scaling) fit_normalisation(scope(), mean, std, intensity.input_channels());

  for (size_t i = 0; !own && i < ids.size(); ++i) {
    if (inspections[i].problem.empty()) refuse_other_size(images, ids[i]);
  }
  return inspections;
}

// Every image is resized to the model's input, so in one of quite another size all things have the wrong scale.
void PixelsConfig::refuse_other_size(const ImageSet& images, int64_t id) const {
  constexpr double kFar = 4;
  if (any_size || !trained_sides) return;

  const ImageFacts& image = images.facts(id);
  const auto [least, greatest] = *trained_sides;
  const auto side = static_cast<double>(std::min(image.height, image.width));
  if (side >= least / kFar && side <= greatest * kFar) return;
  throw InputError(
      "{} is {} x {} pixels, and the model was trained on images with a short side of {}. If it shows a larger "
      "field, cut it into tiles of that size. If it shows the same at another resolution, set data.any_size=true",
      images.name(id), image.width, image.height,
      least == greatest ? fmt::to_string(least) : fmt::format("{} to {}", least, greatest));
}

void PixelsConfig::settle(ImageSet& images, const Splits& splits, const DataRequest& request) {
  const SampleIds& train = splits[Split::kTrain];
  Pair sides = trained_sides ? *trained_sides : Pair{INFINITY, 0};  // A run may go on from another, with other images.
  for (const int64_t id : train) {
    const auto side = static_cast<double>(std::min(images.facts(id).height, images.facts(id).width));
    sides = {std::min(sides[0], side), std::max(sides[1], side)};
  }
  trained_sides.replace(sides);

  images.settle_levels(train);
  if (!mean || !std) {
    // A channel that is constant gets the deviation of one grey level.
    const bool is_8_bit = intensity.is_8_bit();
    const double steps = is_8_bit ? 1e4 : 1e6;
    const PixelStatistics pixels = images.statistics(train);
    mean.settle(in_unit_range(pixels.mean, /*least=*/-HUGE_VAL, steps));
    std.settle(in_unit_range(pixels.deviation, /*least=*/is_8_bit ? 0.004 : 0.0002, steps));
  }

  resident.settle(can_crop_on(request.device) && images.decoded_bytes(splits.all()) <= request.budget.device);
}

Normaliser PixelsConfig::normaliser(at::Device device) const {
  const Tensor centre = at::tensor(*mean, at::kDouble).expand(intensity.input_channels());
  const Tensor deviation = at::tensor(*std, at::kDouble).expand(intensity.input_channels());
  const double white = intensity.is_8_bit() ? 255 : 1;
  return {(1 / (white * deviation)).to(device, at::kFloat), (-centre / deviation).to(device, at::kFloat)};
}

void PixelsConfig::place(ImageSet& images, const SampleIds& ids, at::Device device, int64_t threads) const {
  if (*resident && can_crop_on(device)) images.make_resident(ids, device, threads);
}

}  // namespace lockstep
