// Ranks the samples by how likely their labels are to be wrong.
//
// A network learns the rule first, and the exceptions by heart only later. So for a while a training sample with a
// wrong label has a low margin, which the area under the margin shows (Pleiss et al., 2020). The audit keeps the lowest
// value that the running mean of each sample's margins has had, so that no later memorising can erase it. The margins
// come from the training passes themselves. Validation and test samples are judged by the best weights.
#pragma once

#include "step/step.h"

namespace lockstep {

inline constexpr const char* kSuspectsTable = "suspect_labels.csv";

struct Suspect {
  int64_t id;
  Split split;
  LabelVerdict verdict;
  double doubt = 0;  ///< How far its margin lies below the median of its kind, in interquartile ranges.
};

/// It does nothing for a task that has no `LabelJudge`. Every rank makes the same calls.
class LabelAudit {
 public:
  LabelAudit(const Job& job, Group& group);

  /// Notes this rank's margins in a step.
  void add(const QueuedStep& step);

  /// Brings the notes of all ranks into the state, in the order of the samples' stream. So the state does not depend on
  /// the ranks, or on when this is called.
  void merge();

  /// What a checkpoint holds, after `merge`.
  [[nodiscard]] TensorMap state() const;

  /// Takes that over from a checkpoint's state, if it is there.
  void resume(const TensorMap& state);

  /// The most doubtful come first. The model must have its best weights. A sample that training has not reached is left
  /// out. Empty if a rank was asked to stop.
  [[nodiscard]] std::optional<std::vector<Suspect>> rank_suspects() const;

 private:
  /// One pass over one sample.
  struct Visit {
    int64_t position, id, suggestion;
    float margin, weight;
  };

  [[nodiscard]] std::vector<Suspect> training_suspects() const;
  [[nodiscard]] std::optional<std::vector<Suspect>> held_out_suspects() const;

  const Job& job_;
  Group& group_;
  SampleStream stream_;
  std::vector<int64_t> row_of_;  // By sample: its place in the training split.
  std::vector<Visit> visits_;    // Since the last merge.
  Tensor history_;               // Floats [training samples, 5]; label_audit.cpp names the columns.
};

/// The contents of `kSuspectsTable`.
std::string suspects_table(const Job& job, const std::vector<Suspect>& suspects);

}  // namespace lockstep
