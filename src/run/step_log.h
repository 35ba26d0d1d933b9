// Turns the results of steps and evaluations into the records of metrics.jsonl, the progress bar and the lines on the
// console.
#pragma once

#include <string>

#include "core/stopwatch.h"
#include "report/progress_bar.h"
#include "step/step.h"
#include "storage/run_folder.h"

namespace lockstep {

class StepLog {
 public:
  StepLog(const Job& job, Progress& progress, RunFolder& folder, int64_t last_step);

  /// Takes the results of the steps, in order.
  void add(const StepResult& result);

  /// Writes a training record of the steps since the last one, if there are any.
  void flush(const Clock& clock);

  void add_score(const Clock& clock, Split split, const std::string& weights, const Json& metrics);

  /// Leaves time that was not spent on steps out of the next record's throughput.
  void leave_out(double seconds) { left_out_ += seconds; }

  void add_data_wait(double seconds) { data_wait_ += seconds; }

 private:
  [[nodiscard]] Json training_metrics(const LogWindow& window) const;
  Json take_timings();
  void write(const Clock& clock, const char* split, const std::string& weights, const Json& metrics);

  const Job& job_;
  Progress& progress_;
  RunFolder& folder_;
  const Objective::Description& objective_;
  ProgressBar bar_;
  Stopwatch timing_;
  double left_out_ = 0, data_wait_ = 0;
  int64_t timed_samples_ = 0;
};

}  // namespace lockstep
