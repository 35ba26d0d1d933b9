#include "masks/ensemble.h"

#include "core/error.h"
#include "data/images/intensity.h"

namespace lockstep::masks {
namespace {

/// What the members of an ensemble must agree in, from the section `data` of a config, since they share one batch.
Json how_images_are_read(const Json& data) {
  Json facts = describe_intensity(data);
  if (facts.value("scaling", "") == "percentiles") facts["black_level"] = facts["white_level"] = nullptr;
  return facts;
}

Levels levels_in(const Json& data) { return {.black = data.at("black_level"), .white = data.at("white_level")}; }

/// Undoes `scale_to_levels` with the levels `from`, and does it again with those `to`.
Tensor with_other_levels(const Tensor& images, const Levels& from, const Levels& to) {
  const Tensor scaled = images.permute({0, 2, 3, 1}).to(at::kCPU, at::kFloat);
  const Tensor within = scaled.clamp(0, 1);
  const Tensor beyond = scaled - within;
  const Tensor shares = within + beyond.sign() * beyond.abs().expm1();

  const Tensor values = at::lerp(at::tensor(from.black).to(at::kFloat), at::tensor(from.white).to(at::kFloat), shares);
  return scale_to_levels(values, to).to(images.options()).permute({0, 3, 1, 2});
}

/// The network of `member`, for images that are scaled as the section `first` says.
Network network_of_member(const StreamingPredictor::Member& member, const Json& first) {
  const Json& own = member.config.at("data");
  if (own.at("microns_per_pixel") != first.at("microns_per_pixel"))
    throw InputError("an ensemble's models must have one data.microns_per_pixel");
  if (how_images_are_read(own) != how_images_are_read(first)) {
    throw InputError("an ensemble's models must read images alike, but one has {} and another {}",
                     to_text(describe_intensity(first)), to_text(describe_intensity(own)));
  }

  // The folds of a cross-validation have each measured the percentiles of their own training images.
  Network network = network_of(member.model);
  if (describe_intensity(own) == describe_intensity(first)) return network;
  return [network, from = levels_in(first), to = levels_in(own)](const Tensor& images) {
    return network(with_other_levels(images, from, to));
  };
}

}  // namespace

Network network_of(const Model& model) {
  return [&model](const Tensor& images) { return model.forward({{"images", images}}).at("output"); };
}

Network network_of(const Ensemble& ensemble) {
  std::vector<Network> members;
  for (const StreamingPredictor::Member& member : ensemble) {
    members.push_back(network_of_member(member, ensemble[0].config.at("data")));
  }

  return [members](const Tensor& images) {
    Tensor total = members[0](images);
    for (size_t i = 1; i < members.size(); ++i) total = total + members[i](images);
    return total / std::ssize(members);
  };
}

}  // namespace lockstep::masks
