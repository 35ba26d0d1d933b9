// Tells large fields from images like those of training, and cuts them into tiles.
#include <cmath>

#include "core/console.h"
#include "tasks/detection/boxes/box_set.h"

namespace lockstep::detection {

double BoxSet::microns_per_pixel(int64_t id) const {
  return config.data.microns_per_pixel.value_or(pixels_.facts(id).microns_per_pixel);
}

std::optional<double> BoxSet::relative_pixel_size(int64_t id) const {
  const Auto<double>& trained = config.data.trained_microns_per_pixel;
  if (!trained || *trained == 0 || microns_per_pixel(id) == 0) return std::nullopt;
  return microns_per_pixel(id) / *trained;
}

void BoxSet::record_field_size(const SampleIds& train) {
  SampleIds by_size = train;
  std::ranges::stable_sort(by_size, {},
                           [this](int64_t id) { return pixels_.facts(id).height * pixels_.facts(id).width; });
  const int64_t median = by_size[by_size.size() / 2];

  const ImageFacts& image = pixels_.facts(median);
  config.data.tile_size.settle({static_cast<double>(image.height), static_cast<double>(image.width)});
  config.data.trained_microns_per_pixel.replace(microns_per_pixel(median));
}

/// A model from before `data.tile_size` knows only the short sides of its images, or even just that of its input.
Pair BoxSet::trained_field() const {
  if (config.data.tile_size) return *config.data.tile_size;

  const Auto<Pair>& sides = config.pixels.trained_sides;
  const double side = sides ? std::sqrt((*sides)[0] * (*sides)[1]) : static_cast<double>(*config.data.image_size);
  return {side, side};
}

bool BoxSet::is_large_field(int64_t id) const {
  constexpr double kFar = 1.5;
  constexpr double kUsualShape = 5.0 / 3;
  if (!config.pixels.trained_sides) return false;

  const double short_limit = kFar * (*config.pixels.trained_sides)[1];
  const double long_limit = std::max(kUsualShape * short_limit, kFar * std::ranges::max(trained_field()));
  const double scale = relative_pixel_size(id).value_or(1);
  const auto [short_side, long_side] = std::minmax(pixels_.facts(id).height, pixels_.facts(id).width);
  return static_cast<double>(short_side) * scale > short_limit || static_cast<double>(long_side) * scale > long_limit;
}

// A larger image may show a larger field, or the same one more finely. Only the sizes of the pixels can tell which.
void BoxSet::decide_on_tiles(const SampleIds& ids) {
  tiled_ = config.data.tiles;
  if (tiled_ || config.pixels.any_size) return;

  const auto has_scale = [this](int64_t id) { return relative_pixel_size(id).has_value(); };
  const auto large = std::ranges::find_if(ids, [this](int64_t id) { return is_large_field(id); });
  if (large == ids.end()) {
    for (const int64_t id : ids) {
      if (!request.own && !has_scale(id)) config.pixels.refuse_other_size(pixels_, id);
    }
    return;
  }

  const auto [height, width] = trained_field();
  if (!request.own && std::ranges::all_of(ids, has_scale)) {
    tiled_ = true;
    say("tiles   {} is a larger field than those of training, so the images are taken in tiles", name(*large));
    return;
  }

  const std::string problem = fmt::format(
      "{} is {} x {} pixels, and the training images are about {:.0f} x {:.0f}. If it shows a larger field at the same "
      "scale, set data.tiles=true. If it shows a like field at a higher resolution, set data.any_size=true",
      name(*large), pixels_.facts(*large).width, pixels_.facts(*large).height, width, height);
  if (!request.own) throw InputError("{}", problem);
  warn("{}", problem);  // A stored run must resume as it began, so this cannot be a refusal.
}

TiledField BoxSet::open_field(int64_t id) const {
  const ImageFacts& image = pixels_.facts(id);
  const auto [field_height, field_width] = trained_field();
  const double scale = relative_pixel_size(id).value_or(1);
  const TileGrid grid{.y = {image.height, std::llround(field_height / scale)},
                      .x = {image.width, std::llround(field_width / scale)}};

  // A tile is resized as a training image was. One that the image cuts short keeps that scale.
  const Canvas input = resized({std::llround(field_height), std::llround(field_width)});
  const auto length_of = [scale](const TileAxis& axis, int64_t whole, double field) {
    return std::clamp<int64_t>(std::llround(static_cast<double>(axis.tile() * whole) * scale / field), 1, whole);
  };
  const Canvas canvas{length_of(grid.y, input.height, field_height), length_of(grid.x, input.width, field_width)};

  const auto tiles = [this, &image, grid, canvas, load = pixels_.open(id)](int64_t first, int64_t count) {
    std::vector<Crop> crops;
    for (int64_t tile = first; tile < first + count; ++tile) {
      crops.push_back({.width = image.width,
                       .channels = image.channels,
                       .y = {grid.y.start(tile / grid.x.count()), grid.y.tile(), canvas.height},
                       .x = {grid.x.start(tile % grid.x.count()), grid.x.tile(), canvas.width}});
    }
    return pixels_.gather(load(std::move(crops), canvas).to(device), canvas, &normalise_);
  };
  return {grid, tiles};
}

}  // namespace lockstep::detection
