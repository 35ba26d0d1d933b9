#include "tasks/classification/labelled_images.h"

#include "core/text.h"
#include "data/class_names.h"

namespace lockstep::classification {

Listing LabelledImages::list(const fs::path& root) {
  Listing listing;
  std::vector<Entry> entries = read_entries({root, list_files(root), data_, request, images.intensity(), listing});
  if (request.own && lowercase(entries[0].image.file.name).ends_with(".npy")) data_.npy_is_one_image.settle(true);

  if (request.labelled) {
    const bool several = entries[0].label_names != nullptr;
    if (data_.multi_label.settle(several) != several)
      data_.multi_label.refuse(
          fmt::format("{} gives each image {}", root.string(), several ? "several labels" : "one class"));
    if (!labels_) labels_ = several ? make_multi_labels(data_) : make_class_labels(data_);
  }

  listing.samples.reserve(entries.size());
  for (Entry& entry : entries) {
    if (labels_) labels_->add(entry);
    images.add(std::move(entry.image));
    listing.samples.push_back(std::move(entry.sample));
  }
  return listing;
}

void LabelledImages::settle(const Splits& splits, const SampleIds& offered) {
  if (!data_.classes) refuse_misspelt_classes(data_.classes.settle(labels_->find_classes(offered)));
  if (!data_.multi_label.settle(false) && data_.classes->size() < 2) data_.classes.refuse("give at least two names");
  if (labels_) labels_->index(splits.all());

  settle_images(splits);

  const SampleIds& train = splits[Split::kTrain];
  if (train.empty()) return;
  warn_of_absent_classes(*data_.classes, labels_->counts(train));
  balancing_weights_ = labels_->balancing_weights(train);
  imbalanced_ = is_imbalanced(splits, [&](const SampleIds& ids) { return labels_->counts(ids); });
}

/// Small grey images are often digits or letters, which a mirror would change.
Json LabelledImages::default_augmentation(Canvas canvas, bool grey) const {
  constexpr int64_t kLargestSmallImage = 64;
  if (std::min(canvas.height, canvas.width) <= kLargestSmallImage)
    return grey ? Json::array({"padded_crop"}) : Json::array({"padded_crop", "flip"});

  const double shape = static_cast<double>(canvas.width) / static_cast<double>(canvas.height);
  const Json crop = {{"name", "random_resized_crop"}, {"scale", {0.35, 1}}, {"ratio", {shape * 0.75, shape * 4 / 3}}};
  return Json::array({crop, "flip"});
}

Json LabelledImages::describe() const { return {{"classes", *data_.classes}, {"multi_label", *data_.multi_label}}; }

Json LabelledImages::totals(const SampleIds& ids) const {
  Json result = {{"channel_mean", images.statistics(ids).mean}};
  result.update(labels_->totals(ids));
  return result;
}

std::string LabelledImages::summary() const {
  const std::vector<std::string>& classes = *data_.classes;
  const std::string count =
      *data_.multi_label ? counted(std::ssize(classes), "label") : counted(std::ssize(classes), "class", "classes");
  return fmt::format("{}; {} ({})", size_in_words(), count, list_some(classes, 5));
}

}  // namespace lockstep::classification
