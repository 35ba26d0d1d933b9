#include "heads/result_columns.h"

#include <fmt/format.h>

#include <cmath>

namespace lockstep {
namespace {

constexpr int kDigitsOfAFloat = 7;

/// Column `k` of the doubles `values`.
ResultColumn number_column(std::string name, const Tensor& values, int64_t k, int digits) {
  return {std::move(name), [values, k, digits](int64_t row) {
            return fmt::format("{:.{}g}", values.accessor<double, 2>()[row][k], digits);
          }};
}

}  // namespace

ResultColumns output_columns(const std::vector<std::string>& names, const TensorMap& rows, int digits) {
  ResultColumns columns;
  for (int64_t k = 0; k < std::ssize(names); ++k) {
    columns.push_back(number_column(names[k], rows.at("output"), k, digits));
    if (rows.contains("spread"))
      columns.push_back(number_column(names[k] + "_std", rows.at("spread"), k, kDigitsOfAFloat));
  }
  return columns;
}

ResultColumns probability_columns(const std::vector<std::string>& classes, const TensorMap& rows) {
  ResultColumns columns;
  const auto add = [&](const Tensor& values, const std::vector<std::string>& names) {
    for (int64_t k = 0; k < std::ssize(names); ++k)
      columns.push_back(number_column(names[k], values, k, kDigitsOfAFloat));
  };

  add(rows.at("output"), affixed("p_", classes));
  if (rows.contains("spread")) add(rows.at("spread"), affixed("p_", classes, "_std"));
  return columns;
}

ResultColumns truth_columns(const std::vector<std::string>& names, const Tensor& truth) {
  const Tensor values = truth.to(at::kDouble);
  ResultColumns columns;
  for (int64_t k = 0; k < std::ssize(names); ++k) {
    const auto cell = [values, k](int64_t row) {
      const double value = values.accessor<double, 2>()[row][k];
      return std::isnan(value) ? "" : fmt::to_string(value);
    };
    columns.push_back({names[k], cell});
  }
  return columns;
}

std::vector<std::string> affixed(const std::string& prefix, const std::vector<std::string>& names,
                                 const std::string& suffix) {
  std::vector<std::string> result(names.size());
  std::ranges::transform(names, result.begin(), [&](const std::string& name) { return prefix + name + suffix; });
  return result;
}

}  // namespace lockstep
