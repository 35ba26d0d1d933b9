// For each of the three heads, how its outputs bear on a label (task/label_judge.h).
#pragma once

#include "task/label_judge.h"

namespace lockstep {

/// The labels of some samples on the host, as the head takes them.
using LabelsOf = std::function<Tensor(const SampleIds&)>;

/// The margin is the logit of the label, less the largest other one.
LabelJudge judge_one_class(const std::vector<std::string>& classes, const LabelsOf& labels_of);

/// The margin is that of the label which the outputs contradict most: its logit, negated if it is absent.
LabelJudge judge_several_labels(const std::vector<std::string>& names, const LabelsOf& labels_of);

/// The margin is the largest standardised error, negated.
LabelJudge judge_regression(const std::vector<std::string>& targets, const LabelsOf& labels_of);

}  // namespace lockstep
