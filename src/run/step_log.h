#pragma once

#include <string>

#include "core/stopwatch.h"
#include "report/progress_bar.h"
#include "step/step.h"
#include "storage/run_folder.h"

namespace lockstep {

/// Turns the results of steps and evaluations into records, the progress bar and the count of skipped steps.
class StepLog {
 public:
  StepLog(const Job& job, Progress& progress, RunFolder& folder, int64_t last_step);

  /// Takes the results in order. Throws DivergedError past the limit of skipped steps.
  void add(const StepResult& result);

  /// Writes a training record of the steps since the last one, if there are any.
  void flush(const Clock& clock);

  void add_score(const Clock& clock, Split split, const std::string& weights, const Json& figures);

  /// Leaves time that was not spent on steps out of the next record's throughput.
  void leave_out(double seconds) { left_out_ += seconds; }

  void add_data_wait(double seconds) { data_wait_ += seconds; }

 private:
  void report_skipped(const StepResult& result);
  void write(const Clock& clock, const char* split, const std::string& weights, const Json& figures);

  const Job& job_;
  Progress& progress_;
  RunFolder& folder_;
  std::vector<std::string> terms_;
  ProgressBar bar_;
  Stopwatch timing_;
  double left_out_ = 0, data_wait_ = 0;
  int64_t timed_samples_ = 0;
};

}  // namespace lockstep
