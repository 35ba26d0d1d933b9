// Turns a run folder into report.html and TensorBoard events, and hands it to the trackers. All of it follows from the
// folder's files, beside the training and never in its way.
#pragma once

#include <condition_variable>
#include <thread>

#include "core/child.h"
#include "core/config/section.h"
#include "report/metrics_reader.h"
#include "report/tensorboard.h"
#include "train/storage/run_folder.h"

namespace lockstep {

struct TrackConfig : Section {
  explicit TrackConfig(const Scope& scope);

  [[nodiscard]] bool wanted() const { return mlflow || wandb; }

  std::optional<std::string> mlflow = optional<std::string>(
      "mlflow", {}, "The address of an MLflow server to send the run to. It may not hold a password.",
      OnResume::kAllow);
  bool wandb = option("wandb", false, {}, "Send the run to Weights & Biases.", OnResume::kAllow);
  std::optional<std::string> project = optional<std::string>(
      "project", {},
      "The project, or MLflow's experiment; by default what the tracker's variables say, or else lockstep.",
      OnResume::kAllow);
  std::optional<std::string> entity =
      optional<std::string>("entity", {}, "The team in Weights & Biases.", OnResume::kAllow);
  std::optional<std::string> name =
      optional<std::string>("name", {}, "The run's name there; by default its folder's.", OnResume::kAllow);
  std::vector<std::string> tags = option<std::vector<std::string>>("tags", {}, {}, "Its tags.", OnResume::kAllow);
  std::vector<std::string> files = option<std::vector<std::string>>(
      "files", {"none"}, one_of({"none", "report", "weights", "checkpoints"}),
      "What to send beside the metrics and the config: the report, which shows images of the data and their names; the "
      "best weights; or those and the checkpoints.",
      OnResume::kAllow);
};

/// Keeps a run's reports up to date while it lives.
class Reporter {
 public:
  Reporter(const RunFolder& run, const Json& track);
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;
  ~Reporter();

 private:
  void refresh(bool live);
  void finish_tracking();

  const RunFolder& run_;
  fs::path folder_;
  MetricsReader metrics_;
  std::optional<TensorBoard> events_;
  std::set<std::string> pictures_;  // Those that `events_` has.
  std::optional<Child> trackers_;
  std::jthread thread_;
};

/// `lockstep report`.
void write_run_report(const fs::path& folder);
void upload_run(const fs::path& folder, const std::vector<std::string>& overrides);

}  // namespace lockstep
