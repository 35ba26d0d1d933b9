// Turns a run folder into report.html and TensorBoard events, and hands it to the trackers. All of it follows from the
// folder's files, beside the training and never in its way.
#pragma once

#include <condition_variable>
#include <thread>

#include "core/child.h"
#include "job/track_config.h"
#include "report/metrics_reader.h"
#include "report/tensorboard.h"
#include "storage/run_folder.h"

namespace lockstep {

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
