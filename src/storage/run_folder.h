// The folder of a run: its record, logs, checkpoints and results. All writing to it goes through `RunFolder`.
// docs/formats.md lists the files.
#pragma once

#include <future>
#include <map>
#include <optional>
#include <string>

#include "core/config/types.h"
#include "core/lock.h"
#include "core/run_files.h"
#include "storage/checkpoint.h"

namespace lockstep {

/// The contents of run.json, which marks a folder as a run.
struct RunRecord {
  RunIdentity run;
  std::string from;                 ///< The checkpoint that it started from, if any.
  std::vector<std::string> launch;  ///< The `LaunchMarks` of its last launch.
  std::string cpu_kernels;  ///< What `cpu::identity` gave at that launch. Empty on a GPU, and if it was not recorded.

  std::string id;  ///< Drawn when the run begins. Empty in a run that began in storage format 1.

  // What the checks of a GPU have decided, in this launch or an earlier one.
  std::vector<std::string> skipped_kernels;
  bool capture_failed = false;

  [[nodiscard]] bool owns(const Checkpoint& checkpoint) const;

  /// Empty if `folder` holds no run.
  static std::optional<RunRecord> read(const fs::path& folder);
};

/// Every rank makes the same calls, and those of all but the `owner` do nothing.
class RunFolder {
 public:
  /// Locks the folder if it exists. Nothing is changed or made until `begin`.
  RunFolder(fs::path path, bool owner, std::chrono::seconds wait_for_lock = {});
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder() = default;

  [[nodiscard]] const fs::path& path() const { return path_; }

  /// summary.json, or null.
  [[nodiscard]] Json summary() const;

  /// Puts the folder back to what it was at `resumed`, or with none to that of a new run. Only what a run writes is
  /// removed.
  void begin(const RunRecord& record, const std::string& splits_table, const Checkpoint* resumed, bool overwrite);

  void write_record(const RunRecord& record) const;

  void append(const char* log, const std::string& text);
  [[nodiscard]] std::map<std::string, int64_t> log_lengths() const;

  /// Writes `checkpoint` and best.safetensors in the background, and then removes old checkpoints.
  void save(Checkpoint checkpoint, CountOrAll keep);

  /// Waits for the save that is under way, if there is one, and throws its error.
  void wait_for_pending_save();

  /// Throws the error of a save that has failed by now. It does not wait.
  void check_pending_save();

  void write(const char* name, const std::string& bytes) const;

  /// Adds weights to the best few, or takes them out.
  void keep(const KeptWeights& entry, const std::function<std::string()>& bytes) const;
  void drop(const KeptWeights& entry);

  /// Has `fill` write into a new folder, which then replaces validation/`name`.
  void write_validation(const std::string& name, const std::function<void(const fs::path&)>& fill) const;

  /// Writes summary.json, and adds the warnings of this launch and of the earlier ones.
  void write_summary(Json summary);

  /// False once the folder has been removed, moved or taken over. Nothing more is written then.
  [[nodiscard]] bool is_ours() const { return !owner_ || (lock_ && lock_->is_held()); }

 private:
  void lock(std::chrono::seconds patience = {});
  void create_and_lock();
  void require_ours() const;

  /// Removes what was written after `progress`, or was left half written, and restores the k best weights.
  void rewind_files(const Progress& progress, bool is_resumed) const;

  /// Opens the logs, and cuts them back to the lengths that they had at `progress`.
  void rewind_logs(const Progress& progress);

  void erase_run() const;
  void remove_checkpoint(int64_t step) const;

  fs::path path_;
  bool owner_;
  std::optional<FileLock> lock_;
  std::string id_;
  std::vector<std::string> warnings_;  // Those in summary.json.
  size_t warnings_told_ = 0;           // How many of this launch's those include.
  std::map<std::string, OpenFile> logs_;
  std::optional<int64_t> best_written_;
  std::future<void> saving_;  // Last, so that its destructor waits while the rest is still there.
};

}  // namespace lockstep
