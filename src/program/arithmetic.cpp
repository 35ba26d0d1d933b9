#include "program/arithmetic.h"

#include <cmath>

#include "core/error.h"

namespace lockstep::program {
namespace {

using c10::IValue;

struct PythonFunction {
  size_t arguments;
  std::function<IValue(const Values&)> apply;
};

/// A long double holds every int64 exactly, so one formula serves whole and real numbers.
using Number = long double;

Number number_in(const IValue& value) {
  return value.isDouble() ? static_cast<Number>(value.toDouble()) : static_cast<Number>(value.toScalar().toLong());
}

IValue as_whole(Number number) {
  TORCH_CHECK(std::abs(number) < 0x1p63L, "a size is not finite, or is too large");
  return static_cast<int64_t>(number);
}

/// As in Python, whole numbers give a whole number. Any other result is rounded as a double's would be.
template <class Formula>
PythonFunction of_two_numbers(Formula formula) {
  return {2, [formula](const Values& v) {
            if (!v[0].isDouble() && !v[1].isDouble()) return as_whole(formula(number_in(v[0]), number_in(v[1])));
            return IValue(static_cast<double>(formula(v[0].toScalar().toDouble(), v[1].toScalar().toDouble())));
          }};
}

template <class Formula>
PythonFunction of_one_number(Formula formula) {
  return {1, [formula](const Values& v) {
            return v[0].isDouble() ? IValue(formula(v[0].toDouble())) : as_whole(formula(number_in(v[0])));
          }};
}

template <class Formula>
PythonFunction test(Formula formula) {
  return {2, [formula](const Values& v) { return IValue(formula(number_in(v[0]), number_in(v[1]))); }};
}

PythonFunction to_whole(double (*formula)(double)) {
  return {1, [formula](const Values& v) { return as_whole(formula(v[0].toScalar().toDouble())); }};
}

PythonFunction to_real(double (*formula)(double)) {
  return {1, [formula](const Values& v) { return IValue(formula(v[0].toScalar().toDouble())); }};
}

IValue item_of(const Values& v) {
  const auto index = static_cast<size_t>(v[1].toInt());
  const at::ArrayRef<IValue> items = v[0].isList() ? v[0].toListRef() : v[0].toTupleRef().elements().asArrayRef();
  return items.at(index);
}

bool is_true(const IValue& value) { return value.isTensor() ? value.toTensor().is_nonzero() : number_in(value) != 0; }

const std::map<std::string, PythonFunction>& python_functions() {
  static const std::map<std::string, PythonFunction> kFunctions{
      {"add", of_two_numbers(std::plus())},
      {"sub", of_two_numbers(std::minus())},
      {"mul", of_two_numbers(std::multiplies())},
      {"floordiv", of_two_numbers([](auto a, auto b) { return std::floor(a / b); })},
      {"mod", of_two_numbers([](auto a, auto b) { return a - b * std::floor(a / b); })},
      {"pow", of_two_numbers([](auto a, auto b) { return std::pow(a, b); })},
      {"min", of_two_numbers([](auto a, auto b) { return std::min(a, b); })},
      {"max", of_two_numbers([](auto a, auto b) { return std::max(a, b); })},
      {"truediv", {2, [](const Values& v) { return v[0].toScalar().toDouble() / v[1].toScalar().toDouble(); }}},
      {"neg", of_one_number(std::negate())},
      {"abs", of_one_number([](auto a) { return std::abs(a); })},

      {"trunc", to_whole([](double a) { return std::trunc(a); })},
      {"floor", to_whole([](double a) { return std::floor(a); })},
      {"ceil", to_whole([](double a) { return std::ceil(a); })},
      {"round", to_whole([](double a) { return std::nearbyint(a); })},
      {"float", to_real([](double a) { return a; })},
      {"sqrt", to_real([](double a) { return std::sqrt(a); })},
      {"log2", to_real([](double a) { return std::log2(a); })},

      {"eq", test(std::equal_to())},
      {"ne", test(std::not_equal_to())},
      {"lt", test(std::less())},
      {"le", test(std::less_equal())},
      {"gt", test(std::greater())},
      {"ge", test(std::greater_equal())},
      {"and", test(std::logical_and())},
      {"or", test(std::logical_or())},
      {"not", {1, [](const Values& v) { return !is_true(v[0]); }}},
      {"bool", {1, [](const Values& v) { return is_true(v[0]); }}},
      {"choose", {3, [](const Values& v) { return is_true(v[2]) ? v[0] : v[1]; }}},

      {"getitem", {2, item_of}},
      {"size", {2, [](const Values& v) { return v[0].toTensor().size(v[1].toInt()); }}},

      // The interpreter gives this the number of samples, which is the first size of whichever inputs there are.
      {"samples", {0, [](const Values& v) { return v.at(0); }}},
  };
  return kFunctions;
}

}  // namespace

Function python_function(const std::string& name, size_t arguments) {
  const auto found = python_functions().find(name);
  if (found == python_functions().end() || found->second.arguments != arguments)
    throw InputError("it calls {} with {} arguments, which lockstep does not know", name, arguments);

  return [&apply = found->second.apply](Values& values) { values = {apply(values)}; };
}

}  // namespace lockstep::program
