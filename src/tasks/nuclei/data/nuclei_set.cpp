#include "tasks/nuclei/data/nuclei_set.h"

#include "core/hash.h"
#include "core/text.h"
#include "data/class_names.h"
#include "tasks/nuclei/data/maps.h"
#include "tasks/nuclei/data/sources.h"

namespace lockstep::nuclei {
namespace {

Tensor stacked(Labelling& maps) { return at::stack({maps.ids.tensor(), maps.classes.tensor()}, /*dim=*/2); }

}  // namespace

Listing NucleiSet::list(const fs::path& root) {
  constexpr int64_t kLargestAutomaticTile = 256;
  Sources found = find_sources(root, data_.published_fold, reader());
  is_pannuke_ = is_pannuke_ || found.is_pannuke;
  for (const masks::Source& source : found.all) tissues_.try_emplace(source.stratum, tissues_.size());

  auto measured = measure_sources(std::move(found.all), masks::Objects::kNuclei, data_, reader());
  return {.samples = add_sources(root, std::move(measured), kLargestAutomaticTile), .unread = std::move(found.unread)};
}

std::pair<Labelling, bool> NucleiSet::read_maps(size_t source) const {
  const masks::Source& own = sources()[source];
  Labelling maps = read_labelling(own, data_.classes ? *data_.classes : std::vector<std::string>(), request().legacy);
  const bool classified = maps.classes.size() > 0;
  if (!classified) maps.classes = LabelMap(maps.ids.tensor() > 0);
  own.require_fits(maps.ids);
  own.require_fits(maps.classes);
  if (own.drawing) return {std::move(maps), classified};

  if (data_.instances == "connected") maps.ids = paint(connected_parts(maps.ids), maps.ids);

  // Classes are numbered from 1, and every pixel outside a nucleus has the class 0.
  const int32_t shift = classified && data_.class_zero == "class" ? 1 : 0;
  for (int32_t pixel = 0; pixel < maps.ids.size(); ++pixel) {
    maps.classes[pixel] = maps.ids[pixel] == 0 ? 0 : maps.classes[pixel] + shift;
  }
  return {std::move(maps), classified};
}

Tensor NucleiSet::read_labels(size_t source) const {
  Labelling maps = read_maps(source).first;
  return stacked(maps);
}

Tensor NucleiSet::survey_labels(size_t source) {
  auto [maps, classified] = read_maps(source);
  const std::vector<Region> nuclei = regions_of(LabelMap(maps.ids.tensor().clamp_min(0)));
  const auto class_of = [&classes = maps.classes](const Region& region) { return majority(region, classes); };
  Whole whole{.classified = classified, .unclassified = std::ranges::count(nuclei, 0, class_of)};

  // Each object of a drawing is one nucleus, however many parts it has.
  const masks::Source& own = sources()[source];
  whole.ids = std::ssize(nuclei);
  whole.parts = own.drawing ? whole.ids : std::ssize(connected_parts(maps.ids));
  if (own.drawing && whole.unclassified > 0 && data_.class_zero != "background") {
    throw InputError("{} of its {} no class. Classify them or, to leave them so, set data.class_zero=background",
                     whole.unclassified, counted(whole.ids, "nucleus has", "nuclei have"));
  }

  wholes_[source] = whole;
  return stacked(maps);
}

void NucleiSet::finish_tile(int64_t id, Pixels& pixels) const {
  // What has not been labelled may show nuclei, so it is made black, like the outside of an image.
  const Tensor ids = pixels.labels[0];
  pixels.image = pixels.image.masked_fill((ids == masks::kUnlabelled).unsqueeze(2), 0);

  // Each tile's nuclei are numbered again from 1, so that the ids fit in 16 bits.
  const LabelMap given(ids.clamp_min(0));
  const std::vector<Region> nuclei = regions_of(given);
  if (nuclei.size() > INT16_MAX) throw InputError("one of its tiles has over 32,767 nuclei");
  const bool is_surveyed = !contents_[id].pixels_by_class.empty();
  if (is_surveyed && std::ssize(nuclei) != contents_[id].nuclei) throw InputError("it has other nuclei");
  pixels.labels = at::stack({paint(nuclei, given).tensor(), pixels.labels[1]});
}

uint64_t NucleiSet::survey_tile(int64_t id, const Tensor& labels, uint64_t seed) {
  Contents& contents = contents_[id];
  const Tensor counts = labels[1].flatten().bincount();
  for (int64_t label = 0; label < counts.size(0); ++label)
    contents.pixels_by_class[label] = counts[label].item<double>();

  const LabelMap classes(labels[1]);
  for (const Region& region : regions_of(LabelMap(labels[0]))) {
    ++contents.nuclei;
    ++contents.nuclei_by_class[majority(region, classes)];
  }
  return hash_bytes(bytes_of(labels), seed);
}

std::vector<Inspection> NucleiSet::inspect(const SampleIds& ids, int64_t threads) {
  settle_drawn_classes();
  wholes_.resize(sources().size());
  contents_.resize(tile_count());

  std::vector<Inspection> inspections = TileSet::inspect(ids, threads);
  if (!request().legacy) refuse_doubtful_maps();
  return inspections;
}

void NucleiSet::settle_drawn_classes() {
  const std::vector<std::string> names = masks::classes_drawn(sources());
  if (names.empty() || data_.classes) return;

  const auto may_be_numbered = [&](const masks::Source& source) { return !source.drawing && source.problem.empty(); };
  const bool has_maps = std::ranges::any_of(sources(), may_be_numbered);

  // A model of unnamed classes writes their numbers as their names.
  const auto is_number = [](const std::string& name) { return parse_number<uint8_t>(name) > 0; };
  if (has_maps && std::ranges::all_of(names, is_number)) return;

  if (has_maps && names.size() > 1) {
    data_.classes.refuse(
        fmt::format("the GeoJSON files name the classes {}, and maps number theirs; list the names in "
                    "the order of those numbers",
                    list_some(names, 5)));
  }
  refuse_misspelt_classes(names);
  data_.classes.settle(names);
}

void NucleiSet::refuse_doubtful_maps() const {
  const auto name_of_first = [&](const auto& holds) {
    return sources()[std::ranges::find_if(wholes_, holds) - wholes_.begin()].name;
  };

  Whole all;
  for (const Whole& whole : wholes_) {
    all.ids += whole.ids;
    all.parts += whole.parts;
    all.unclassified += whole.unclassified;
  }

  // An outline that was drawn by hand may leave a nucleus in two or three pieces.
  const auto is_a_mask = [](const Whole& whole) { return whole.parts > 3 * whole.ids; };
  if (!data_.instances && (2 * all.parts > 3 * all.ids || std::ranges::any_of(wholes_, is_a_mask))) {
    throw InputError(
        "{} values in the maps of instances cover {} separate parts, as in {}, so they look like binary masks or "
        "classes. To take each connected part for a nucleus, set data.instances=connected; nuclei that touch are then "
        "one. If each value is one nucleus, set data.instances=ids",
        all.ids, all.parts, name_of_first([](const Whole& whole) { return 2 * whole.parts > 3 * whole.ids; }));
  }
  if (!data_.class_zero && all.unclassified > 0) {
    throw InputError(
        "{} of {} the class 0, as in {}. If the classes are numbered from 0, set data.class_zero=class. If these "
        "nuclei have no class, set data.class_zero=background",
        all.unclassified, counted(all.ids, "nucleus has", "nuclei have"),
        name_of_first([](const Whole& whole) { return whole.unclassified > 0; }));
  }
}

Json NucleiSet::default_augmentation() const {
  std::vector<std::string> steps{"mirror",  "translate", "scale",        "zoom",  "rotate", "shear",
                                 "elastic", "hed",       "color_jitter", "noise", "blur"};
  const auto has_colours = [](const masks::Source& source) { return source.traits.channels == 3; };
  if (!data_.intensity.is_8_bit() || std::ranges::none_of(sources(), has_colours)) std::erase(steps, "hed");
  return steps;
}

double NucleiSet::usual_resolution() const {
  constexpr double kPannukeMicrons = 0.25;
  return is_pannuke_ ? kPannukeMicrons : 0;
}

std::vector<std::string> NucleiSet::unscorable(const SampleIds& ids) const {
  const std::vector<int64_t> counts = totals(ids).at("class_counts");
  std::vector<std::string> names;
  if (counts.size() <= 1) return names;  // A single class is left to `check_scorable`.
  for (size_t k = 0; k < counts.size(); ++k) {
    if (counts[k] == 0) names.push_back(data_.classes->at(k));
  }
  return names;
}

void NucleiSet::check_scorable(const std::string& metric, Split split, const SampleIds& ids) const {
  if (metric != "loss" && totals(ids).at("instances") == 0) {
    throw InputError("the {} split has no nuclei, so {} cannot be measured on it", name_of(split), metric);
  }
}

void NucleiSet::settle_classes(const SampleIds& offered) {
  std::vector<std::string> classes;
  if (is_pannuke_) classes = {"neoplastic", "inflammatory", "connective", "dead", "epithelial"};

  // Classes without names are called by their numbers. `pixels_by_class` also has an entry for the background.
  for (const int64_t id : offered) {
    while (classes.size() + 1 < contents_[id].pixels_by_class.size()) {
      classes.push_back(std::to_string(classes.size() + 1));
    }
  }
  if (classes.size() <= 1) classes = {kOnlyClass};
  data_.classes.settle(classes);
}

void NucleiSet::settle(const Splits& splits, const SampleIds& offered) {
  settle_classes(offered);
  TileSet::settle(splits, offered);
  const std::vector<std::string>& classes = *data_.classes;

  for (const int64_t id : splits.all()) {
    const Contents& contents = contents_[id];
    const masks::Source& source = sources()[tile(id).source];
    most_ids_ = std::max(most_ids_, contents.nuclei);

    if (!wholes_[tile(id).source].classified && contents.nuclei > 0 && classes.size() > 1) {
      throw InputError("{} has no {}, but the model has {} classes", source.name,
                       source.drawing ? "classified nuclei" : "map of the same name in classes/", classes.size());
    }
    if (contents.pixels_by_class.size() > classes.size() + 1) {
      throw InputError("{} has the class {}, but the model has only 1 to {}; see data.classes", source.name,
                       contents.pixels_by_class.size() - 1, classes.size());
    }
  }

  if (splits[Split::kTrain].empty()) return;
  if (most_ids_ == 0) throw InputError("the data has no labelled nuclei");
  warn_of_absent_classes(classes, totals(splits[Split::kTrain]).at("class_counts"));
}

Json NucleiSet::totals(const SampleIds& ids) const {
  int64_t nuclei = 0;
  std::vector<int64_t> counts(1 + data_.classes->size());
  for (const int64_t id : ids) {
    nuclei += contents_[id].nuclei;
    for (const auto& [label, count] : contents_[id].nuclei_by_class) counts[label] += count;
  }
  return {{"instances", nuclei}, {"class_counts", std::vector(counts.begin() + 1, counts.end())}};
}

std::string NucleiSet::summary() const {
  const auto& classes = *data_.classes;
  return fmt::format("{}; nuclei of {} ({})", describe_size(), counted(std::ssize(classes), "class", "classes"),
                     list_some(classes, 5));
}

TensorMap NucleiSet::load(const Pick& pick) const {
  TensorMap loaded = TileSet::load(pick);
  if (pick.is_training()) return loaded;

  std::vector<int64_t> tissues;
  for (const int64_t id : pick.ids) tissues.push_back(tissues_.at(sources()[tile(id).source].stratum));
  loaded["tissue"] = at::tensor(tissues);
  return loaded;
}

TensorMap NucleiSet::prepare(const TensorMap& loaded) const {
  TensorMap batch = loaded;
  const Tensor given = batch.extract("labels").mapped();
  Tensor images = masks::as_images(loaded.at("images"));
  Tensor labels = at::cat({given, three_class_map(given.select(1, 0)).unsqueeze(1)}, 1).to(at::kFloat);
  apply_warps(batch, images, labels);

  const std::vector<Tensor> maps = labels.to(at::kLong).unbind(1);
  batch["images"] = images;
  batch["ids"] = maps[0];
  batch["classes"] = maps[1];
  batch["three_class"] = maps[2];
  batch["vectors"] = centre_vectors(maps[0], most_ids_);
  return batch;
}

}  // namespace lockstep::nuclei
