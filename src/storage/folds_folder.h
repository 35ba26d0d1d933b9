// The folder of a cross-validation. It has a run for each fold, in fold0, fold1 and so on, and their joint results in
// results/. docs/scores.md lists the files.
#pragma once

#include <optional>
#include <vector>

#include "core/files.h"
#include "core/json.h"
#include "data/known_samples.h"

namespace lockstep {

inline constexpr const char* kFoldResults = "results";

class FoldsFolder {
 public:
  explicit FoldsFolder(fs::path path) : path_(std::move(path)) {}

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] fs::path run_of(int64_t fold) const { return path_ / ("fold" + std::to_string(fold)); }

  /// The number of folds, if a cross-validation has begun here.
  [[nodiscard]] std::optional<int64_t> count_folds() const;

  /// Refuses a folder in which a cross-validation would replace or hide something else.
  void refuse_foreign_contents() const;

  /// Refuses now, and not after all folds, if the user has changed a file in results/.
  void refuse_changed_results() const;

  /// What tells each fold's run, as it is now, from any other: its "id", its "step" and its "status".
  [[nodiscard]] Json describe_runs() const;

  /// results/summary.json. It is null unless it is about the runs as they are now.
  [[nodiscard]] Json summary() const;

  /// Has `fill` write into an empty folder, and moves what it wrote into results/. Refuses to replace a file that the
  /// user has changed.
  void write_results(const Json& summary, const std::function<void(const fs::path&)>& fill) const;

  /// The runs of a finished cross-validation. Refuses one that is not.
  [[nodiscard]] std::vector<fs::path> finished_runs() const;

  /// All that any of those runs was trained or validated on. Both count as trained on.
  [[nodiscard]] KnownSamples known_samples() const;

  // `--overwrite` replaces one run at a time. The others are marked, so that a later launch goes on replacing them.

  void outdate_all_but_the_first_fold() const;  ///< It removes the joint results too.
  [[nodiscard]] bool is_outdated(int64_t fold) const { return fs::exists(run_of(fold) / kOutdated); }
  void mark_as_current(int64_t fold) const { fs::remove(run_of(fold) / kOutdated); }

 private:
  static constexpr const char* kOutdated = ".outdated";

  fs::path path_;
};

}  // namespace lockstep
