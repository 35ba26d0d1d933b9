#include "tasks/nuclei/scoring/postprocess.h"

#include <cmath>
#include <queue>

namespace lockstep::nuclei {
namespace {

// The channels of the probabilities. Class k, counted from 1, is channel kNoClass + k.
constexpr int32_t kBackground = 0, kInterior = 1, kNoClass = 3;

constexpr int32_t kHoleReach = 8;  // How far around its bounding box the holes of a nucleus are sought, in pixels.

template <class Number>
Number for_class(const std::vector<Number>& numbers, int32_t label) {
  return numbers[numbers.size() == 1 ? 0 : label - 1];
}

/// Fills the holes of a nucleus. A hole is a connected part of what is not this nucleus, near its box, with fewer than
/// `limit` pixels. Only background is filled, so another nucleus within it stays.
void fill_holes(LabelMap& ids, const Region& region, int64_t limit) {
  const int32_t id = ids[region[0]];
  const Bounds box(region, ids.width);
  const int32_t top = std::max(0, box.top - kHoleReach);
  const int32_t left = std::max(0, box.left - kHoleReach);
  const int32_t bottom = std::min(ids.height, box.bottom + 1 + kHoleReach);
  const int32_t right = std::min(ids.width, box.right + 1 + kHoleReach);

  // `others` is 1 in that window wherever the nucleus is not.
  LabelMap others(bottom - top, right - left);
  const auto in_map = [&](int32_t pixel) -> int32_t& {
    return ids[(top + pixel / others.width) * ids.width + left + pixel % others.width];
  };
  for (int32_t pixel = 0; pixel < others.size(); ++pixel) others[pixel] = in_map(pixel) == id ? 0 : 1;

  for (const Region& part : connected_parts(others)) {
    if (std::ssize(part) >= limit) continue;
    for (const int32_t pixel : part) {
      if (in_map(pixel) == 0) in_map(pixel) = id;
    }
  }
}

}  // namespace

Probabilities::Probabilities(const Tensor& values)
    : values_(values.to(at::kFloat).contiguous()),
      data_(values_.const_data_ptr<float>()),
      channels_(static_cast<int32_t>(values.size(2))),
      likeliest_(static_cast<int32_t>(values.size(0)), static_cast<int32_t>(values.size(1))) {
  for (int32_t pixel = 0; pixel < likeliest_.size(); ++pixel) {
    const float* classes = data_ + static_cast<int64_t>(pixel) * channels_ + kNoClass;
    likeliest_[pixel] = static_cast<int32_t>(std::max_element(classes + 1, classes + channels_ - kNoClass) - classes);
  }
}

LabelMap Probabilities::flood(const Recipe& recipe) const {
  // The markers are the connected parts of the pixels that are likely to be interior.
  LabelMap ids(likeliest_.height, likeliest_.width);
  for (int32_t pixel = 0; pixel < ids.size(); ++pixel) {
    ids[pixel] = of(pixel, kInterior) > for_class(recipe.marker, likeliest_[pixel]) ? 1 : 0;
  }
  ids = paint(connected_parts(ids), ids);

  const auto is_foreground = [&](int32_t pixel) {
    return 1 - of(pixel, kBackground) > for_class(recipe.foreground, likeliest_[pixel]);
  };

  // The watershed grows the markers over the foreground, lowest pixel first. A pixel's height is 1 - P(interior).
  using Entry = std::tuple<float, int32_t, int32_t>;  // Height, order of arrival, pixel.
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
  int32_t arrivals = 0;
  const auto push = [&](int32_t pixel) { queue.emplace(1 - of(pixel, kInterior), arrivals++, pixel); };
  for (int32_t pixel = 0; pixel < ids.size(); ++pixel) {
    if (!is_foreground(pixel)) ids[pixel] = 0;
    if (ids[pixel] != 0) push(pixel);
  }

  while (!queue.empty()) {
    const int32_t from = std::get<2>(queue.top());
    queue.pop();
    ids.each_neighbour(from, recipe.neighbours, [&](int32_t pixel) {
      if (ids[pixel] != 0 || !is_foreground(pixel)) return;
      ids[pixel] = ids[from];
      push(pixel);
    });
  }
  return ids;
}

Nucleus Probabilities::classify(Region pixels, bool by_majority) const {
  // Each pixel votes with the exponential of its probability of each class.
  std::vector<double> votes(channels_ - kNoClass);
  for (const int32_t pixel : pixels) {
    for (int32_t label = 1; label < std::ssize(votes); ++label) votes[label] += std::exp(of(pixel, kNoClass + label));
  }

  const auto label = by_majority
                         ? majority(pixels, likeliest_)
                         : static_cast<int32_t>(std::max_element(votes.begin() + 1, votes.end()) - votes.begin());

  double score = 0;
  for (const int32_t pixel : pixels) score += of(pixel, kNoClass + label) / static_cast<double>(pixels.size());
  return {.pixels = std::move(pixels), .label = label, .score = score};
}

std::vector<Nucleus> Probabilities::nuclei(const Recipe& recipe) const {
  LabelMap ids = flood(recipe);
  if (recipe.max_hole > 0) {
    for (const Region& region : regions_of(ids)) fill_holes(ids, region, recipe.max_hole);
  }

  std::vector<Nucleus> found;
  for (Region& part : connected_parts(ids)) {
    Nucleus nucleus = classify(std::move(part), recipe.by_majority);
    const int64_t area = std::ssize(nucleus.pixels);
    if (area > for_class(recipe.min_area, nucleus.label) && area < for_class(recipe.max_area, nucleus.label)) {
      found.push_back(std::move(nucleus));
    }
  }
  return found;
}

Labelling Probabilities::labelling(const std::vector<Nucleus>& nuclei) const {
  Labelling maps{{likeliest_.height, likeliest_.width}, {likeliest_.height, likeliest_.width}};
  int32_t id = 0;
  for (const Nucleus& nucleus : nuclei) {
    ++id;
    for (const int32_t pixel : nucleus.pixels) {
      maps.ids[pixel] = id;
      maps.classes[pixel] = nucleus.label;
    }
  }
  return maps;
}

}  // namespace lockstep::nuclei
