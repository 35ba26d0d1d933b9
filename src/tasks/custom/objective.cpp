#include "tasks/custom/objective.h"

namespace lockstep::custom {
namespace {

/// The engine adds counts as integers, so that their order does not matter. A count may be a sum of weights, and so it
/// is given in units of this fraction.
constexpr double kUnitsOfOne = 1 << 24;

Objective::Description describe_terms(const std::vector<Measure>& terms) {
  const bool needs_counting = std::ranges::any_of(terms, &Measure::counted_ahead);
  return {.terms = names_of(terms), .count_size = needs_counting ? std::ssize(terms) : 0};
}

class ProgramObjective : public Objective {
 public:
  explicit ProgramObjective(std::shared_ptr<const TaskProgram> program)
      : Objective(describe_terms(program->training_terms)), program_(std::move(program)) {}

  /// A term that is not counted ahead is weighed by the number of samples.
  [[nodiscard]] Tensor count(const TensorMap& batch) const override {
    const at::NoGradGuard no_grad;
    const Tensor& ids = batch.at(kSampleIds);

    std::vector<Tensor> counts;
    for (const Measure& term : program_->training_terms) {
      if (term.counted_ahead) {
        const Tensor count = program_->run({.training = true, .outputs = {term.count}}, batch).at(term.count);
        counts.push_back((count.to(at::kDouble) * kUnitsOfOne).round().to(at::kLong));
      } else {
        counts.push_back(ids.new_full({}, ids.size(0)));
      }
    }
    return at::stack(counts);
  }

  [[nodiscard]] Loss loss(const TensorMap& outputs, const TensorMap& batch, const Tensor& counts) const override {
    const auto samples = static_cast<double>(batch.at(kSampleIds).size(0));

    std::vector<Tensor> terms;
    for (const Measure& term : program_->training_terms) {
      Tensor value = outputs.at(term.value);
      if (!term.count.empty() && !term.counted_ahead)
        value = value / outputs.at(term.count).type_as(value).clamp_min(1 / kUnitsOfOne);

      const Tensor total = counts[description.count_size > 0 ? std::ssize(terms) : 0].clamp_min(1).type_as(value);
      terms.push_back(value / (total / (term.counted_ahead ? kUnitsOfOne : samples)));
    }
    return {.terms = at::stack(terms)};
  }

 private:
  std::shared_ptr<const TaskProgram> program_;
};

}  // namespace

std::shared_ptr<const Objective> make_objective(std::shared_ptr<const TaskProgram> program) {
  return std::make_shared<ProgramObjective>(std::move(program));
}

}  // namespace lockstep::custom
