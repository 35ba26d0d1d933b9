#include "storage/find_weights.h"

#include "core/error.h"
#include "storage/run_folder.h"

namespace lockstep {

fs::path find_weights(const fs::path& model, const std::optional<std::string>& choice) {
  if (!fs::exists(model)) throw InputError("{} does not exist", model.string());
  if (!fs::is_directory(model)) {
    if (choice) throw InputError("--weights chooses within a run or a checkpoint, but {} is one file", model.string());
    return model;
  }
  const bool is_checkpoint = fs::exists(model / kManifestName);
  if (!is_checkpoint && !RunRecord::read(model))
    throw InputError("{} is not a run folder, a checkpoint or a weights file", model.string());
  const std::string weights = choice.value_or(is_checkpoint ? "last" : "best");
  fs::path folder = model;
  if (!is_checkpoint) {
    const bool finished = RunFolder(model, false).summary().value("status", "") == "finished";
    const fs::path result = model / (weights + ".safetensors");
    if (fs::exists(result) && (finished || weights == "best")) return result;
    if (weights.ends_with("average")) {
      throw InputError("{} has no {} weights; a run with checkpoint.keep_best writes them at its end", model.string(),
                       weights);
    }
    const auto steps = checkpoint_steps(model);
    if (steps.empty()) throw InputError("{} has no {} weights yet", model.string(), weights);
    folder = checkpoint_path(model, steps[0]);
  }
  if (weights.ends_with("average"))
    throw InputError("the {} weights are in the run folder, not in a checkpoint", weights);
  fs::path file = folder / ((weights == "last" ? "model" : weights) + ".safetensors");
  if (fs::exists(file)) return file;
  throw InputError("{} has no {} weights, since {}; use --weights last", model.string(), weights,
                   weights == "ema" ? "train.ema_decay was not set" : "it had not been validated");
}

}  // namespace lockstep
