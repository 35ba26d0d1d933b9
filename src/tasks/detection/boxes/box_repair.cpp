#include "tasks/detection/boxes/box_repair.h"

#include <set>

namespace lockstep::detection {
namespace {

enum class BoxRepair : uint8_t { kNone, kClipped, kDropped };

/// Converts one box to pixels and clips it to an image with these `sides`, which are the width and the height.
BoxRepair fit_box(Rectangle& box, const std::array<double, 2>& sides, bool in_shares) {
  constexpr double kRounding = 0.01;  // In pixels. Fractions of a side are often written with few digits.
  bool clipped = false;
  bool empty = false;
  for (size_t axis = 0; axis < 2; ++axis) {
    const double side = sides.at(axis);
    double& start = box.at(axis);
    double& length = box.at(axis + 2);
    if (in_shares) {
      start *= side;
      length *= side;
    }

    const double end = start + length;
    if (start < -kRounding || end > side + kRounding) clipped = true;
    if (start < 0 || end > side) {
      start = std::max(start, 0.0);
      length = std::min(end, side) - start;
    }
    if (length < kRounding) empty = true;
  }

  if (empty) return BoxRepair::kDropped;
  return clipped ? BoxRepair::kClipped : BoxRepair::kNone;
}

}  // namespace

std::string size_problem(const AnnotatedImage& image, const ImageFacts& facts) {
  const auto [width, height] = image.stated_size;
  if (width == 0 || height == 0 || (width == facts.width && height == facts.height)) return {};

  const bool is_transposed = width == facts.height && height == facts.width;
  return fmt::format("its boxes are for {} x {} pixels, but it has {} x {}{}", width, height, facts.width, facts.height,
                     is_transposed ? " once its EXIF rotation is applied" : "");
}

void drop_repeated_boxes(AnnotatedImage& image) {
  std::set<std::tuple<std::string, Rectangle, bool>> seen;
  std::erase_if(image.boxes,
                [&](const LabelledBox& box) { return !seen.emplace(box.name, box.box, box.crowd).second; });
}

Repairs fit_boxes(AnnotatedImage& image, const ImageFacts& facts) {
  const std::array sides{static_cast<double>(facts.width), static_cast<double>(facts.height)};
  Repairs repairs;
  std::erase_if(image.boxes, [&](LabelledBox& labelled) {
    const BoxRepair repair = fit_box(labelled.box, sides, image.in_shares);
    if (repair == BoxRepair::kClipped) ++repairs.clipped;
    if (repair == BoxRepair::kDropped) ++repairs.dropped;
    return repair == BoxRepair::kDropped;
  });
  image.in_shares = false;
  return repairs;
}

void BoxFormatSurvey::add(const AnnotatedImage& image, const ImageFacts& facts) {
  constexpr double kSlack = 2;  // Pixels.
  const double right = static_cast<double>(facts.width) + kSlack;
  const double bottom = static_cast<double>(facts.height) + kSlack;
  for (const LabelledBox& labelled : image.boxes) {
    // The last two numbers should be the width and the height, but may be the right and the bottom edge.
    const auto [x, y, third, fourth] = labelled.box;
    const auto has_area = [&](double area) { return labelled.area && std::abs(*labelled.area - area) <= 0.001 * area; };
    const bool has_area_of_corners = has_area((third - x) * (fourth - y)) && !has_area(third * fourth);

    ++boxes_;
    if (x <= third && y <= fourth && third <= right && fourth <= bottom) ++fit_as_corners_;
    if (x + third > right || y + fourth > bottom || has_area_of_corners) ++wrong_as_sizes_;
    if (std::ranges::max(labelled.box) <= 1) ++within_a_pixel_;
  }
}

}  // namespace lockstep::detection
