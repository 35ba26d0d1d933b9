// The names of what lockstep writes into a run folder. docs/formats.md says what each holds.
#pragma once

#include <array>

#include "core/files.h"

namespace lockstep {

inline constexpr const char* kRecordName = "run.json";
inline constexpr const char* kMetricsLog = "metrics.jsonl";
inline constexpr const char* kSkippedLog = "skipped.csv";
inline constexpr const char* kKnownSamplesName = "samples.safetensors";

/// The folder has this name whatever the format of the modules, since stored runs and scripts rely on it.
inline constexpr const char* kModulesFolder = "torchscript";

/// The files that a run writes anew, and that `--overwrite` removes.
inline constexpr std::array kRunResults{
    "summary.json",    "best.safetensors",    "last.safetensors",        "splits.csv",     "config.yaml",
    "pretrained.json", "average.safetensors", "ema-average.safetensors", "report.html",    "trackers.json",
    "trackers.log",    "profile.json",        "suspect_labels.csv",      kKnownSamplesName};

/// Whether lockstep wrote this entry of `folder` for a run or a cross-validation. Those may lie within their own data,
/// as `runs/` does with `data.path=.`, and the user's files may lie in them.
bool belongs_to_a_run(const fs::path& folder, const std::string& name);

}  // namespace lockstep
