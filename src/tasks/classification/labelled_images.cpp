#include "tasks/classification/labelled_images.h"

#include <algorithm>

#include "core/hash.h"
#include "core/text.h"
#include "data/class_names.h"
#include "kernels/retouch.h"
#include "tasks/classification/input_shape.h"

namespace lockstep::classification {
namespace {

std::vector<Canvas> sizes_of(const ImageSet& images, const SampleIds& ids) {
  std::vector<Canvas> sizes(ids.size());
  std::ranges::transform(ids, sizes.begin(),
                         [&](int64_t id) { return Canvas{images.facts(id).height, images.facts(id).width}; });
  return sizes;
}

/// Small grey images are often digits or letters, which a mirror would change.
Json usual_augmentation(Canvas canvas, bool grey) {
  constexpr int64_t kLargestSmallImage = 64;
  if (std::min(canvas.height, canvas.width) <= kLargestSmallImage)
    return grey ? Json::array({"padded_crop"}) : Json::array({"padded_crop", "flip"});

  const double shape = static_cast<double>(canvas.width) / static_cast<double>(canvas.height);
  const Json crop = {{"name", "random_resized_crop"}, {"scale", {0.35, 1}}, {"ratio", {shape * 0.75, shape * 4 / 3}}};
  return Json::array({crop, "flip"});
}

}  // namespace

Listing LabelledImages::list(const fs::path& root) {
  ImagesConfig& data = config_.data;
  Listing listing;
  std::vector<Entry> entries = read_entries({root, list_files(root), data, request_, images_.reading(), listing});
  if (const bool several = entries[0].label_names != nullptr; request_.labelled) {
    if (data.multi_label.settle(several) != several)
      data.multi_label.refuse(
          fmt::format("{} gives each image {}", root.string(), several ? "several labels" : "one class"));
    if (!labels_) labels_ = several ? make_multi_labels(data) : make_class_labels(data);
  }
  listing.samples.reserve(entries.size());
  for (Entry& entry : entries) {
    if (labels_) labels_->add(entry);
    images_.add(std::move(entry.image));
    listing.samples.push_back(std::move(entry.sample));
  }
  return listing;
}

std::vector<Inspection> LabelledImages::inspect(const SampleIds& ids, int64_t threads) {
  auto inspections = config_.pixels.inspect(images_, ids, request_.own, threads);
  for (size_t i = 0; labels_ && i < ids.size(); ++i)
    inspections[i].hash = hash_bytes(labels_->text(ids[i]), inspections[i].hash);
  return inspections;
}

void LabelledImages::settle(const Splits& splits, const SampleIds& offered) {
  ImagesConfig& data = config_.data;
  const SampleIds& train = splits[Split::kTrain];
  if (!data.classes) refuse_misspelt_classes(data.classes.settle(labels_->find_classes(offered)));
  if (!data.multi_label.settle(false) && data.classes->size() < 2) data.classes.refuse("give at least two names");
  if (labels_) labels_->index(splits.all());
  if (!train.empty()) {
    settle_images(train);
    warn_of_absent_classes(*data.classes, labels_->counts(train));
    config_.loss.settle_weights(labels_->balancing_weights(train));
  }
  if (!request_.legacy && !config_.pixels.any_size) {
    for (const Split split : {Split::kVal, Split::kTest}) refuse_other_shapes(data, sizes_of(images_, splits[split]));
  }
  canvases_ = data.multi_scale.canvases(data.canvas());
  normalise_ = config_.pixels.normaliser(request_.device);
}

void LabelledImages::settle_images(const SampleIds& train) {
  const std::vector<Canvas> sizes = sizes_of(images_, train);
  const bool grey = std::ranges::all_of(train, [&](int64_t id) { return images_.facts(id).channels == 1; });
  ImagesConfig& data = config_.data;
  const std::string model = config_.scope().ledger().resolved.at("model").at("name");
  settle_input_shape(data, sizes, /*prefers_square=*/model == "timm" || names_a_script(model));
  if (!request_.legacy) record_shown_share(data, sizes);
  config_.settle_augmentation(usual_augmentation(data.canvas(), grey));
  data.crop_fraction.settle(has_stage(config_.augmentation, AugmentStep::Stage::kZoom) ? 0.875 : 1);
  config_.pixels.settle(images_, train);
}

Json LabelledImages::describe() const {
  return {{"classes", *config_.data.classes}, {"multi_label", *config_.data.multi_label}};
}

Json LabelledImages::totals(const SampleIds& ids) const {
  Json result = {{"channel_mean", images_.statistics(ids).mean}};
  result.update(labels_->totals(ids));
  return result;
}

std::string LabelledImages::summary() const {
  const auto& classes = *config_.data.classes;
  const auto [height, width] = config_.data.canvas();
  return fmt::format("{}{} px; {} ({})", width == height ? "" : fmt::format("{} x ", width), height,
                     *config_.data.multi_label ? counted(std::ssize(classes), "label")
                                               : counted(std::ssize(classes), "class", "classes"),
                     list_some(classes, 5));
}

void LabelledImages::place(const SampleIds& ids, MemoryBudget budget, int64_t threads) {
  config_.pixels.place(images_, ids, request_.device, budget.device, threads);
}

std::vector<int64_t> LabelledImages::batch_variants(int64_t samples) const {
  std::vector<int64_t> sizes(canvases_.size());
  std::ranges::transform(canvases_, sizes.begin(), [&](Canvas canvas) {
    return MultiScaleConfig::batch_at(canvas, config_.data.canvas(), samples);
  });
  return sizes;
}

TensorMap LabelledImages::load(const Pick& pick) const {
  const Canvas canvas = pick.position ? canvases_[pick.variant] : config_.data.canvas();
  const Augmentation& steps = config_.augmentation;
  std::vector<Crop> crops;
  std::vector<Retouch> programs;
  for (const int64_t id : pick.ids) {
    View view = centre_view(images_.facts(id), canvas, *config_.data.crop_fraction);
    if (pick.position) view = augment(view, steps, request_.seed, *pick.position + std::ssize(crops));
    crops.push_back(view.crop);
    programs.insert(programs.end(), view.program.begin(), view.program.end());
  }
  // The canvas travels as a shape, which is what tells one graph from another.
  TensorMap loaded{
      {"images", images_.load(pick.ids, std::move(crops), canvas, /*may_shrink=*/pick.position.has_value())},
      {"canvas", at::empty({canvas.height, canvas.width, 0}, at::kByte)}};
  if (labels_) loaded["labels"] = labels_->load(pick);
  if (!programs.empty()) loaded["programs"] = retouch_table(programs, std::ssize(pick.ids));
  if (pick.position && has_stage(steps, AugmentStep::Stage::kBatch))
    loaded["mix"] = draw_mix(canvas, steps, request_.seed, *pick.position);
  return loaded;
}

TensorMap LabelledImages::prepare(const TensorMap& loaded) const {
  const Canvas canvas{loaded.at("canvas").size(0), loaded.at("canvas").size(1)};
  const Tensor& images = loaded.at("images");
  const bool retouches = loaded.contains("programs");
  Tensor pixels = images_.gather(images, canvas, retouches ? nullptr : &normalise_);
  if (retouches)
    pixels = normalise_(retouch_images(pixels, loaded.at("programs"), loop_unless_on_gpu(Kernel::kRetouch, pixels)));

  TensorMap batch{{"images", pixels}};
  if (labels_) batch["labels"] = loaded.at("labels");
  if (loaded.contains("mix")) {
    batch["images"] = mix_images(batch["images"], loaded.at("mix"));
    batch["own_share"] = loaded.at("mix")[-1];
  }
  return batch;
}

}  // namespace lockstep::classification
