// The record that a run keeps of its samples, so that its model is never scored on data that it was trained on.
#pragma once

#include <map>

#include "data/dataset.h"

namespace lockstep {

/// The `Inspection::identity` of the samples in each split of a run. Each list is sorted and has no repeats.
struct KnownSamples {
  std::vector<uint64_t> trained;  ///< Trained on by this run, or by any run whose weights it started from.
  std::vector<uint64_t> val, test;
  std::vector<uint64_t> set_aside;  ///< The test split that made way for a fold. Only the run folder has it.
  /// Hashes of the names of the groups that were trained on. A name can be guessed from its hash, so only the run
  /// folder has them.
  std::vector<uint64_t> groups;

  /// Records `splits`. What `before` was trained on still counts as trained on.
  static KnownSamples of(const std::vector<Sample>& samples, const Splits& splits, KnownSamples before);

  [[nodiscard]] bool empty() const { return trained.empty(); }
  [[nodiscard]] size_t size() const { return trained.size() + val.size() + test.size(); }
  [[nodiscard]] bool has(Split split, uint64_t identity) const;
  [[nodiscard]] bool has_group_of(const Sample& sample) const;
};

/// How a stored run was split, and what the current job does with that run.
struct EarlierSplit {
  enum class Use : uint8_t {
    kResume,         ///< Every sample goes where it was.
    kScore,          ///< As kResume, but samples that the stored run does not know are left out.
    kScoreSetAside,  ///< As kScore, but the test split is the one that `data.test_on_fold` set aside.
    kInherit,        ///< A new run starts from the stored weights. What those were trained on stays in training.
  };

  Use use;
  KnownSamples known;

  // A run of storage format 1 did not record `known`. Its split is found again from these.
  bool legacy = false;
  Json fingerprint;
  std::string table;  ///< The contents of the run's splits.csv, if it is available.

  /// Whether the data must be read as storage format 1 read it.
  [[nodiscard]] bool reads_as_legacy() const { return legacy && use != Use::kInherit; }
};

}  // namespace lockstep
