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
  const auto check = [&](const char* name, const Auto<std::vector<double>>& values) {
    if (values && values->size() != 1 && values->size() != 3) data[name].complain("give one number, or three");
  };
  check("mean", mean);
  check("std", std);
}

Json describe_pixels(const Json& data) {
  Json facts;
  for (const char* key : {"white_level", "mean", "std"}) {
    if (data.contains(key)) facts[key] = data.at(key);
  }

  // The white level is still open in a model that has met no 16-bit image.
  if (facts.value("white_level", Json()) == "auto") facts["white_level"] = kFullWhite;
  return facts;
}

PixelsConfig::PixelsConfig(const Scope& scope) : Section(scope) { check_channel_counts(scope, mean, std); }

std::vector<Inspection> PixelsConfig::inspect(ImageSet& images, const SampleIds& ids, bool own, int64_t threads) {
  std::vector<Inspection> inspections = images.survey(ids, threads);
  Depth depth;
  for (const int64_t id : ids) depth.include(images.facts(id).depth);
  if (!images.reading().legacy) white_level.settle(depth, own);

  // Every image is resized to the model's input, so in one of quite another size all things have the wrong scale.
  constexpr double kFar = 4;
  for (size_t i = 0; !own && !any_size && trained_sides && i < ids.size(); ++i) {
    const ImageFacts& image = images.facts(ids[i]);
    const auto [least, greatest] = *trained_sides;
    const auto side = static_cast<double>(std::min(image.height, image.width));
    if (!inspections[i].problem.empty() || (side >= least / kFar && side <= greatest * kFar)) continue;
    throw InputError(
        "{} is {} x {} pixels, and the model was trained on images with a short side of {}. If it shows a larger "
        "field, cut it into tiles of that size. If it shows the same at another resolution, set data.any_size=true",
        images.name(ids[i]), image.width, image.height,
        least == greatest ? fmt::to_string(least) : fmt::format("{} to {}", least, greatest));
  }
  return inspections;
}

void PixelsConfig::settle(const ImageSet& images, const Splits& splits, const DataRequest& request) {
  const SampleIds& train = splits[Split::kTrain];
  Pair sides = trained_sides ? *trained_sides : Pair{INFINITY, 0};  // A run may go on from another, with other images.
  for (const int64_t id : train) {
    const auto side = static_cast<double>(std::min(images.facts(id).height, images.facts(id).width));
    sides = {std::min(sides[0], side), std::max(sides[1], side)};
  }
  trained_sides.replace(sides);

  const PixelStatistics pixels = images.statistics(train);
  mean.settle(in_unit_range(pixels.mean, /*least=*/0));
  std.settle(in_unit_range(pixels.deviation, /*least=*/0.004));  // One grey level, for a channel that is constant.

  resident.settle(can_crop_on(request.device) && images.decoded_bytes(splits.all()) <= request.budget.device);
}

Normaliser PixelsConfig::normaliser(at::Device device) const {
  const Tensor centre = at::tensor(*mean, at::kDouble).expand(3);
  const Tensor deviation = at::tensor(*std, at::kDouble).expand(3);
  return {(1 / (255 * deviation)).to(device, at::kFloat), (-centre / deviation).to(device, at::kFloat)};
}

void PixelsConfig::place(ImageSet& images, const SampleIds& ids, at::Device device, int64_t threads) const {
  if (*resident && can_crop_on(device)) images.make_resident(ids, device, threads);
}

}  // namespace lockstep
