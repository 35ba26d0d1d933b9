// Keeps what is scored apart from what is learnt, in splits that lockstep did not cut itself.
#pragma once

#include "data/data_config.h"
#include "data/known_samples.h"

namespace lockstep {

/// Takes samples out of splits, and counts them by the reason.
class LeakGuard {
 public:
  using NameOf = std::function<std::string(int64_t)>;

  LeakGuard(const DataConfig& config, const std::vector<Sample>& samples, NameOf name_of)
      : config_(config), samples_(samples), name_of_(std::move(name_of)) {}

  /// Takes the copies of test samples out of validation, and the copies of both out of training. A group that lies in
  /// two splits is treated likewise or refused, as `data.shared_groups` says.
  void separate(Splits& splits);

  /// Takes what the model was trained on, and its groups, out of `ids`, which `what` names, and returns it. In a run,
  /// most of a split must be left; to score a model, one sample will do.
  SampleIds remove_trained(const KnownSamples& known, SampleIds& ids, const std::string& what, bool in_a_run);

  /// How many samples were taken out as "copies", for their "groups", and as "trained_on".
  [[nodiscard]] const Json& counts() const { return counts_; }

 private:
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
