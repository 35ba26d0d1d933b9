// Turns a run folder into report.html and TensorBoard events, and hands it to the trackers. All of this reads only the
// folder's files and runs in the background, so a failure here is a warning and never stops the training.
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
  /// The background thread's loop.
  void refresh_until(const std::stop_token& stop);

  /// Brings the page and the TensorBoard events up to date. `live` says that the run is still going.
  void refresh(bool live);
  void add_new_pictures(TensorBoard& events, const char* figures_name);

  /// Gives the trackers some time to send the rest of the run, and then ends their process.
  void finish_tracking();

  const RunFolder& run_;
  fs::path folder_;
  MetricsReader metrics_;
  std::optional<TensorBoard> events_;
  std::set<std::string> pictures_;  // The picture files that have been added to `events_`.
  std::optional<Child> trackers_;
  std::jthread thread_;
};

/// Writes a run's report.html again, for `lockstep report`.
void write_run_report(const fs::path& folder);

/// Sends a run to its trackers, for `lockstep report --upload`. The `overrides` may change the `track` section.
void upload_run(const fs::path& folder, const std::vector<std::string>& overrides);

}  // namespace lockstep
