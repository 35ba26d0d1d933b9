#include "tasks/nuclei/view_average.h"

#include "data/augment/warper.h"
#include "tasks/nuclei/hover_next.h"

namespace lockstep::nuclei {
namespace {

Tensor softmax_of(const Tensor& output) {
  const Tensor last = output.permute({0, 2, 3, 1}).to(at::kFloat);
  return at::cat(
      {last.slice(3, kVectorChannels, kInstanceChannels).softmax(3), last.slice(3, kInstanceChannels).softmax(3)}, 3);
}

}  // namespace

Tensor ViewAverage::probabilities(const Tensor& images, const masks::Network& network, const Tensor& plain) const {
  if (views_ == 0) return softmax_of(plain.defined() ? plain : network(images)).cpu();

  Tensor total = probabilities_of_view(/*view=*/0, images, network);
  for (int64_t view = 1; view < views_; ++view) total = total + probabilities_of_view(view, images, network);
  return (total / views_).cpu();
}

/// The views go through the square's eight symmetries in turn, and each has its own stains.
Tensor ViewAverage::probabilities_of_view(int64_t view, const Tensor& images, const masks::Network& network) const {
  Random random(seed_, Purpose::kView, {view});
  const std::array<float, 6> numbers = draw_stains(random);
  const std::vector<Tensor> scales_and_shifts = at::tensor(at::ArrayRef<float>(numbers)).to(images.device()).split(3);
  const Tensor restained =
      has_stains_ ? stains_(images.to(at::kFloat), scales_and_shifts[0], scales_and_shifts[1]) : images;

  const bool is_mirrored = view % 2 == 1;
  const int64_t quarter_turns = view / 2 + (is_mirrored ? 2 : 0);
  const auto mirror = [&](const Tensor& maps) { return is_mirrored ? maps.flip(3) : maps; };

  const Tensor output = network(mirror(restained).rot90(quarter_turns, {2, 3}));
  return softmax_of(mirror(output.rot90(-quarter_turns, {2, 3})));
}

}  // namespace lockstep::nuclei
