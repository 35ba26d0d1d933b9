// Prevents data leakage in splits that lockstep did not make itself: no scored sample may also be trained on.
#pragma once

#include "data/data_config.h"
#include "data/known_samples.h"

namespace lockstep {

/// Removes leaking samples from splits, and counts them by the reason for their removal.
class LeakGuard {
 public:
  using NameOf = std::function<std::string(int64_t)>;

  LeakGuard(const DataConfig& config, const std::vector<Sample>& samples, NameOf name_of)
      : config_(config), samples_(samples), name_of_(std::move(name_of)) {}

  /// Takes the copies of test samples out of validation, and the copies of both out of training. A group that lies in
  /// two splits is treated likewise or refused, as `data.shared_groups` says.
  void separate(Splits& splits);

  /// Removes from `ids` the samples that the model was trained on, and the other members of their groups, and returns
  /// them. `what` names `ids` in messages. With `in_a_run`, at least half of the samples must be new to the model;
  /// otherwise one is enough.
  SampleIds remove_trained(const KnownSamples& known, SampleIds& ids, const std::string& what, bool in_a_run);

  /// How many samples were taken out as "copies", for their "groups", and as "trained_on".
  [[nodiscard]] const Json& counts() const { return counts_; }

 private:
  void remove_overlap(Splits& splits, Split from, Split scored);
  void remove_copies(Splits& splits, Split from, Split scored);
  void remove_shared_groups(Splits& splits, Split from, Split scored);
  SampleIds remove_trained_groups(const KnownSamples& known, SampleIds& ids, const std::string& what);
  void count(const char* reason, const SampleIds& removed);

  const DataConfig& config_;
  const std::vector<Sample>& samples_;
  NameOf name_of_;
  Json counts_ = {{"copies", 0}, {"groups", 0}, {"trained_on", 0}};
};

}  // namespace lockstep
