// Where a launch of `train` starts. There are four cases: a new run, a branch from another run's checkpoint (`--from`),
// a run that is resumed, and one that is already finished. This file only reads the run folder.
#pragma once

#include "commands/commands.h"
#include "job/job.h"
#include "storage/run_folder.h"

namespace lockstep {

/// The checkpoint that `--from` names. A run stands for its newest one.
Checkpoint read_origin(const fs::path& path);

class StartingPoint {
 public:
  /// `origin` is the checkpoint of `--from`, and `from` is its whole path. The folder `out` must be locked.
  StartingPoint(const TrainRequest& request, fs::path out, std::optional<Checkpoint> origin, std::string from);

  /// The record of the run that `out` holds, unless that is to be overwritten.
  [[nodiscard]] const std::optional<RunRecord>& earlier_launch() const { return record_; }

  /// The whole path of the checkpoint that the run began from, in this launch or an earlier one. It may be empty.
  [[nodiscard]] const std::string& from() const { return record_ ? record_->from : from_; }

  /// What all ranks must agree in.
  [[nodiscard]] Json facts() const;

  /// The resolved config from which the open options of `asked` take their values. Null for a new run.
  [[nodiscard]] Json stored_config(const RunConfig& asked) const;

  [[nodiscard]] JobStart job_start(const RunConfig& config) const;

  /// Whether the run in the folder, which has this `summary`, has nothing left to do.
  [[nodiscard]] bool is_finished(const Json& summary, const RunConfig& config, Group& group) const;

  /// Reads the checkpoint that an unfinished run goes on from. A run that was cut short before its first one starts
  /// again, from its origin if it had one.
  void read_checkpoints();

  std::optional<Checkpoint> resumed;  ///< The run's own newest checkpoint.
  std::optional<Checkpoint> origin;   ///< The checkpoint to branch from, if there is none of those.

 private:
  fs::path out_;
  std::optional<fs::path> given_from_;
  std::string from_;
  bool overwrite_;
  std::optional<RunRecord> record_;
};

}  // namespace lockstep
