// What may differ between a stored run and the launch that resumes it.
#pragma once

#include <string>

#include "job/job.h"
#include "storage/run_folder.h"

namespace lockstep {

/// Refuses, listing them, the keys that would make this another run. Warns of those that only change the rounding.
/// A key that is newer than the stored run counts as having had its default there.
void require_same_config(const RunConfig& config, const RunIdentity& stored, const TaskKinds& tasks,
                         const Device& device, const fs::path& folder);

/// Refuses changed data, and a shorter duration.
void require_same_data_and_length(const Job& job, const RunIdentity& stored, const fs::path& folder);

/// For a branch: refuses other classes than the checkpoint has, and a duration that it has already reached.
void require_same_classes_and_more_steps(const Job& job, const Checkpoint& origin);

/// Warns if the run was trained with other CPU kernels: those of another release, or for another processor.
void notice_other_kernels(const std::optional<RunRecord>& before, const RunRecord& now);

/// The splits whose fingerprints differ, in words; empty if none does.
std::string describe_data_change(const Json& before, const Json& now);

}  // namespace lockstep
