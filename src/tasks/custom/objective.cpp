#include "tasks/custom/objective.h"

namespace lockstep::custom {
namespace {

/// The engine adds counts as integers, so that their order does not matter. A count may be a sum of weights, and so it
/// is given in units of this fraction.
constexpr double kUnitsOfOne = 1 << 24;

bool has_count(const Measure& term) { return !term.count.empty(); }

class ProgramObjective : public Objective {
 public:
  explicit ProgramObjective(std::shared_ptr<const TaskProgram> program)
      : Objective({.terms = names_of(program->terms),
                   .count_size = std::ranges::any_of(program->terms, has_count) ? std::ssize(program->terms) : 0}),
        program_(std::move(program)) {}

  [[nodiscard]] Tensor count(const TensorMap& batch) const override {
    const at::NoGradGuard no_grad;
    const TensorMap outputs = program_->run({.training = true, .outputs = {"count/loss/"}}, batch);
    const Tensor& ids = batch.at(kSampleIds);

    std::vector<Tensor> counts;
    for (const Measure& term : program_->terms) {
      counts.push_back(has_count(term) ? (outputs.at(term.count).to(at::kDouble) * kUnitsOfOne).round().to(at::kLong)
                                       : ids.new_full({}, ids.size(0)));
    }
    return at::stack(counts);
  }

  [[nodiscard]] Loss loss(const TensorMap& outputs, const TensorMap& batch, const Tensor& counts) const override {
    const auto samples = static_cast<double>(batch.at(kSampleIds).size(0));

    std::vector<Tensor> terms;
    for (const Measure& term : program_->terms) {
      const Tensor& value = outputs.at(term.value);
      const Tensor total = counts[description.count_size > 0 ? std::ssize(terms) : 0].clamp_min(1).type_as(value);
      terms.push_back(value / (total / (has_count(term) ? kUnitsOfOne : samples)));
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
