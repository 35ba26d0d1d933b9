// A part that a task may add: it holds a sample's label against the model's outputs, to find labels that are wrong.
#pragma once

#include <functional>

#include "data/dataset.h"

namespace lockstep {

/// What the outputs for one sample say of its label.
struct LabelVerdict {
  double margin;       ///< By how much the label beats its strongest rival. It is negative if the rival wins.
  int64_t suggestion;  ///< That rival, as a place in `LabelJudge::suggestions`.
};

struct LabelJudge {
  /// `outputs` are the model's "output" for these samples, as doubles [N, K] on the host. A margin that is not finite
  /// means that there is no verdict, as for a label that is not known.
  std::function<std::vector<LabelVerdict>(const SampleIds& ids, const Tensor& outputs)> judge;

  /// What a label might be instead, in words.
  std::vector<std::string> suggestions;

  explicit operator bool() const { return judge != nullptr; }
};

}  // namespace lockstep
