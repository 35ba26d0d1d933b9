#include "tasks/nuclei/data/tile_set.h"

#include "core/console.h"
#include "core/hash.h"
#include "core/text.h"
#include "core/threads.h"
#include "data/class_names.h"

namespace lockstep::nuclei {
namespace {

constexpr int64_t kLargestAutomaticTile = 256;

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

/// A whole image with its maps.
struct LabelledImage {
  Tensor image;
  Labelling maps;
  bool classified = false;  ///< Whether it came with a map of classes. If not, each nucleus has the class 1.
};

void require_map_fits(const LabelMap& map, const Source& source) {
  if (map.height == source.height && map.width == source.width) return;
  throw InputError("it has {} x {} pixels, but its map has {} x {}", source.width, source.height, map.width,
                   map.height);
}

LabelledImage read_source(const Source& source, const TilesConfig& options) {
  if (!source.problem.empty()) throw InputError("{}", source.problem);

  LabelledImage whole;
  Labelling& maps = whole.maps;
  maps = source.labels();
  whole.image = source.image();
  whole.classified = maps.classes.size() > 0;
  if (!whole.classified) maps.classes = LabelMap(maps.ids.tensor() > 0);
  require_map_fits(maps.ids, source);
  require_map_fits(maps.classes, source);

  if (options.instances == "connected") maps.ids = paint(connected_parts(maps.ids), maps.ids);

  // Classes are numbered from 1, and every pixel outside a nucleus has the class 0.
  const int32_t shift = whole.classified && options.class_zero == "class" ? 1 : 0;
  for (int32_t pixel = 0; pixel < maps.ids.size(); ++pixel) {
    maps.classes[pixel] = maps.ids[pixel] == 0 ? 0 : maps.classes[pixel] + shift;
  }
  return whole;
}

/// The median of the images' long sides, rounded up to a multiple of 32, and at most `kLargestAutomaticTile`.
int64_t default_tile_size(const std::vector<Source>& sources) {
  std::vector<int64_t> sides;
  sides.reserve(sources.size());
  for (const Source& source : sources) {
    sides.push_back(source.problem.empty() ? std::max(source.height, source.width) : kLargestAutomaticTile);
  }
  std::ranges::sort(sides);
  return std::min(kLargestAutomaticTile, (sides[sides.size() / 2] + 31) / 32 * 32);
}

}  // namespace

Listing TileSet::list(const fs::path& root) {
  Sources found = find_sources(root, config_.data.published_fold, config_.data.white_level.reading(request_.legacy));
  is_pannuke_ = is_pannuke_ || found.is_pannuke;
  const int64_t tile = config_.data.tile_size.settle(default_tile_size(found.all));

  Listing listing{.unread = std::move(found.unread)};
  for (Source& source : found.all) {
    const bool is_cut = std::max(source.height, source.width) > tile;
    tissues_.try_emplace(source.tissue, tissues_.size());
    for (const int64_t top : tile_starts(source.height, tile)) {
      for (const int64_t left : tile_starts(source.width, tile)) {
        tiles_.push_back({sources_.size(), top, left});

        // An image's tiles may overlap, so they all name it as their source.
        listing.samples.push_back({.name = is_cut ? fmt::format("{} at {},{}", source.name, left, top) : source.name,
                                   .split = source.split,
                                   .stratum = source.tissue,
                                   .source = (root / source.name).string()});
      }
    }
    sources_.push_back(std::move(source));
  }
  return listing;
}

void TileSet::each_tile(const SampleIds& ids, int64_t threads,
                        const std::function<void(size_t, const Pixels&, const std::string&)>& use,
                        std::vector<Whole>* wholes) const {
  std::map<size_t, std::vector<size_t>> by_source;
  for (size_t i = 0; i < ids.size(); ++i) by_source[tiles_[ids[i]].source].push_back(i);
  const std::vector<std::pair<size_t, std::vector<size_t>>> work(by_source.begin(), by_source.end());

  const int64_t side = *config_.data.tile_size;
  parallel_each(std::ssize(work), threads, [&](int64_t next) {
    const auto& [source, places] = work[next];
    LabelledImage whole;
    try {
      whole = read_source(sources_[source], config_.data);
    } catch (const InputError& error) {
      for (const size_t i : places) use(i, {}, error.what());
      return;
    }

    Labelling& maps = whole.maps;
    if (wholes != nullptr) {
      const std::vector<Region> nuclei = regions_of(maps.ids);
      const auto class_of = [&](const Region& region) { return majority(region, maps.classes); };
      (*wholes)[source] = {.identity = hash_bytes(bytes_of(whole.image), whole.image.size(1)),
                           .ids = std::ssize(nuclei),
                           .parts = std::ssize(connected_parts(maps.ids)),
                           .unclassified = std::ranges::count(nuclei, 0, class_of)};
    }

    // Each tile's nuclei are numbered again from 1, so that the ids fit in 16 bits.
    for (const size_t i : places) {
      const Tile& tile = tiles_[ids[i]];
      const LabelMap given(cut_square(maps.ids.tensor(), tile.top, tile.left, side));
      const std::vector<Region> nuclei = regions_of(given);
      const Tensor labels =
          at::stack({paint(nuclei, given).tensor(), cut_square(maps.classes.tensor(), tile.top, tile.left, side)});
      const Pixels pixels{.image = cut_square(whole.image, tile.top, tile.left, side),
                          .labels = labels.to(at::kShort),
                          .classified = whole.classified};
      use(i, pixels, nuclei.size() > INT16_MAX ? "it has over 32,767 nuclei" : "");
    }
  });
}

std::vector<Inspection> TileSet::inspect(const SampleIds& ids, int64_t threads) {
  Depth depth;
  for (const Source& source : sources_) depth.include(source.depth);
  if (!request_.legacy) config_.data.white_level.settle(depth, request_.own);

  std::vector<Inspection> inspections(ids.size());
  std::vector<Whole> wholes(sources_.size());
  const auto survey = [&](size_t i, const Pixels& pixels, const std::string& problem) {
    inspections[i].problem = problem;
    if (!problem.empty()) return;

    Tile& tile = tiles_[ids[i]];
    tile.classified = pixels.classified;
    const uint64_t image_hash = hash_bytes(bytes_of(pixels.image), /*seed=*/0);
    inspections[i].hash = hash_bytes(bytes_of(pixels.labels), image_hash);
    inspections[i].identity = wholes[tile.source].identity;

    const LabelMap nuclei(pixels.labels[0]);
    const LabelMap classes(pixels.labels[1]);
    const Tensor counts = pixels.labels[1].flatten().bincount();
    for (int64_t label = 0; label < counts.size(0); ++label) tile.pixels_by_class[label] = counts[label].item<double>();
    for (const Region& region : regions_of(nuclei)) {
      ++tile.nuclei;
      ++tile.nuclei_by_class[majority(region, classes)];
    }
  };

  each_tile(ids, threads, survey, &wholes);
  if (!request_.legacy) refuse_doubtful_maps(wholes);
  return inspections;
}

void TileSet::refuse_doubtful_maps(const std::vector<Whole>& wholes) const {
  const auto name_of_first = [&](const auto& holds) {
    return sources_[std::ranges::find_if(wholes, holds) - wholes.begin()].name;
  };

  Whole all;
  for (const Whole& whole : wholes) {
    all.ids += whole.ids;
    all.parts += whole.parts;
    all.unclassified += whole.unclassified;
  }

  // An outline that was drawn by hand may leave a nucleus in two or three pieces.
  const auto is_a_mask = [](const Whole& whole) { return whole.parts > 3 * whole.ids; };
  if (!config_.data.instances && (2 * all.parts > 3 * all.ids || std::ranges::any_of(wholes, is_a_mask))) {
    throw InputError(
        "{} values in the maps of instances cover {} separate parts, as in {}, so they look like binary masks or "
        "classes. To take each connected part for a nucleus, set data.instances=connected; nuclei that touch are then "
        "one. If each value is one nucleus, set data.instances=ids",
        all.ids, all.parts, name_of_first([](const Whole& whole) { return 2 * whole.parts > 3 * whole.ids; }));
  }
  if (!config_.data.class_zero && all.unclassified > 0) {
    throw InputError(
        "{} of {} the class 0, as in {}. If the classes are numbered from 0, set data.class_zero=class. If these "
        "nuclei have no class, set data.class_zero=background",
        all.unclassified, counted(all.ids, "nucleus has", "nuclei have"),
        name_of_first([](const Whole& whole) { return whole.unclassified > 0; }));
  }
}

void TileSet::settle_resolution(const SampleIds& ids) {
  Auto<double>& ours = config_.data.microns_per_pixel;
  std::multimap<double, const Source*> tagged;
  if (config_.data.trust_tags && !request_.legacy) {
    for (const int64_t id : ids) {
      const Source& source = sources_[tiles_[id].source];
      if (source.microns_per_pixel) tagged.emplace(*source.microns_per_pixel, &source);
    }
  }
  if (tagged.empty()) {
    constexpr double kPannukeMicrons = 0.25;
    ours.settle(is_pannuke_ ? kPannukeMicrons : 0);  // 0 stands for an unknown resolution.
    return;
  }

  const double median = std::next(tagged.begin(), std::ssize(tagged) / 2)->first;
  const bool was_given = static_cast<bool>(ours);
  const double taken = ours.settle(std::round(median * 1e4) / 1e4);

  // It is enough to check the finest and the coarsest image.
  constexpr double kTolerance = 1.15;  // Scanners differ by this much at one magnification.
  for (const auto& [microns, source] : {*tagged.begin(), *tagged.rbegin()}) {
    if (taken == 0 || std::max(microns / taken, taken / microns) <= kTolerance) continue;
    ours.refuse(
        fmt::format("{} is tagged {:.4g} microns per pixel, but {} {:.4g}. Resample the images to one size or, if the "
                    "tags are wrong, set data.trust_tags=false",
                    source->name, microns, was_given ? "this key says" : "most images have", taken));
  }
}

std::vector<std::string> TileSet::unscorable(const SampleIds& ids) const {
  const std::vector<int64_t> counts = totals(ids).at("class_counts");
  std::vector<std::string> names;
  if (counts.size() <= 1) return names;  // A single class is left to `check_scorable`.
  for (size_t k = 0; k < counts.size(); ++k) {
    if (counts[k] == 0) names.push_back(config_.data.classes->at(k));
  }
  return names;
}

void TileSet::check_scorable(const std::string& metric, Split split, const SampleIds& ids) const {
  if (metric != "loss" && totals(ids).at("instances") == 0) {
    throw InputError("the {} split has no nuclei, so {} cannot be measured on it", name_of(split), metric);
  }
}

void TileSet::settle_classes(const SampleIds& offered) {
  std::vector<std::string> classes;
  if (is_pannuke_) classes = {"neoplastic", "inflammatory", "connective", "dead", "epithelial"};

  // Classes without names are called by their numbers. `pixels_by_class` also has an entry for the background.
  for (const int64_t id : offered) {
    while (classes.size() + 1 < tiles_[id].pixels_by_class.size()) {
      classes.push_back(std::to_string(classes.size() + 1));
    }
  }
  if (classes.size() <= 1) classes = {"nucleus"};
  config_.data.classes.settle(classes);
}

void TileSet::settle(const Splits& splits, const SampleIds& offered) {
  settle_classes(offered);
  settle_resolution(splits.all());
  const std::vector<std::string>& classes = *config_.data.classes;

  for (const int64_t id : splits.all()) {
    const Tile& tile = tiles_[id];
    most_ids_ = std::max(most_ids_, tile.nuclei);

    if (!tile.classified && tile.nuclei > 0 && classes.size() > 1) {
      throw InputError("{} has no map of the same name in classes/, but the model has {} classes",
                       sources_[tile.source].name, classes.size());
    }
    if (tile.pixels_by_class.size() > classes.size() + 1) {
      throw InputError("{} has the class {}, but the model has only 1 to {}; see data.classes",
                       sources_[tile.source].name, tile.pixels_by_class.size() - 1, classes.size());
    }
  }

  if (splits[Split::kTrain].empty()) return;
  warper_ = std::make_unique<Warper>(config_.augmentation, *config_.data.tile_size, request_.seed, request_.device);
  if (most_ids_ == 0) throw InputError("the data has no labelled nuclei");
  warn_of_absent_classes(classes, totals(splits[Split::kTrain]).at("class_counts"));
}

Json TileSet::totals(const SampleIds& ids) const {
  int64_t nuclei = 0;
  std::vector<int64_t> counts(1 + config_.data.classes->size());
  for (const int64_t id : ids) {
    nuclei += tiles_[id].nuclei;
    for (const auto& [label, count] : tiles_[id].nuclei_by_class) counts[label] += count;
  }
  return {{"instances", nuclei}, {"class_counts", std::vector(counts.begin() + 1, counts.end())}};
}

std::string TileSet::summary() const {
  const auto& classes = *config_.data.classes;
  const double microns = *config_.data.microns_per_pixel;
  return fmt::format("tiles of {} px{}; nuclei of {} ({})", *config_.data.tile_size,
                     microns > 0 ? fmt::format(" at {} microns per pixel", microns) : "",
                     counted(std::ssize(classes), "class", "classes"), list_some(classes, 5));
}

void TileSet::place(const SampleIds& ids, int64_t threads) {
  constexpr int64_t kBytesPerPixel = 7;  // Three for the image, and two each for the id and the class.
  const int64_t bytes = std::ssize(ids) * *config_.data.tile_size * *config_.data.tile_size * kBytesPerPixel;
  if (bytes > request_.budget.host) return;

  each_tile(ids, threads, [&](size_t i, const Pixels& pixels, const std::string&) { tiles_[ids[i]].held = pixels; });
}

TensorMap TileSet::load(const Pick& pick) const {
  std::vector<Tensor> images(pick.ids.size()), labels(pick.ids.size());
  std::vector<int64_t> tissues;
  for (size_t i = 0; i < pick.ids.size(); ++i) {
    const Tile& tile = tiles_[pick.ids[i]];
    images[i] = tile.held.image;
    labels[i] = tile.held.labels;
    tissues.push_back(tissues_.at(sources_[tile.source].tissue));
  }

  // Tiles that are not held in memory are decoded again.
  if (std::ranges::any_of(images, [](const Tensor& image) { return !image.defined(); })) {
    each_tile(pick.ids, /*threads=*/1, [&](size_t i, const Pixels& pixels, const std::string& problem) {
      const Tile& tile = tiles_[pick.ids[i]];
      if (!problem.empty() || pixels.labels[0].max().item<int64_t>() != tile.nuclei) {
        throw InputError("{} changed while lockstep was running", sources_[tile.source].name);
      }
      images[i] = pixels.image;
      labels[i] = pixels.labels;
    });
  }

  if (!pick.is_training()) {
    return {{"images", at::stack(images)}, {"labels", at::stack(labels)}, {"tissue", at::tensor(tissues)}};
  }

  // The augmentation is drawn here, and applied in `prepare`. Only a crop is cut at once.
  const int64_t side = warper_->side();
  const auto room = static_cast<float>(*config_.data.tile_size - side);
  std::vector<Warp> warps;
  for (int64_t i = 0; i < std::ssize(images); ++i) {
    warps.push_back(config_.augmentation.draw(View{}, request_.seed, pick.position_of(i)).warp);
    const int64_t top = std::llround(warps.back().window[0] * room);
    const int64_t left = std::llround(warps.back().window[1] * room);
    images[i] = images[i].narrow(0, top, side).narrow(1, left, side);
    labels[i] = labels[i].narrow(1, top, side).narrow(2, left, side);
  }
  return {{"images", at::stack(images)}, {"labels", at::stack(labels)}, {"warps", Warper::as_tensor(warps)}};
}

TensorMap TileSet::prepare(const TensorMap& loaded) const {
  TensorMap batch = loaded;
  const Tensor given = batch.extract("labels").mapped();
  Tensor images = loaded.at("images").permute({0, 3, 1, 2}) / 255.0;
  Tensor labels = at::cat({given, three_class_map(given.select(1, 0)).unsqueeze(1)}, 1).to(at::kFloat);
  if (const auto warps = batch.extract("warps")) warper_->apply(images, labels, warps.mapped());

  const std::vector<Tensor> maps = labels.to(at::kLong).unbind(1);
  batch["images"] = images;
  batch["ids"] = maps[0];
  batch["classes"] = maps[1];
  batch["three_class"] = maps[2];
  batch["vectors"] = centre_vectors(maps[0], most_ids_);
  return batch;
}

}  // namespace lockstep::nuclei
