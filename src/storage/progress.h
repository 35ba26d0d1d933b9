// What a checkpoint stores beside its tensors: the place in the data, the best score so far and the running sums.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/json.h"
#include "optim/plateau.h"

namespace lockstep {

struct BestScore {
  int64_t step = 0;
  double epoch = 0, value = 0;
  std::string weights;  ///< "raw" or "ema".
  bool tested = false;  ///< Whether the log has their test score.
};

/// One of the best few evaluations.
struct KeptWeights {
  int64_t step = 0;
  double value = 0;
  std::string weights;  ///< "raw" or "ema".

  /// Within the run folder, and within each checkpoint that knows it.
  [[nodiscard]] std::string file() const {
    return "k-best/step-" + std::to_string(step) + (weights == "ema" ? "-ema" : "") + ".safetensors";
  }
};

/// Sums over the steps since the last training record.
struct LogWindow {
  int64_t applied = 0, skipped = 0;
  std::vector<double> losses;  ///< By term.
  double gradient_norm = 0;
  double rate = 0, loss_scale = 1;  ///< Of the last step.
  std::vector<double> running;      ///< The objective's running metrics, summed over `running_steps`.
  int64_t running_steps = 0;
};

/// All that the host knows of a run. With the tensors, it is the whole state.
struct Progress {
  int64_t step = 0, position = 0;
  int64_t evaluated_step = -1;  ///< An evaluation that is due at a later step than this is pending.
  int64_t evaluations_since_best = 0;
  std::optional<BestScore> best;
  std::vector<KeptWeights> k_best;  ///< The best first.
  int64_t skipped_steps = 0;        ///< Those that count towards the limit.
  LogWindow window;
  double loss_since_evaluation = 0;  ///< Summed over `steps_since_evaluation`, which counts applied steps.
  int64_t steps_since_evaluation = 0;
  PlateauState plateau;
  int64_t samples = 0;  ///< Trained on in this run folder, over `seconds`.
  double seconds = 0;
  std::map<std::string, int64_t> log_lengths;  ///< In bytes, by file.

  static Progress from_json(const Json& json, int64_t format);
  [[nodiscard]] Json to_json() const;
};

}  // namespace lockstep
