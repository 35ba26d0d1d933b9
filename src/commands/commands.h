// What the commands do, apart from parsing and printing. Every rank calls the same function.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "distributed/group.h"
#include "task/bootstrap.h"
#include "task/task_config.h"

namespace lockstep {

/// What a command runs on.
struct Context {
  const TaskKinds& tasks;
  Placement placement;
  std::string device = "auto";
  int64_t gpu = 0;  ///< Which of the visible GPUs this rank uses.

  /// Captures the step on any device, in place of CUDA's. The tests have one for the CPU.
  MakeRecorder make_recorder;
};

struct TrainRequest {
  std::optional<fs::path> config, out, from;
  std::vector<std::string> overrides;
  bool overwrite = false, profile = false;
  bool supervised = false;  ///< Stop when standard input ends.
  bool wait = false;        ///< For the folder's lock: a sweep's last launch may have left its trial still saving.
  bool requeue = false;     ///< Under Slurm, after SIGUSR1 or the time limit.
};

struct CrossValidationRequest {
  TrainRequest train;  ///< Its `out` is the folder that holds the runs of the folds.
  std::optional<int64_t> folds;
  BootstrapOptions bootstrap;
};

struct InferenceRequest {
  fs::path model;
  std::vector<fs::path> ensemble;      ///< Further models, for `predict`.
  std::optional<std::string> weights;  ///< As `--weights` names them.
  std::vector<std::string> overrides;
  std::vector<fs::path> inputs;  ///< For `eval`, none means a split of the model's own data.
  std::optional<Split> split;
  std::optional<fs::path> out;
  bool overwrite = false;      ///< Replace results that lockstep wrote for another input.
  bool embeddings = false;     ///< For `predict`: write each sample's embedding too.
  BootstrapOptions bootstrap;  ///< For `eval`.
};

struct CheckOptions {
  bool quick = false;                    ///< Look for no duplicates, and try no steps.
  std::optional<int64_t> timed_batches;  ///< Time the loading of so many micro-batches.
};

struct ScoreRequest {
  std::string task;
  fs::path truth, predictions;
  std::vector<std::string> overrides;
};

/// Starts or resumes a run, and returns its summary with the folder under "run".
Json train_run(const Context& context, TrainRequest request);

/// Trains a run for each fold, or resumes them. Returns their scores, with the folder under "folder".
Json cross_validate(const Context& context, const CrossValidationRequest& request);

/// Does all that comes before step 1, and returns what it found. It also looks for duplicates among the images, and
/// tries some steps to estimate the run's time and memory.
Json check_run(const Context& context, const TrainRequest& request, const CheckOptions& options = {});

/// The same for a trial of a sweep. It looks on the CPU, and says nothing of the device, since trials may get another.
Json check_trial(const TaskKinds& tasks, const TrainRequest& request);

/// The metrics, and what they were measured on.
Json evaluate_model(const Context& context, const InferenceRequest& request);
Json predict_with_model(const Context& context, const InferenceRequest& request);

/// Writes `request.out`, and a description beside it.
Json export_model(const Context& context, const InferenceRequest& request, bool backbone);

/// A task's metrics, from a file of the truth and one of predictions.
Json score_files(const Context& context, const ScoreRequest& request);

/// The "config", and "notes" on the foreign keys.
Json convert_config(const Context& context, const fs::path& path, std::optional<int64_t> gpus);

}  // namespace lockstep
