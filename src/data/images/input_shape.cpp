#include "data/images/input_shape.h"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

constexpr int64_t kLargestAutomaticSide = 224, kLongestSide = 4000;

double shape_of(Canvas image) { return static_cast<double>(image.width) / static_cast<double>(image.height); }

template <class Measure>
auto median_over(const std::vector<Canvas>& images, const Measure& measure) {
  std::vector<decltype(measure(images[0]))> values(images.size());
  std::ranges::transform(images, values.begin(), measure);
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Width over height. It is 1 unless most images are longer than `threshold` to one, and all in the same direction.
double common_shape(const std::vector<Canvas>& images, double threshold) {
  const double median = median_over(images, shape_of);
  const auto is_as_long = [&](Canvas image) {
    return (median > 1 ? shape_of(image) : 1 / shape_of(image)) > threshold;
  };
  return 5 * std::ranges::count_if(images, is_as_long) >= 4 * std::ssize(images) ? median : 1;
}

/// Images from one instrument have one shape, and photographs have many.
bool have_one_shape(const std::vector<Canvas>& images) {
  const double median = median_over(images, shape_of);
  const auto is_alike = [&](Canvas image) { return std::abs(shape_of(image) / median - 1) < 0.02; };
  return 5 * std::ranges::count_if(images, is_alike) >= 4 * std::ssize(images);
}

constexpr double kLeastShown = 0.55;

/// What the central crop keeps of an image, with a crop fraction of 1.
double share_shown(Canvas input, Canvas image) {
  const double ratio = shape_of(input) / shape_of(image);
  return std::min(ratio, 1 / ratio);
}

double typical_share_shown(Canvas input, const std::vector<Canvas>& images) {
  return median_over(images, [&](Canvas image) { return share_shown(input, image); });
}

/// Large sides are multiples of 32, which networks that halve their maps five times need.
int64_t usable_side(double side) {
  const int64_t step = side >= 128 ? 32 : 1;
  return std::clamp<int64_t>(step * std::llround(side / static_cast<double>(step)), 1, kLongestSide);
}

Canvas automatic_canvas(const std::vector<Canvas>& images, double shape) {
  const auto short_side = [](Canvas image) { return std::min(image.height, image.width); };
  const int64_t median = median_over(images, short_side);
  const bool uniform = std::ranges::count(images, median, short_side) == std::ssize(images);
  const int64_t side = std::min(kLargestAutomaticSide, uniform || median < 32 ? median : median / 32 * 32);
  if (shape == 1) return {side, side};

  // At most twice the pixels of the largest square.
  const double length = std::max(shape, 1 / shape);
  const double most = kLargestAutomaticSide * std::sqrt(2 / length);
  const int64_t across = std::min(side, usable_side(most));
  const int64_t along = usable_side(static_cast<double>(across) * length);
  return shape > 1 ? Canvas{across, along} : Canvas{along, across};
}

}  // namespace

void settle_input_shape(InputConfig& data, const std::vector<Canvas>& images, bool prefers_square) {
  if (data.image_width) return;

  // Whoever sets one side most likely wants a square, and ordinary photographs lose little to one.
  constexpr double kNotSquare = 1.15, kLongerThanAPhoto = 1.55;
  const bool square_will_do = data.image_size || prefers_square || !have_one_shape(images);
  const double shape = common_shape(images, square_will_do ? kLongerThanAPhoto : kNotSquare);
  if (data.image_size) {
    const int64_t height = *data.image_size;
    data.image_width.settle(shape == 1 ? height : usable_side(static_cast<double>(height) * shape));
  } else {
    const Canvas canvas = automatic_canvas(images, shape);
    data.image_size.settle(canvas.height);
    data.image_width.settle(canvas.width);
  }

  if (const double kept = typical_share_shown(data.canvas(), images); kept < kLeastShown) {
    data.image_width.refuse(fmt::format(
        "the training images differ so much in shape that the central crop would show {:.0f}% of a typical one. Turn "
        "them all the same way or pad them; or, if their middles are enough, set data.image_size and data.image_width",
        100 * kept));
  }
}

void record_shown_share(InputConfig& data, const std::vector<Canvas>& images) {
  data.shown_share.replace(typical_share_shown(data.canvas(), images));
}

void refuse_other_shapes(const InputConfig& data, const std::vector<Canvas>& images) {
  if (!data.shown_share || images.empty()) return;
  const Canvas input = data.canvas();
  const Canvas worst = std::ranges::min(images, {}, [&](Canvas image) { return share_shown(input, image); });

  constexpr double kLeastOfOne = 0.2;  // Among many photographs, a panorama may pass.
  if (typical_share_shown(input, images) >= kLeastShown * *data.shown_share &&
      share_shown(input, worst) >= kLeastOfOne * *data.shown_share)
    return;

  throw InputError(
      "the model's input is {} x {} pixels, so of an image of {} x {} it would see only the middle {:.0f}%. Cut such "
      "images into tiles or, if their middles are enough, set data.any_size=true",
      input.width, input.height, worst.width, worst.height, 100 * share_shown(input, worst));
}

}  // namespace lockstep
