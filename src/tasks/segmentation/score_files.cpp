#include "tasks/segmentation/score_files.h"

#include "core/threads.h"
#include "tasks/segmentation/data/sources.h"
#include "tasks/segmentation/metrics.h"

namespace lockstep::segmentation {
namespace {

/// The masks at or under `root`, by their loose keys. The overlays of `predict` are left out.
std::map<std::string, File> masks_under(const fs::path& root) {
  std::map<std::string, File> found;
  for (const File& file : list_files(root)) {
    const bool is_overlay = masks::is_earlier_result(file) && file.name.ends_with(".jpg");
    if (is_overlay || (!has_image_extension(file.name) && !masks::is_npy(file))) continue;

    const auto [other, is_new] = found.emplace(masks::loose_key(file.name, vocabulary()), file);
    if (!is_new) {
      throw InputError("{} has both {} and {}; give a folder of masks alone", root.string(), other->second.name,
                       file.name);
    }
  }
  if (found.empty()) throw InputError("{} has no masks", root.string());
  return found;
}

/// Each true mask with its prediction.
std::vector<std::pair<File, File>> pair_masks(const fs::path& truth_path, const fs::path& predictions_path) {
  const std::map<std::string, File> truth = masks_under(truth_path);
  const std::map<std::string, File> found = masks_under(predictions_path);
  const bool are_two_files = truth.size() == 1 && found.size() == 1 && !fs::is_directory(truth_path);

  std::vector<std::pair<File, File>> pairs;
  for (const auto& [key, file] : truth) {
    const auto partner = are_two_files ? found.begin() : found.find(key);
    if (partner == found.end()) throw InputError("{} has no prediction for {}", predictions_path.string(), file.name);
    pairs.emplace_back(file, partner->second);
  }
  return pairs;
}

Mask simplified_mask(const File& file, const MasksConfig& data) {
  Mask mask = read_mask(file);
  naming(file.name, [&] { data.simplify(mask); });
  return mask;
}

LabelMap classes_in(const File& file, const MasksConfig& data) {
  const Mask mask = simplified_mask(file, data);
  return mask.translated(naming(file.name, [&] { return data.classes_of(mask.labels); }));
}

Tensor tally_files(const File& true_file, const File& predicted_file, const MasksConfig& data) {
  LabelMap truth = classes_in(true_file, data);
  LabelMap found = classes_in(predicted_file, data);
  if (truth.height != found.height || truth.width != found.width) {
    throw InputError("{} has {} x {} pixels, but its prediction {} has {} x {}", true_file.name, truth.width,
                     truth.height, predicted_file.name, found.width, found.height);
  }
  if (((found.tensor() == 0) & (truth.tensor() > 0)).any().item<bool>()) {
    throw InputError("{} has an ignored value where {} has a class; predictions need the values of the truth",
                     predicted_file.name, true_file.name);
  }
  return tally_pixels(truth.tensor(), found.tensor(), std::ssize(*data.classes));
}

}  // namespace

Json score_mask_files(const Scope& root, const fs::path& truth_path, const fs::path& predictions_path) {
  MasksConfig data(root["data"]);
  root.ledger().check();
  const auto pairs = pair_masks(truth_path, predictions_path);

  LabelSurvey survey;
  for (const auto& [truth, found] : pairs) survey.include(simplified_mask(truth, data).labels);
  data.settle_legend(survey, /*files=*/{});

  std::vector<Tensor> tallies(pairs.size());
  parallel_each(std::ssize(pairs), usable_cores(),
                [&](int64_t i) { tallies[i] = tally_files(pairs[i].first, pairs[i].second, data); });
  return {{"samples", pairs.size()}, {"metrics", score_tally(at::stack(tallies).sum(0), data)}};
}

}  // namespace lockstep::segmentation
