#include "convert/converter.h"

#include "core/text.h"

namespace lockstep {
namespace {

/// Converts a scalar to the number or boolean that its text looks like, and does the same to each item of a list.
Json typed_by_looks(const Value& value) {
  if (value.kind == Value::Kind::kList) {
    Json list = Json::array();
    for (const Value& item : value.items) list.push_back(typed_by_looks(item));
    return list;
  }

  if (const auto whole = parse_number<int64_t>(value.text)) return *whole;
  if (const auto number = parse_number<double>(value.text)) return *number;
  const auto flag = OptionType<bool>::read(value);
  return flag ? Json(*flag) : Json(value.text);
}

}  // namespace

Converter::Converter(const Value& foreign, int64_t gpus) : foreign_(foreign), gpus_(gpus) { flatten("", foreign); }

/// Stores each value that is not a map or null under its dotted key.
void Converter::flatten(const std::string& prefix, const Value& value) {
  for (size_t i = 0; i < value.keys.size(); ++i) {
    if (value.items[i].kind == Value::Kind::kMap) {
      flatten(prefix + value.keys[i] + ".", value.items[i]);
    } else if (value.items[i].kind != Value::Kind::kNull) {
      unhandled_[prefix + value.keys[i]] = value.items[i];
    }
  }
}

Json Converter::take(const std::string& key) {
  const auto found = unhandled_.extract(key);
  return found ? typed_by_looks(found.mapped()) : Json();
}

double Converter::number(const std::string& key, double fallback) {
  const Json value = take(key);
  if (value.is_null()) return fallback;
  if (!value.is_number()) throw InputError("{}: '{}' is not a number", key, text_of(value));
  return value.get<double>();
}

int64_t Converter::whole_number(const std::string& key, int64_t fallback) {
  constexpr double kLargest = 1e9;
  const double value = number(key, static_cast<double>(fallback));
  if (value != std::floor(value) || value < 0 || value > kLargest) {
    throw InputError("{}: {} is not a count", key, value);
  }
  return std::llround(value);
}

bool Converter::flag(const std::string& key, bool fallback) {
  const Json value = take(key);
  if (value.is_null()) return fallback;
  if (!value.is_boolean()) throw InputError("{}: '{}' is not true or false", key, text_of(value));
  return value.get<bool>();
}

std::string Converter::text(const std::string& key, const std::string& fallback) {
  const Json value = take(key);
  return value.is_null() ? fallback : text_of(value);
}

std::vector<std::string> Converter::keys_under(const std::string& prefix) const {
  std::vector<std::string> keys;
  std::ranges::copy_if(unhandled_ | std::views::keys, std::back_inserter(keys),
                       [&](const std::string& key) { return (key + ".").starts_with(prefix + "."); });
  return keys;
}

void Converter::set(const std::string& pointer, const Json& value) {
  if (!value.is_null()) result_.config[Json::json_pointer(pointer)] = value;
}

void Converter::move_span(const std::string& key, const std::string& pointer, const char* unit,
                          std::optional<int64_t> fallback) {
  Json count = take(key);
  if (count.is_null() && fallback) count = *fallback;
  if (!count.is_null()) set(pointer, fmt::format("{} {}", text_of(count), unit));
}

void Converter::move_batch(const std::string& key, int64_t accumulation, int64_t fallback) {
  const int64_t size = whole_number(key, fallback);
  if (size == 0) return;

  set("/train/batch_size", size * accumulation * gpus_);

  // Batch norm takes its statistics over one micro-batch. With synchronised norms that must span all the GPUs.
  const bool sync_norm = result_.config.value(Json::json_pointer("/train/sync_norm"), false);
  set("/train/micro_batch_size", sync_norm ? size * gpus_ : size);

  note(key, fmt::format("it was for each GPU, and train.batch_size is for all: here {}, which --gpus sets", gpus_));
}

void Converter::move_mixed_precision(const std::string& key) {
  if (flag(key)) {
    note(key, "mixed precision is the default on a GPU: bf16, or fp16 on older ones");
  } else {
    set("/train/precision", "fp32");
  }
}

void Converter::drop(const std::string& key, const std::string& why) {
  for (const std::string& found : keys_under(key)) {
    unhandled_.erase(found);
    note(found, "no effect; " + why);
  }
}

Conversion Converter::finish() {
  for (const auto& [key, value] : unhandled_) note(key, "no effect; it is not a key that lockstep knows of");
  return result_;
}

}  // namespace lockstep
