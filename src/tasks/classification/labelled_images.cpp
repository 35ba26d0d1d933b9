#include "tasks/classification/labelled_images.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/console.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/text.h"
#include "tasks/classification/layouts.h"

namespace lockstep::classification {
namespace {

constexpr int64_t kLargestAutomaticSize = 224, kLargestSmallImage = 64;

}  // namespace

std::vector<Sample> LabelledImages::list(const fs::path& root) {
  std::vector<Sample> samples;
  for (Entry& entry : read_entries(root, config_.data.format, labelled_)) {
    images_.add(std::move(entry.image));
    labels_.push_back({entry.sample.stratum, entry.sample.name, entry.number});
    samples.push_back(std::move(entry.sample));
  }
  return samples;
}

std::vector<Inspection> LabelledImages::inspect(const SampleIds& ids, int64_t threads) {
  auto inspections = images_.survey(ids, threads);
  for (size_t i = 0; i < ids.size(); ++i) inspections[i].hash = hash_bytes(labels_[ids[i]].text, inspections[i].hash);
  return inspections;
}

void LabelledImages::settle(const Splits& splits, const SampleIds& offered) {
  const SampleIds& train = splits[Split::kTrain];
  if (!config_.data.classes) settle_classes(offered);
  if (labelled_) index_labels(splits.all());
  if (!train.empty()) {
    settle_images(train);
    const std::vector<int64_t> counts = class_counts(train);
    std::vector<std::string> absent;
    for (size_t k = 0; k < counts.size(); ++k) {
      if (counts[k] == 0) absent.push_back(config_.data.classes->at(k));
    }
    if (!absent.empty()) warn("no training sample has the class {}", list_some(absent, 8));
  }
  normalise_ = config_.pixels.normaliser(device_);
}

void LabelledImages::settle_classes(const SampleIds& offered) {
  std::map<std::string, int64_t> numbers;
  for (const int64_t id : offered) numbers.try_emplace(labels_[id].text, labels_[id].number.value_or(0));
  std::vector<std::string> classes;
  std::map<std::string, std::string> by_spelling;
  for (const auto& [name, number] : numbers) {
    classes.push_back(name);
    const auto [other, is_new] =
        by_spelling.try_emplace(fmt::format("{}", fmt::join(split_words(lowercase(name), " _-"), "")), name);
    if (!is_new && !parse_number<double>(name))
      warn("'{}' and '{}' are two classes; rename one if they are the same", other->second, name);
  }
  std::ranges::stable_sort(classes, {}, [&](const std::string& name) { return numbers[name]; });
  if (classes.size() < 2) {
    throw InputError(
        "the training data has only the class '{}', and a classifier needs two; data.path is the folder that holds "
        "the class folders",
        classes.at(0));
  }
  config_.data.classes.settle(classes);
}

void LabelledImages::index_labels(const SampleIds& ids) {
  const std::vector<std::string>& classes = *config_.data.classes;
  std::map<std::string, int64_t> index_of;
  for (const std::string& name : classes) index_of.emplace(name, std::ssize(index_of));
  // Names that are numbers themselves would make "the class called 1" and "class number 1" ambiguous.
  const bool by_number =
      std::ranges::none_of(classes, [](const std::string& name) { return parse_number<int64_t>(name).has_value(); });
  std::map<std::string, std::string> unknown;
  for (const int64_t id : ids) {
    Label& label = labels_[id];
    if (const auto found = index_of.find(label.text); found != index_of.end()) {
      label.index = found->second;
    } else if (by_number && label.number && parse_number<int64_t>(label.text) >= 0 &&
               *label.number < std::ssize(classes)) {
      label.index = *label.number;
    } else {
      unknown.try_emplace(label.text, label.sample);
    }
  }
  std::string problems;
  for (const auto& [name, sample] : unknown)
    problems += fmt::format("\n  '{}', of {}; {}", name, sample, suggest(name, classes));
  if (!problems.empty()) throw InputError("the data has classes that the model is not trained on:{}", problems);
}

void LabelledImages::settle_images(const SampleIds& train) {
  std::vector<int64_t> sides;
  int64_t channels = 1;
  for (const int64_t id : train) {
    const ImageFacts& image = images_.facts(id);
    sides.push_back(std::min(image.height, image.width));
    channels = std::max(channels, image.channels);
  }
  std::ranges::sort(sides);
  const int64_t median = sides[sides.size() / 2];
  const bool uniform = sides.front() == sides.back();
  ImagesConfig& data = config_.data;
  const int64_t size =
      data.image_size.settle(std::min(kLargestAutomaticSize, uniform || median < 32 ? median : median / 32 * 32));

  // Small grey images are often digits or letters, which a mirror would change.
  const char* small_steps = channels == 1 ? "[\"padded_crop\"]" : R"(["padded_crop", "flip"])";
  config_.settle_augmentation(Json::parse(
      size > kLargestSmallImage ? R"([{"name": "random_resized_crop", "scale": [0.35, 1]}, "flip"])" : small_steps));
  data.crop_fraction.settle(zooms(config_.augmentation) ? 0.875 : 1);
  config_.pixels.settle(images_, train);
}

std::vector<int64_t> LabelledImages::class_counts(const SampleIds& ids) const {
  std::vector<int64_t> counts(config_.data.classes->size());
  for (const int64_t id : ids) ++counts[labels_[id].index];
  return counts;
}

Json LabelledImages::totals(const SampleIds& ids) const {
  return {{"channel_mean", images_.statistics(ids).mean}, {"class_counts", class_counts(ids)}};
}

std::string LabelledImages::summary() const {
  const auto& classes = *config_.data.classes;
  return fmt::format("{} px; {} ({})", *config_.data.image_size, counted(std::ssize(classes), "class", "classes"),
                     list_some(classes, 5));
}

void LabelledImages::place(const SampleIds& ids, int64_t budget, int64_t threads) {
  config_.pixels.place(images_, ids, device_, budget, threads);
}

TensorMap LabelledImages::load(const Pick& pick) const {
  const int64_t size = *config_.data.image_size;
  std::vector<Crop> crops;
  std::vector<int64_t> labels;
  for (const int64_t id : pick.ids) {
    const Crop view = centre_crop(images_.facts(id), size, *config_.data.crop_fraction);
    crops.push_back(pick.position ? augment(view, size, config_.augmentation, seed_, *pick.position + std::ssize(crops))
                                  : view);
    labels.push_back(labels_[id].index);
  }
  TensorMap loaded{{"images", images_.load(pick.ids, std::move(crops), {size, size})}};
  if (labelled_) loaded["labels"] = at::tensor(labels, at::kLong);
  return loaded;
}

TensorMap LabelledImages::prepare(const TensorMap& loaded) const {
  const int64_t size = *config_.data.image_size;
  TensorMap batch = loaded;
  batch["images"] = normalise_(images_.gather(loaded.at("images"), {size, size}));
  return batch;
}

}  // namespace lockstep::classification
