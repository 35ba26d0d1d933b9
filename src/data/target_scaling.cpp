#include "data/target_scaling.h"

#include "core/text.h"

namespace lockstep {
namespace {

/// Eight digits, so that the stored config reads well.
double to_eight_digits(const Tensor& value) { return std::stod(fmt::format("{:.8g}", value.item<double>())); }

void settle_for_each_target(Auto<std::vector<double>>& option, const std::vector<double>& measured) {
  if (option.settle(measured).size() != measured.size())
    option.refuse(fmt::format("give {}, one for each regression target", counted(std::ssize(measured), "number")));
}

}  // namespace

void TargetScaling::settle(const Tensor& values) {
  std::vector<double> means;
  std::vector<double> deviations;
  for (const Tensor& column : values.unbind(1)) {
    const Tensor known = column.masked_select(column.isfinite());
    const bool varies = known.numel() > 1 && (known != known[0]).any().item<bool>();
    means.push_back(known.numel() > 0 ? to_eight_digits(known.mean()) : 0);
    deviations.push_back(varies ? to_eight_digits(known.std(/*unbiased=*/false)) : 1);
  }

  settle_for_each_target(mean, means);
  settle_for_each_target(std, deviations);
}

}  // namespace lockstep
