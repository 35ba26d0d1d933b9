#include "tasks/nuclei/predict/stitching.h"

namespace lockstep::nuclei {
namespace {

/// `places` are rows and columns of the canvas.
FoundNucleus found_at(const std::vector<std::pair<int64_t, int64_t>>& places, const Nucleus& nucleus, int32_t id) {
  Window box{.top = INT64_MAX, .left = INT64_MAX};
  for (const auto& [y, x] : places) {
    box = {std::min(box.top, y), std::min(box.left, x), std::max(box.bottom, y + 1), std::max(box.right, x + 1)};
  }

  LabelMap pixels(static_cast<int32_t>(box.height()), static_cast<int32_t>(box.width()));
  for (const auto& [y, x] : places) pixels.values[(y - box.top) * box.width() + x - box.left] = 1;
  return {.id = id, .label = nucleus.label, .score = nucleus.score, .box = box, .pixels = std::move(pixels)};
}

}  // namespace

std::vector<Stitcher::Place> Stitcher::free_pixels(const Nucleus& nucleus, const masks::RegionValues& region,
                                                   const Tensor& maps) const {
  const auto painted = maps.accessor<int32_t, 3>();
  const Place own = region_of({region.square.top, region.square.left});

  std::vector<Place> free;
  int64_t inside = 0, taken = 0;
  for (const int32_t pixel : nucleus.pixels) {
    const Place place{region.seen.top + pixel / region.seen.width(), region.seen.left + pixel % region.seen.width()};
    const Place holder = region_of(place);

    bool is_free = false;  // Earlier regions are finished.
    if (holder == own) {
      is_free = painted[place.first - region.square.top][place.second - region.square.left][0] == 0;
      ++inside;
      if (!is_free) ++taken;
    } else if (holder > own) {
      is_free = !left_for_.contains(holder) || !left_for_.at(holder).contains(place);
    }
    if (is_free) free.push_back(place);
  }

  // It lies wholly in the margin, or an earlier region has taken half of its pixels in this one.
  if (2 * taken >= inside) free.clear();
  return free;
}

RegionResult Stitcher::add(const masks::RegionValues& region) {
  RegionResult result{.maps = at::zeros({side_, side_, 2}, at::kInt)};
  auto maps = result.maps.accessor<int32_t, 3>();
  const Place own = region_of({region.square.top, region.square.left});
  const auto mark = [&](const Place& place, const Mark& given) {
    if (region_of(place) != own) {
      left_for_[region_of(place)][place] = given;
      return;
    }
    auto pixel = maps[place.first - region.square.top][place.second - region.square.left];
    pixel[0] = given.id;
    pixel[1] = given.label;
  };

  // The nuclei of earlier regions that reach into this one come first.
  for (const auto& [place, given] : left_for_[own]) mark(place, given);
  left_for_.erase(own);
  if (!region.values.defined()) return result;

  for (const Nucleus& nucleus : Probabilities(region.values).nuclei(recipe_)) {
    const std::vector<Place> places = free_pixels(nucleus, region, result.maps);
    if (places.empty()) continue;

    ++count_;
    for (const Place& place : places) mark(place, {.id = count_, .label = nucleus.label});
    result.nuclei.push_back(found_at(places, nucleus, count_));
  }
  return result;
}

}  // namespace lockstep::nuclei
