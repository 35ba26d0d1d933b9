// `convert`: another trainer's config, by the task that knows its format.
#include "core/text.h"
#include "train/commands.h"
#include "train/run_config.h"

namespace lockstep {

namespace {

/// Other values of the same kind.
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

/// Notes each key under `section` that has no note yet, and whose value makes no difference to the `result`. So no key
/// is lost in silence, whatever the converter has overlooked.
void note_idle_keys(const std::function<std::optional<Conversion>()>& convert, Value& section,
                    const std::string& prefix, Conversion& result) {
  for (size_t i = 0; i < section.keys.size(); ++i) {
    const std::string key = prefix + section.keys[i];
    Value& value = section.items[i];
    if (value.kind == Value::Kind::kMap) note_idle_keys(convert, value, key + ".", result);
    if (value.kind == Value::Kind::kMap || value.kind == Value::Kind::kNull || result.notes.contains(key)) continue;

    const Value given = value;
    const auto matters = [&](const Value& variation) {
      value = variation;
      try {
        return convert().value_or(Conversion{}).config != result.config;
      } catch (const InputError&) {
        return true;
      }
    };
    if (std::ranges::none_of(variations_of(given), matters)) result.notes[key] = "no effect with the other settings";
    value = given;
  }
}

}  // namespace

Json convert_config(const Context& context, const fs::path& path, std::optional<int64_t> gpus) {
  Value foreign = read_config_file(path);
  for (const auto& [name, read] : context.tasks) {
    const auto task = read(Scope::describe());
    const auto convert = [&] { return task->convert(foreign, gpus); };
    auto converted = convert();
    if (!converted) continue;
    note_idle_keys(convert, foreign, "", *converted);
    const RunConfig checked(Scope(to_value(converted->config, "converting " + path.string())), context.tasks);
    return {{"config", converted->config}, {"notes", converted->notes}};
  }
  throw InputError(
      "{} is not a config of HoVer-NeXt (with the keys 'dataset' and 'encoder'), of CVNets ('dataset' and "
      "'model.classification') or of the Horovod trainer ('data.type' and 'model.type'), or the JSON of the DETR "
      "script ('num_queries' and 'hidden_dim')",
      path.string());
}

}  // namespace lockstep
