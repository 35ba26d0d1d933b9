#include "storage/find_weights.h"

#include "core/error.h"
#include "storage/folds_folder.h"
#include "storage/run_folder.h"

namespace lockstep {
namespace {

/// The file in the checkpoint `folder`. Errors name `model`, which is the path that the user gave.
fs::path weights_in_checkpoint(const fs::path& folder, const std::string& weights, const fs::path& model) {
  if (weights.ends_with("average")) {
    throw InputError("the {} weights are in the run folder, not in a checkpoint", weights);
  }

  fs::path file = folder / ((weights == "last" ? "model" : weights) + ".safetensors");
  if (fs::exists(file)) return file;
  throw InputError("{} has no {} weights, since {}; use --weights last", model.string(), weights,
                   weights == "ema" ? "train.ema_decay was not set" : "it had not been validated");
}

/// The file in the run folder itself if that is up to date, and otherwise the one in the newest checkpoint.
fs::path weights_in_run(const fs::path& run, const std::string& weights) {
  const bool finished = RunFolder(run, /*owner=*/false).summary().value("status", "") == "finished";
  fs::path result = run / (weights + ".safetensors");
  if (fs::exists(result) && (finished || weights == "best")) return result;
  if (weights.ends_with("average")) {
    throw InputError("{} has no {} weights; a run with checkpoint.keep_best writes them at its end", run.string(),
                     weights);
  }

  const auto steps = checkpoint_steps(run);
  if (steps.empty()) throw InputError("{} has no {} weights yet", run.string(), weights);
  return weights_in_checkpoint(checkpoint_path(run, steps[0]), weights, run);
}

}  // namespace

fs::path find_weights(const fs::path& model, const std::optional<std::string>& choice) {
  if (!fs::exists(model)) throw InputError("{} does not exist", model.string());
  if (!fs::is_directory(model)) {
    if (choice) throw InputError("--weights chooses within a run or a checkpoint, but {} is one file", model.string());
    return model;
  }

  if (fs::exists(model / kManifestName)) return weights_in_checkpoint(model, choice.value_or("last"), model);
  if (RunRecord::read(model)) return weights_in_run(model, choice.value_or("best"));
  if (const FoldsFolder folds(model); folds.count_folds()) {
    throw InputError("{} holds a cross-validation, with a model for each fold; name one, such as {}", model.string(),
                     folds.run_of(0).string());
  }
  throw InputError("{} is not a run folder, a checkpoint or a weights file", model.string());
}

}  // namespace lockstep
