#pragma once

#include "core/files.h"
#include "core/json.h"

namespace lockstep {

/// An event file in `folder`. It replaces those of earlier launches, so the run is written again from its first record,
/// and no step is there twice.
class TensorBoard {
 public:
  explicit TensorBoard(const fs::path& folder);

  /// A line of metrics.jsonl. The tags are SPLIT/FIGURE, and val_ema/FIGURE for the moving average.
  void add_record(const Json& record) const;

  void add_picture(const std::string& tag, const std::string& jpeg, int64_t step) const;
  void add_text(const std::string& tag, const std::string& text) const;

 private:
  void add_event(int64_t step, const std::string& fields) const;

  OpenFile file_;
};

}  // namespace lockstep
