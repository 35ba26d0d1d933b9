#include "masks/data/tile_set.h"

#include "core/console.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/threads.h"

namespace lockstep::masks {
namespace {

/// Where the tiles start along one side. They are the fewest that cover it, and are evenly spread.
std::vector<int64_t> tile_starts(int64_t side, int64_t tile) {
  const int64_t count = std::max<int64_t>(1, (side + tile - 1) / tile);
  std::vector<int64_t> starts(count);
  for (int64_t i = 1; i < count; ++i) starts[i] = (side - tile) * i / (count - 1);
  return starts;
}

/// Cuts a square from the first two axes of `map`, and pads it with 0 where it reaches past the image.
Tensor cut_square(const Tensor& map, int64_t top, int64_t left, int64_t side) {
  const Tensor part = map.slice(0, top, top + side).slice(1, left, left + side);
  std::vector<int64_t> padding(2 * (map.dim() - 2));
  padding.insert(padding.end(), {0, side - part.size(1), 0, side - part.size(0)});
  return at::constant_pad_nd(part, padding).contiguous();
}

/// The median of the images' long sides, rounded up to a multiple of 32, and at most `largest`.
int64_t default_tile_size(const std::vector<Source>& sources, int64_t largest) {
  std::vector<int64_t> sides;
  sides.reserve(sources.size());
  for (const Source& source : sources) {
    sides.push_back(source.problem.empty() ? std::max(source.height, source.width) : largest);
  }
  std::ranges::sort(sides);
  return std::min(largest, round_up_side(sides[sides.size() / 2]));
}

}  // namespace

std::vector<Sample> TileSet::add_sources(const fs::path& root, std::vector<Source> found, int64_t largest_tile) {
  const int64_t side = config_.tile_size.settle(default_tile_size(found, largest_tile));

  std::vector<Sample> samples;
  for (Source& source : found) {
    const bool is_cut = std::max(source.height, source.width) > side;

    // The tiles of an image may overlap, and its regions are alike, so they all name it as their source.
    const fs::path image = root / (source.region != nullptr ? source.file.name : source.name);
    for (int64_t covered_rows = 0; const int64_t top : tile_starts(source.height, side)) {
      for (int64_t covered_columns = 0; const int64_t left : tile_starts(source.width, side)) {
        const Window own{.top = covered_rows - top,
                         .left = covered_columns - left,
                         .bottom = std::min(side, source.height),
                         .right = std::min(side, source.width)};
        tiles_.push_back({.source = sources_.size(), .top = top, .left = left, .own = own});
        samples.push_back({.name = is_cut ? fmt::format("{} at {},{}", source.name, left, top) : source.name,
                           .split = source.split,
                           .stratum = source.stratum,
                           .source = image.string()});
        covered_columns = left + side;
      }
      covered_rows = top + side;
    }
    sources_.push_back(std::move(source));
  }

  held_.resize(tiles_.size());
  return samples;
}

std::vector<std::pair<size_t, std::vector<size_t>>> TileSet::by_source(const SampleIds& ids) const {
  std::map<size_t, std::vector<size_t>> places;
  for (size_t i = 0; i < ids.size(); ++i) places[tiles_[ids[i]].source].push_back(i);
  return {places.begin(), places.end()};
}

TileSet::Pixels TileSet::cut(int64_t id, const Tensor& image, const Tensor& labels) const {
  const Tile& tile = tiles_[id];
  Pixels pixels{.image = cut_square(image, tile.top, tile.left, *config_.tile_size),
                .labels = cut_square(labels, tile.top, tile.left, *config_.tile_size).permute({2, 0, 1})};
  finish_tile(id, pixels);
  pixels.labels = pixels.labels.to(at::kShort).contiguous();
  return pixels;
}

Tensor TileSet::scaled_image(const Source& source) const {
  return source.scaled ? source.scaled() : reader_.scale(source.image());
}

std::vector<TileSet::Pixels> TileSet::read_tiles(const SampleIds& ids, int64_t threads) const {
  std::vector<Pixels> tiles(ids.size());
  const auto work = by_source(ids);
  parallel_each(std::ssize(work), threads, [&](int64_t next) {
    const auto& [number, places] = work[next];
    const Source& source = sources_[number];
    try {
      const Tensor image = scaled_image(source);
      const Tensor labels = read_labels(number);
      for (const size_t i : places) tiles[i] = cut(ids[i], image, labels);
    } catch (const InputError& error) {
      throw InputError("{} changed while lockstep was running: {}", source.name, error.what());
    }
  });
  return tiles;
}

std::vector<size_t> TileSet::sources_of(const SampleIds& ids) const {
  std::vector<size_t> numbers;
  for (const auto& [number, places] : by_source(ids)) numbers.push_back(number);
  return numbers;
}

std::vector<ImageTraits> TileSet::traits_of_sources(const std::vector<size_t>& numbers) const {
  std::vector<ImageTraits> traits(numbers.size());
  std::ranges::transform(numbers, traits.begin(), [&](size_t number) { return sources_[number].traits; });
  return traits;
}

ReadImage TileSet::reader_of_sources(const std::vector<size_t>& numbers) const {
  return [this, numbers](int64_t i) { return sources_[numbers[i]].image(); };
}

void TileSet::examine_sources(const std::vector<size_t>& numbers, int64_t threads) {
  parallel_each(std::ssize(numbers), threads, [&](int64_t i) {
    Source& source = sources_[numbers[i]];
    try {
      if (source.problem.empty() && source.traits.channels == 0) source.traits = traits_of(source.image());
    } catch (const InputError& error) {
      source.problem = error.what();
    }
  });

  IntensityConfig& intensity = config_.intensity;
  const auto problems = intensity.examine(traits_of_sources(numbers), reader_of_sources(numbers), request_);
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (!problems[i].empty()) sources_[numbers[i]].problem = problems[i];
  }
  if (intensity.scaling) fit_normalisation(config_.scope(), config_.mean, config_.std, intensity.input_channels());
}

