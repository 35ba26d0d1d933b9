#include "tasks/segmentation/data/coco_shapes.h"

#include <numeric>

#include "core/error.h"

namespace lockstep::segmentation {
namespace {

constexpr int64_t kLongestRun = INT32_MAX;

masks::Ring ring_of(const PlainJson& numbers) {
  if (!numbers.is_array() || numbers.size() % 2 != 0 || !std::ranges::all_of(numbers, &PlainJson::is_number)) {
    throw InputError("a polygon needs a list of x, y, x, y and so on");
  }

  masks::Ring ring;
  for (size_t i = 0; i < numbers.size(); i += 2) ring.push_back(masks::checked_point(numbers[i], numbers[i + 1]));
  return ring;
}

std::vector<masks::Polygon> polygons_of(const PlainJson& lists) {
  // Some tools leave out the outer list if there is one ring.
  std::multimap<double, masks::Ring, std::greater<>> by_area;
  for (const PlainJson& numbers : lists[0].is_number() ? PlainJson::array({lists}) : lists) {
    const masks::Ring ring = ring_of(numbers);
    if (ring.size() >= 3) by_area.emplace(masks::Shape{.polygons = {{ring}}}.area(), ring);
  }

  std::vector<masks::Polygon> polygons;
  for (const auto& [area, ring] : by_area) {
    const auto is_around = [&area = area, &ring = ring](const masks::Polygon& other) {
      const bool is_larger = masks::Shape{.polygons = {{other[0]}}}.area() > area;
      return is_larger &&
             std::ranges::all_of(ring, [&](const masks::Point& corner) { return masks::is_inside(corner, other[0]); });
    };
    const auto outer = std::ranges::find_if(polygons, is_around);
    (outer == polygons.end() ? polygons.emplace_back() : *outer).push_back(ring);
  }
  return polygons;
}

std::vector<int64_t> runs_of(const PlainJson& encoded, masks::Drawing& drawing) {
  const auto is_length = [](const PlainJson& value) { return value.is_number_unsigned() && value <= kLongestRun; };
  const PlainJson size = encoded.value("size", PlainJson());
  const PlainJson counts = encoded.value("counts", PlainJson());
  const bool has_counts = counts.is_string() || (counts.is_array() && std::ranges::all_of(counts, is_length));
  if (!has_counts || !size.is_array() || size.size() != 2 || !std::ranges::all_of(size, is_length)) {
    throw InputError("run lengths need a 'size' and 'counts'");
  }

  const std::array<int64_t, 2> sides{size[1], size[0]};
  if (drawing.image_size[0] > 0 && drawing.image_size != sides) throw InputError("its size is not that of its image");
  drawing.image_size = sides;

  auto runs = counts.is_string() ? decode_run_lengths(counts.get<std::string>()) : counts.get<std::vector<int64_t>>();
  if (std::reduce(runs.begin(), runs.end()) != sides[0] * sides[1]) throw InputError("its runs do not fill its size");
  return runs;
}

}  // namespace

std::vector<int64_t> decode_run_lengths(std::string_view text) {
  // A character is '0' plus five bits of a signed number, lowest first, and a sixth bit that says whether more follow.
  // From the fourth on, each number is the difference from the length before the last.
  std::vector<int64_t> runs;
  int64_t number = 0;
  int bits = 0;
  for (const char letter : text) {
    const int64_t digit = letter - '0';
    if (digit < 0 || digit >= 64 || bits > 35) throw InputError("its run lengths are damaged");
    number |= (digit & 31) << bits;
    bits += 5;
    if ((digit & 32) != 0) continue;

    if ((digit & 16) != 0) number -= int64_t{1} << bits;
    if (runs.size() > 2) number += runs[runs.size() - 2];
    if (number < 0 || number > kLongestRun) throw InputError("its run lengths are damaged");
    runs.push_back(std::exchange(number, 0));
    bits = 0;
  }
  return runs;
}

void add_coco_shape(const CocoEntry& annotation, const std::string& name, masks::Drawing& drawing) {
  if (!annotation.has("segmentation") || !annotation.json()["segmentation"].is_structured() ||
      annotation.json()["segmentation"].empty()) {
    annotation.refuse("has no 'segmentation', and a box alone is not a mask");
  }

  const PlainJson& given = annotation.json()["segmentation"];
  masks::Shape shape{.name = name};
  try {
    if (given.is_object()) shape.runs = runs_of(given, drawing);
    if (given.is_array()) shape.polygons = polygons_of(given);
  } catch (const InputError& error) {
    annotation.refuse(fmt::format("has a bad 'segmentation': {}", error.what()));
  }
  drawing.objects.push_back(std::move(shape));
}

}  // namespace lockstep::segmentation
