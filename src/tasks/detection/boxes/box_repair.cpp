#include "tasks/detection/boxes/box_repair.h"

#include <set>

namespace lockstep::detection {

std::string size_problem(const AnnotatedImage& image, const ImageFacts& facts) {
  const auto [width, height] = image.stated_size;
  if (width == 0 || height == 0 || (width == facts.width && height == facts.height)) return {};
  return fmt::format("its boxes are for {} x {} pixels, but it has {} x {}{}", width, height, facts.width, facts.height,
                     width == facts.height && height == facts.width ? " once its EXIF rotation is applied" : "");
}

void drop_repeated_boxes(AnnotatedImage& image) {
  std::set<std::tuple<std::string, Rectangle, bool>> seen;
  std::erase_if(image.boxes,
                [&](const LabelledBox& box) { return !seen.emplace(box.name, box.box, box.crowd).second; });
}

Repairs fit_boxes(AnnotatedImage& image, const ImageFacts& facts) {
  const std::array sides{static_cast<double>(facts.width), static_cast<double>(facts.height)};
  constexpr double kRounding = 0.01;  // Of a pixel; shares are written with few digits.
  Repairs repairs;
  std::erase_if(image.boxes, [&](LabelledBox& labelled) {
    bool clipped = false, empty = false;
    for (size_t k = 0; k < 2; ++k) {
      const double unit = image.in_shares ? sides.at(k) : 1;
      double &start = labelled.box.at(k) *= unit, &length = labelled.box.at(k + 2) *= unit;
      if (const double end = start + length; start < 0 || end > sides.at(k)) {
        clipped = clipped || start < -kRounding || end > sides.at(k) + kRounding;
        start = std::max(start, 0.0);
        length = std::min(end, sides.at(k)) - start;
      }
      empty = empty || length < kRounding;
    }
    if (empty || clipped) ++(empty ? repairs.dropped : repairs.clipped);
    return empty;
  });
  image.in_shares = false;
  return repairs;
}

void BoxFormatSurvey::add(const AnnotatedImage& image, const ImageFacts& facts) {
  constexpr double kSlack = 2;  // Pixels.
  const double right = static_cast<double>(facts.width) + kSlack, bottom = static_cast<double>(facts.height) + kSlack;
  for (const LabelledBox& labelled : image.boxes) {
    const auto [x, y, third, fourth] = labelled.box;
    const auto has_area = [&](double area) { return labelled.area && std::abs(*labelled.area - area) <= 0.001 * area; };
    const bool has_area_of_corners = has_area((third - x) * (fourth - y)) && !has_area(third * fourth);
    ++boxes_;
    fit_as_corners_ += x <= third && y <= fourth && third <= right && fourth <= bottom ? 1 : 0;
    wrong_as_sizes_ += x + third > right || y + fourth > bottom || has_area_of_corners ? 1 : 0;
    within_a_pixel_ += std::ranges::max(labelled.box) <= 1 ? 1 : 0;
  }
}

}  // namespace lockstep::detection
