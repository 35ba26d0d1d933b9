// journal.jsonl: all that a sweep knows, as events that are only ever added. Several processes may share it.
#pragma once

#include <cmath>
#include <functional>

#include "core/files.h"
#include "core/json.h"

namespace lockstep::sweep {

inline constexpr const char* kJournalName = "journal.jsonl";
inline constexpr int64_t kJournalFormat = 2;

struct Trial {
  std::vector<double> point;
  Json values;                     ///< By key.
  std::string status = "running";  ///< Or how it ended: finished, pruned, invalid, diverged, crashed or repeat.
  std::string cause;
  std::vector<double> scores;  ///< Of the raw weights, at each evaluation.
  bool doomed = false;         ///< The last of those made ASHA stop it.
  double best = NAN;           ///< Of the raw and the averaged weights; or, if `judges_by_last`, the last of `scores`.
  std::string val_samples;     ///< See `Catalog::report`. Empty until it has ended.

  [[nodiscard]] bool has_ended() const { return status != "running"; }
};

class Journal {
 public:
  explicit Journal(const fs::path& folder) : path_(folder / kJournalName) {}

  /// Reads what others have added, and calls `change` while nobody else can add any more.
  void update(const std::function<void()>& change);

  /// Within `update`. The first event is the header.
  void add(const Json& event);

  /// Reads what others have added.
  void catch_up();

  [[nodiscard]] const Json& header() const { return header_; }  ///< Null if the journal is empty.
  /// Cross-validation estimates a score on new data, and picking each fold's best evaluation would flatter that.
  [[nodiscard]] bool judges_by_last() const;

  [[nodiscard]] const std::map<int64_t, Trial>& trials() const { return trials_; }

  /// The trial and the number of each evaluation, from 1, in the order in which they were judged.
  [[nodiscard]] const std::vector<std::pair<int64_t, int64_t>>& evaluations() const { return evaluations_; }

 private:
  void apply(const Json& event);

  fs::path path_;
  int64_t length_ = 0;  // Of the lines that have been read.
  Json header_;
  std::map<int64_t, Trial> trials_;
  std::vector<std::pair<int64_t, int64_t>> evaluations_;
};

}  // namespace lockstep::sweep
