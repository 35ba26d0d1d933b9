#include "core/run_files.h"

#include <algorithm>

namespace lockstep {
namespace {

constexpr std::array kOtherEntries{kRecordName, kMetricsLog,   kSkippedLog,    "checkpoints", "figures",
                                   "k-best",    "tensorboard", kModulesFolder, "wandb"};

bool is_run(const fs::path& folder) { return fs::exists(folder / kRecordName) && fs::exists(folder / kSkippedLog); }

}  // namespace

bool belongs_to_a_run(const fs::path& folder, const std::string& name) {
  if (name == "results") return is_run(folder / "fold0");

  // A folder of this name may also be a split of the data.
  if (name == "best" || name.starts_with("step-"))
    return folder.filename() == "validation" && is_run(folder.parent_path());

  return std::ranges::count(kRunResults, name) + std::ranges::count(kOtherEntries, name) > 0 && is_run(folder);
}

}  // namespace lockstep
