#include "tasks/segmentation/data/mask_set.h"

#include "core/hash.h"
#include "core/text.h"
#include "data/class_names.h"
#include "tasks/segmentation/data/sources.h"

namespace lockstep::segmentation {

Listing MaskSet::list(const fs::path& root) {
  constexpr int64_t kLargestAutomaticTile = 512;
  const std::vector<File> files = list_files(root);
  Sources found = find_sources(root, files, data_.images, reader());

  if (!data_.binary) read_legend_files(root, files, legends_);

  auto measured = measure_sources(std::move(found.all), masks::Objects::kAreas, data_, reader());
  return {.samples = add_sources(root, std::move(measured), kLargestAutomaticTile), .unread = std::move(found.unread)};
}

Tensor MaskSet::survey_labels(size_t source) {
  Mask mask = read_mask(sources()[source]);
  data_.simplify(mask);
  labels_[source] = mask.labels;
  return mask.map.tensor().unsqueeze(2).clone();
}

Tensor MaskSet::read_labels(size_t source) const {
  Mask mask = read_mask(sources()[source]);
  data_.simplify(mask);
  return mask.translated(data_.classes_of(mask.labels)).tensor().unsqueeze(2).clone();
}

uint64_t MaskSet::survey_tile(int64_t id, const Tensor& labels, uint64_t seed) {
  const std::vector<Label>& own = labels_[tile(id).source];
  const Tensor counts = tile(id).own.of(labels[0]).flatten().bincount({}, 1 + std::ssize(own));
  pixels_[id].assign(counts.const_data_ptr<int64_t>() + 1, counts.const_data_ptr<int64_t>() + counts.numel());

  for (const Label& label : own) seed = hash_bytes(label.text(), seed);
  return hash_bytes(bytes_of(labels), seed);
}

std::vector<Inspection> MaskSet::inspect(const SampleIds& ids, int64_t threads) {
  labels_.resize(sources().size());
  classes_.resize(sources().size());
  pixels_.resize(tile_count());
  return TileSet::inspect(ids, threads);
}

void MaskSet::settle(const Splits& splits, const SampleIds& offered) {
  LabelSurvey survey;
  for (const size_t source : sources_of(offered)) survey.include(labels_[source]);
  data_.settle_legend(survey, legends_);
  if (!request().own)
    std::ranges::for_each(legends_, [&](const NamedValues& file) { data_.require_known_classes(file); });

  for (const size_t source : sources_of(splits.all())) {
    classes_[source] = naming(sources()[source].name, [&] { return data_.classes_of(labels_[source]); });
  }
  TileSet::settle(splits, offered);

  if (splits[Split::kTrain].empty()) return;
  const std::vector<int64_t> counts = pixels_by_class(splits[Split::kTrain]);
  if (std::ranges::count_if(counts, [](int64_t count) { return count > 0; }) < 2) {
    throw InputError("the training masks have pixels of fewer than two classes, so there is nothing to tell apart");
  }
  warn_of_absent_classes(*data_.classes, counts);
}

Json MaskSet::default_augmentation() const {
  return Json::parse(R"([{"name": "mirror", "chance": 1}, {"name": "rotate", "right_angles": true}, "zoom",
                         {"name": "color_jitter", "strength": 0.2}])");
}

std::map<int64_t, double> MaskSet::class_amounts(int64_t id) const {
  const std::vector<int32_t>& classes = classes_[tile(id).source];
  std::map<int64_t, double> amounts;
  for (size_t i = 0; i < classes.size(); ++i) {
    if (classes[i] > 0 && pixels_[id][i] > 0) amounts[classes[i] - 1] += static_cast<double>(pixels_[id][i]);
  }

  // A tile with no labelled pixel weighs nothing. With no entry at all, it would count as a class of its own.
  if (amounts.empty()) amounts[0] = 0;
  return amounts;
}

std::vector<int64_t> MaskSet::pixels_by_class(const SampleIds& ids) const {
  std::vector<int64_t> counts(data_.classes->size());
  for (const int64_t id : ids) {
    for (const auto& [label, pixels] : class_amounts(id)) counts[label] += std::llround(pixels);
  }
  return counts;
}

std::string MaskSet::summary() const {
  // Values are worth showing where they are not simply the numbers of the classes.
  std::vector<std::string> names = *data_.classes;
  for (size_t k = 0; k < names.size(); ++k) {
    const std::string& value = data_.values->at(k);
    if (value != std::to_string(k) && value != names[k]) names[k] += " = " + value;
  }

  std::set<std::string> ignored;
  for (size_t source = 0; source < classes_.size(); ++source) {
    for (size_t i = 0; i < classes_[source].size(); ++i) {
      const Label& label = labels_[source][i];
      if (classes_[source][i] == 0) ignored.insert(label == Label{} ? "what is not drawn" : label.text());
    }
  }
  return fmt::format("{}; masks of {} ({}){}", describe_size(), counted(std::ssize(names), "class", "classes"),
                     list_some(names, 5),
                     ignored.empty() ? "" : fmt::format(", ignoring {}", fmt::join(ignored, ", ")));
}

std::vector<std::string> MaskSet::unscorable(const SampleIds& ids) const {
  const std::vector<int64_t> counts = pixels_by_class(ids);
  std::vector<std::string> names;
  for (size_t k = 0; k < counts.size(); ++k) {
    if (counts[k] == 0) names.push_back(data_.classes->at(k));
  }
  return names;
}

void MaskSet::check_scorable(const std::string& metric, Split split, const SampleIds& ids) const {
  const std::vector<int64_t> counts = pixels_by_class(ids);
  if (std::ranges::max(std::span(counts).subspan(data_.first_foreground())) == 0) {
    throw InputError("the masks of the {} split mark nothing, so {} cannot be measured on it", name_of(split), metric);
  }
}

TensorMap MaskSet::load(const Pick& pick) const {
  TensorMap loaded = TileSet::load(pick);
  if (pick.is_training()) return loaded;

  for (int64_t i = 0; i < std::ssize(pick.ids); ++i) {
    const masks::Window& own = tile(pick.ids[i]).own;
    const Tensor map = loaded.at("labels")[i][0];
    map.narrow(0, 0, own.top).zero_();
    map.narrow(1, 0, own.left).zero_();
  }
  return loaded;
}

TensorMap MaskSet::prepare(const TensorMap& loaded) const {
  TensorMap batch = loaded;
  Tensor labels = batch.extract("labels").mapped().to(at::kFloat);
  Tensor images = masks::as_images(loaded.at("images"));
  apply_warps(batch, images, labels);

  batch["images"] = images;
  batch["classes"] = labels.squeeze(1).to(at::kLong);
  return batch;
}

}  // namespace lockstep::segmentation
