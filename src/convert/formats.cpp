#include "convert/formats.h"

#include <array>

#include "core/text.h"

namespace lockstep {
namespace {

struct ForeignFormat {
  std::array<const char*, 2> telling_keys;  ///< A config that has both of these is in this format.
  int64_t default_gpus;                     ///< What that trainer is taken to have run on, unless the user says.
  void (*convert)(Converter&);
};

constexpr std::array kForeignFormats{
    ForeignFormat{{"dataset", "model.classification"}, 1, cvnets_format::convert},
    ForeignFormat{{"data.type", "model.type"}, 1, horovod_format::convert},
    ForeignFormat{{"num_queries", "hidden_dim"}, 2, detr_format::convert},
    ForeignFormat{{"dataset", "encoder"}, 1, hover_next_format::convert},
};

const ForeignFormat* format_of(const Value& foreign) {
  const Converter file(foreign, /*gpus=*/1);
  const auto is_there = [&](const char* key) { return !file.keys_under(key).empty(); };

  for (const ForeignFormat& format : kForeignFormats) {
    if (std::ranges::all_of(format.telling_keys, is_there)) return &format;
  }
  return nullptr;
}

/// Returns two values to try in place of this one: another of the same kind, and null.
std::vector<Value> variations_of(const Value& value) {
  Value other = value;
  if (value.kind == Value::Kind::kList) {
    other.items.push_back(value.items.empty() ? Value::scalar("1", value.origin) : value.items.back());
  } else if (const auto number = parse_number<double>(value.text)) {
    other.text = fmt::to_string(*number + 1);
  } else if (const auto flag = OptionType<bool>::read(value)) {
    other.text = fmt::to_string(!*flag);
  } else {
    other.text += 'x';
  }
  return {other, Value{Value::Kind::kNull, value.origin}};
}

/// Notes each key under `section` that has no note yet, and whose value makes no difference to the `result`. It finds
/// these by changing one value at a time and converting again. So no key is lost in silence, whatever the converter has
/// overlooked.
void note_idle_keys(const std::function<Conversion()>& convert, Value& section, const std::string& prefix,
                    Conversion& result) {
  for (size_t i = 0; i < section.keys.size(); ++i) {
    const std::string key = prefix + section.keys[i];
    Value& value = section.items[i];
    if (value.kind == Value::Kind::kMap) {
      note_idle_keys(convert, value, key + ".", result);
      continue;
    }
    if (value.kind == Value::Kind::kNull || result.notes.contains(key)) continue;

    const Value given = value;
    const auto matters = [&](const Value& variation) {
      value = variation;
      try {
        return convert().config != result.config;
      } catch (const InputError&) {
        return true;
      }
    };
    if (std::ranges::none_of(variations_of(given), matters)) result.notes[key] = "no effect with the other settings";
    value = given;
  }
}

}  // namespace

std::optional<Conversion> convert_keys(const Value& foreign, std::optional<int64_t> gpus) {
  const ForeignFormat* format = format_of(foreign);
  if (format == nullptr) return std::nullopt;

  Converter file(foreign, gpus.value_or(format->default_gpus));
  format->convert(file);
  return file.finish();
}

Conversion convert_foreign_config(const fs::path& path, std::optional<int64_t> gpus) {
  Value foreign = read_config_file(path);
  std::optional<Conversion> conversion = convert_keys(foreign, gpus);
  if (!conversion) {
    throw InputError(
        "{} is not a config of HoVer-NeXt (with the keys 'dataset' and 'encoder'), of CVNets ('dataset' and "
        "'model.classification') or of the Horovod trainer ('data.type' and 'model.type'), or the JSON of the DETR "
        "script ('num_queries' and 'hidden_dim')",
        path.string());
  }

  const auto convert_again = [&] { return convert_keys(foreign, gpus).value_or(Conversion{}); };
  note_idle_keys(convert_again, foreign, /*prefix=*/"", *conversion);
  return *conversion;
}

}  // namespace lockstep