std::vector<Inspection> TileSet::inspect(const SampleIds& ids, int64_t threads) {
  examine_sources(sources_of(ids), threads);

  std::vector<Inspection> inspections(ids.size());
  const auto work = by_source(ids);
  parallel_each(std::ssize(work), threads, [&](int64_t next) {
    const auto& [number, places] = work[next];
    const Source& source = sources_[number];
    try {
      if (!source.problem.empty()) throw InputError("{}", source.problem);
      const Tensor labels = survey_labels(number);
      const RawImage raw = source.image();
      const Tensor image = reader_.hashed(raw);
      const std::optional<uint64_t> of_file = source.identify();
      const uint64_t identity = of_file ? *of_file : hash_pixels(image);

      for (const size_t i : places) {
        const Pixels pixels = cut(ids[i], image, labels);
        inspections[i] = {.hash = survey_tile(ids[i], pixels.labels, hash_bytes(bytes_of(pixels.image))),
                          .identity = identity,
                          .patient = raw.patient.empty() ? 0 : hash_bytes(raw.patient)};
      }
    } catch (const InputError& error) {
      for (const size_t i : places) inspections[i].problem = error.what();
    }
  });
  return inspections;
}

void TileSet::settle_resolution(const SampleIds& ids) {
  Auto<double>& ours = config_.microns_per_pixel;
  std::multimap<double, const Source*> tagged;
  if (config_.trust_tags && !request_.legacy) {
    for (const size_t number : sources_of(ids)) {
      const Source& source = sources_[number];
      if (source.microns_per_pixel) tagged.emplace(*source.microns_per_pixel, &source);
    }
  }
  if (tagged.empty()) {
    ours.settle(usual_resolution());
    return;
  }

  // A scanner fits its pixels to each patient, so that their size says little about how large things look.
  constexpr double kCoarsestMicroscope = 10;
  const double finest = tagged.begin()->first, coarsest = tagged.rbegin()->first;
  if (!ours && finest > kCoarsestMicroscope && factor_between(finest, coarsest) > kSameResolution) {
    warn("the images' pixels measure {:.4g} to {:.4g} microns. They are trained on as they are, and not resampled",
         finest, coarsest);
    ours.settle(0);
  }

  const double median = std::next(tagged.begin(), std::ssize(tagged) / 2)->first;
  const bool was_given = static_cast<bool>(ours);
  const double taken = ours.settle(std::round(median * 1e4) / 1e4);

  // It is enough to check the finest and the coarsest image.
  for (const auto& [microns, source] : {*tagged.begin(), *tagged.rbegin()}) {
    if (taken == 0 || factor_between(microns, taken) <= kSameResolution) continue;
    ours.refuse(fmt::format(
        "{} is tagged {:.4g} microns per pixel, but {} {:.4g}. Images with GeoJSON are resampled to this key if you "
        "set it, and those with maps must have that size already. Set it to 0 to train on all as they are or, if the "
        "tags are wrong, set data.trust_tags=false",
        source->name, microns, was_given ? "this key says" : "most images have", taken));
  }
}

