#include "program/graph.h"

#include "core/error.h"
#include "program/arithmetic.h"

namespace lockstep::program {
namespace {

/// Evaluates a number, {"size": [input, axis]} or [function, argument...]. Empty if it needs an input that is not
/// given.
std::optional<c10::IValue> value_of(const Json& expression, const TensorMap& given) {
  if (expression.is_boolean()) return expression.get<bool>();
  if (expression.is_number_float()) return expression.get<double>();
  if (expression.is_number()) return expression.get<int64_t>();
  if (expression.is_object()) {
    const auto input = given.find(expression.at("size").at(0));
    if (input == given.end()) return std::nullopt;
    return input->second.size(expression.at("size").at(1).get<int64_t>());
  }

  Values values;
  for (size_t i = 1; i < expression.size(); ++i) {
    const std::optional<c10::IValue> value = value_of(expression.at(i), given);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  python_function(expression.at(0), values.size())(values);
  return values.at(0);
}

bool has_sizes(const Tensor& tensor, const Input& input) {
  return std::ranges::equal(tensor.sizes(), input.sizes,
                            [](int64_t size, std::optional<int64_t> wanted) { return size == wanted.value_or(size); });
}

std::string sizes_in_words(const Input& input) {
  std::vector<std::string> words;
  words.reserve(input.sizes.size());
  for (const std::optional<int64_t> size : input.sizes) words.push_back(size ? std::to_string(*size) : "any");
  return fmt::format("[{}]", fmt::join(words, ", "));
}

}  // namespace

void Argument::list_slots(std::vector<Slot>& slots) const {
  if (kind == Kind::kSlot) slots.push_back(slot);
  for (const Argument& item : items) item.list_slots(slots);
}

std::vector<Slot> Node::reads() const {
  std::vector<Slot> slots;
  for (const Argument& argument : arguments) argument.list_slots(slots);
  if (region.only_if) slots.push_back(*region.only_if);
  for (const Node& part : replaced) std::ranges::copy(part.reads(), std::back_inserter(slots));
  return slots;
}

std::string Graph::misfit(const TensorMap& given) const try {
  for (const Input& input : inputs) {
    if (given.contains(input.name) && !has_sizes(given.at(input.name), input))
      return fmt::format("it takes {} of {}", input.name, sizes_in_words(input));
  }

  for (const Condition& condition : conditions) {
    const std::optional<c10::IValue> holds = value_of(condition.expression, given);
    if (!holds || holds->toBool()) continue;
    if (condition.place.empty()) return "it works only where " + condition.text;
    return fmt::format("its code at {} was exported for sizes where {}", condition.place, condition.text);
  }
  return {};
} catch (const c10::Error& error) {
  throw InputError("a condition on its sizes is damaged: {}", error.what_without_backtrace());
}

}  // namespace lockstep::program
