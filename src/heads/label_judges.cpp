#include "heads/label_judges.h"

#include <fmt/format.h>

#include <cmath>
#include <span>

namespace lockstep {
namespace {

using JudgeColumn = LabelVerdict (*)(std::span<const double> outputs, std::span<const double> labels, int64_t column);

/// A sample's verdict is that of its column with the lowest margin. A margin of NaN is never the lowest.
LabelJudge judge_by_columns(JudgeColumn judge_column, const LabelsOf& labels_of, std::vector<std::string> suggestions) {
  const auto judge = [judge_column, labels_of](const SampleIds& ids, const Tensor& outputs) {
    const Tensor labels = labels_of(ids).to(at::kDouble).contiguous();
    const auto row_of = [&](const Tensor& table, size_t row) {
      const size_t columns = table.numel() / ids.size();
      return std::span(table.const_data_ptr<double>() + row * columns, columns);
    };

    std::vector<LabelVerdict> verdicts(ids.size(), {.margin = INFINITY, .suggestion = 0});
    for (size_t row = 0; row < ids.size(); ++row) {
      const std::span<const double> own_outputs = row_of(outputs, row), own_labels = row_of(labels, row);
      for (int64_t column = 0; column < std::ssize(own_outputs); ++column) {
        const LabelVerdict verdict = judge_column(own_outputs, own_labels, column);
        if (verdict.margin < verdicts[row].margin) verdicts[row] = verdict;
      }
    }
    return verdicts;
  };
  return {.judge = judge, .suggestions = std::move(suggestions)};
}

/// Two suggestions for each name: that its value should be lower, and that it should be higher.
std::vector<std::string> both_ways(const std::vector<std::string>& names, const char* lower, const char* higher) {
  std::vector<std::string> suggestions;
  for (const std::string& name : names) {
    for (const char* way : {lower, higher}) suggestions.push_back(fmt::format("{} {}", way, name));
  }
  return suggestions;
}

}  // namespace

LabelJudge judge_one_class(const std::vector<std::string>& classes, const LabelsOf& labels_of) {
  const JudgeColumn against_class = [](auto logits, auto labels, int64_t rival) {
    const auto label = static_cast<int64_t>(labels[0]);
    return LabelVerdict{rival == label ? NAN : logits[label] - logits[rival], rival};
  };
  return judge_by_columns(against_class, labels_of, classes);
}

LabelJudge judge_several_labels(const std::vector<std::string>& names, const LabelsOf& labels_of) {
  const JudgeColumn signed_logit = [](auto logits, auto labels, int64_t k) {
    return LabelVerdict{logits[k] * (2 * labels[k] - 1), 2 * k + (labels[k] == 0 ? 1 : 0)};
  };
  return judge_by_columns(signed_logit, labels_of, both_ways(names, "without", "with"));
}

LabelJudge judge_regression(const std::vector<std::string>& targets, const LabelsOf& labels_of) {
  const JudgeColumn negated_error = [](auto outputs, auto labels, int64_t k) {
    return LabelVerdict{-std::abs(outputs[k] - labels[k]), 2 * k + (outputs[k] > labels[k] ? 1 : 0)};
  };
  return judge_by_columns(negated_error, labels_of, both_ways(targets, "lower", "higher"));
}

}  // namespace lockstep