void TileSet::settle(const Splits& splits, const SampleIds& /*offered*/) {
  settle_resolution(splits.all());
  if (splits[Split::kTrain].empty()) return;

  IntensityConfig& intensity = config_.intensity;
  const std::vector<size_t> trained_on = sources_of(splits[Split::kTrain]);
  intensity.settle_levels(traits_of_sources(trained_on), reader_of_sources(trained_on), request_.workers);

  augmentation_.settle(default_augmentation());
  warper_ = std::make_unique<Warper>(augmentation_, *config_.tile_size, request_.seed, request_.device,
                                     Warper::Pixels{intensity.input_channels(), intensity.is_8_bit()});
}

double TileSet::microns_per_pixel(const Source& source) const {
  return config_.trust_tags && source.microns_per_pixel ? *source.microns_per_pixel : *config_.microns_per_pixel;
}

std::string TileSet::describe_size() const {
  const double microns = *config_.microns_per_pixel;
  const std::string depth = config_.intensity.in_words();
  return fmt::format("tiles of {} px{}{}", *config_.tile_size,
                     microns > 0 ? fmt::format(" at {} microns per pixel", microns) : "",
                     depth.empty() ? "" : ", " + depth);
}

Tensor TileSet::whole_image(int64_t id) const {
  const Tile& tile = tiles_[id];
  return tile.top == 0 && tile.left == 0 ? scaled_image(sources_[tile.source]) : Tensor();
}

void TileSet::place(const SampleIds& ids, int64_t threads) {
  if (ids.empty()) return;
  const Pixels first = read_tiles({ids[0]}, /*threads=*/1)[0];
  const auto bytes_each = static_cast<int64_t>(first.image.nbytes() + first.labels.nbytes());
  if (std::ssize(ids) * bytes_each > request_.budget.host) return;

  const std::vector<Pixels> tiles = read_tiles(ids, threads);
  for (size_t i = 0; i < ids.size(); ++i) held_[ids[i]] = tiles[i];
}

TensorMap TileSet::load(const Pick& pick) const {
  // Tiles that are not held in memory are decoded again.
  const bool are_held = std::ranges::all_of(pick.ids, [&](int64_t id) { return held_[id].image.defined(); });
  const std::vector<Pixels> decoded = are_held ? std::vector<Pixels>() : read_tiles(pick.ids, /*threads=*/1);

  std::vector<Tensor> images, labels;
  for (size_t i = 0; i < pick.ids.size(); ++i) {
    const Pixels& pixels = are_held ? held_[pick.ids[i]] : decoded[i];
    images.push_back(pixels.image);
    labels.push_back(pixels.labels);
  }
  if (!pick.is_training())
    return {{"images", at::stack(images)}, {"labels", at::stack(labels)}, {"tile", at::tensor(pick.ids)}};

  // The augmentation is drawn here, and applied in `prepare`. Only a crop is cut at once.
  const int64_t side = warper_->side();
  const auto room = static_cast<float>(*config_.tile_size - side);
  std::vector<Warp> warps;
  for (int64_t i = 0; i < std::ssize(images); ++i) {
    warps.push_back(augmentation_.draw(View{}, request_.seed, pick.position_of(i)).warp);
    const int64_t top = std::llround(warps.back().window[0] * room);
    const int64_t left = std::llround(warps.back().window[1] * room);
    images[i] = images[i].narrow(0, top, side).narrow(1, left, side);
    labels[i] = labels[i].narrow(1, top, side).narrow(2, left, side);
  }
  return {{"images", at::stack(images)}, {"labels", at::stack(labels)}, {"warps", Warper::as_tensor(warps)}};
}

void TileSet::apply_warps(TensorMap& batch, Tensor& images, Tensor& labels) const {
  if (const auto warps = batch.extract("warps")) warper_->apply(images, labels, warps.mapped());
}

}  // namespace lockstep::masks
