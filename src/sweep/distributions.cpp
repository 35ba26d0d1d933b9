#include "sweep/distributions.h"

#include <ATen/ATen.h>

#include <cmath>

#include "core/error.h"

namespace lockstep::sweep {
namespace {

/// Rounds to significant digits, so that 3 times 0.1 is 0.3 and a drawn learning rate is short enough to read.
double in_digits(double value, int digits) { return std::stod(fmt::format("{:.{}g}", value, digits)); }

std::function<Json(double)> choice_among(const Json& choices) {
  return [=](double quantile) {
    const auto index = static_cast<size_t>(quantile * static_cast<double>(choices.size()));
    return choices.at(index);
  };
}

std::function<Json(double)> normal_with(double mean, double deviation) {
  if (deviation <= 0) throw InputError("its deviation must be above 0");

  return [=](double quantile) {
    constexpr double kLeastQuantile = 1e-12;  // A quantile of 0 would give minus infinity.
    const at::Tensor probability = at::scalar_tensor(std::max(quantile, kLeastQuantile), at::kDouble);
    const auto standard = at::special_ndtri(probability).item<double>();
    return Json(in_digits(mean + deviation * standard, /*digits=*/8));
  };
}

/// Makes one of the uniform distributions, whose names follow the pattern [q][log](uniform|randint). `numbers` are the
/// least and the greatest value, and for a quantised one the step.
std::function<Json(double)> between_bounds(const std::string& name, const std::vector<double>& numbers) {
  const bool quantised = name.starts_with('q');
  const bool log = name.find("log") != std::string::npos;
  const bool whole = name.ends_with("int");
  const double step = quantised ? numbers[2] : 1;
  if (step <= 0) throw InputError("its step must be above 0");

  // Quantised bounds move inwards to multiples of the step. The slack keeps a bound that is one but for rounding.
  constexpr double kSlack = 1e-9;
  const double low = quantised ? std::ceil(numbers[0] / step - kSlack) * step : numbers[0];
  const double high = quantised ? std::floor(numbers[1] / step + kSlack) * step : numbers[1];

  if (low >= high) {
    throw InputError("give the least and then a greater value{}", quantised ? ", at least a step apart" : "");
  }
  if (log && low <= 0) throw InputError("a logarithmic range must lie above 0");
  if (whole && std::ranges::any_of(numbers, [](double x) { return x != std::floor(x); })) {
    throw InputError("it takes whole numbers");
  }

  // Whole numbers are rounded down. One more step at the end makes the greatest multiple as likely as any other.
  const double end = whole && step > 1 ? high + step : high;

  return [=](double quantile) {
    double value = log ? low * std::pow(end / low, quantile) : std::lerp(low, end, quantile);
    if (whole) return Json(std::llround(std::min(std::floor(value / step) * step, end - step)));

    if (quantised) value = std::rint(value / step) * step;
    const int digits = quantised ? 12 : 5;
    return Json(std::clamp(in_digits(value, digits), low, high));
  };
}

}  // namespace

std::vector<std::string> distribution_names() {
  return {"uniform", "loguniform", "randint", "lograndint", "quniform", "qloguniform", "qrandint", "normal", "choice"};
}

std::function<Json(double)> quantile_function(const std::string& name, const Json& arguments) {
  if (name == "choice") return choice_among(arguments);

  const bool quantised = name.starts_with('q');
  if (arguments.size() != (quantised ? 3 : 2) || !std::ranges::all_of(arguments, &Json::is_number)) {
    const char* bounds = quantised ? "[least, greatest, step]" : "[least, greatest]";
    throw InputError("it takes the numbers {}", name == "normal" ? "[mean, deviation]" : bounds);
  }

  const auto numbers = arguments.get<std::vector<double>>();
  if (name == "normal") return normal_with(/*mean=*/numbers[0], /*deviation=*/numbers[1]);
  return between_bounds(name, numbers);
}

}  // namespace lockstep::sweep
