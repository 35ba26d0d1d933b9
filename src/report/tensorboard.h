// Writes a run's metrics, pictures and config as the event file that TensorBoard reads.
#pragma once

#include "core/files.h"
#include "core/json.h"

namespace lockstep {

class TensorBoard {
 public:
  /// Starts an event file in `folder`, and removes those of earlier launches. The caller writes the run again from its
  /// first record, so no step is there twice.
  explicit TensorBoard(const fs::path& folder);

  /// Adds a line of metrics.jsonl. The tags are SPLIT/METRIC, and val_ema/METRIC for the moving average.
  void add_record(const Json& record) const;

  void add_picture(const std::string& tag, const std::string& jpeg, int64_t step) const;
  void add_text(const std::string& tag, const std::string& text) const;

 private:
  OpenFile file_;
};

}  // namespace lockstep
