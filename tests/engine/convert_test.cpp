#include <gtest/gtest.h>

#include "commands/commands.h"
#include "convert/formats.h"
#include "core/text.h"
#include "tasks/registry.h"

namespace lockstep {
namespace {

/// Null if it is refused.
Json converted(const Value& foreign) try {
  const auto conversion = convert_keys(foreign, std::nullopt);
  return conversion ? conversion->config : Json();
} catch (const InputError&) {
  return {};
}

/// Unlike `value`, but of its kind.
Value another(Value value) {
  for (Value& item : value.items) item = another(item);
  if (const auto number = parse_number<double>(value.text)) {
    value.text = fmt::to_string(2 * *number + 1);
  } else if (const auto flag = OptionType<bool>::read(value)) {
    value.text = fmt::to_string(!*flag);
  } else {
    value.text += 's';
  }
  return value;
}

/// Every value under `section` that is not itself a section, by its dotted key.
std::map<std::string, Value*> leaves_of(Value& section, const std::string& prefix = "") {
  std::map<std::string, Value*> leaves;
  for (size_t i = 0; i < section.keys.size(); ++i) {
    Value& item = section.items[i];
    if (item.kind == Value::Kind::kMap) leaves.merge(leaves_of(item, prefix + section.keys[i] + "."));
    if (item.kind == Value::Kind::kScalar || item.kind == Value::Kind::kList) leaves[prefix + section.keys[i]] = &item;
  }
  return leaves;
}

class ForeignConfig : public testing::TestWithParam<const char*> {};

TEST_P(ForeignConfig, EveryKeyChangesTheResultOrHasANote) {
  const fs::path path = fs::path("tests/foreign") / GetParam();
  const Json result = convert_config({all_tasks()}, path, std::nullopt);
  Value foreign = read_config_file(path);
  ASSERT_EQ(converted(foreign), result.at("config"));

  for (const auto& [key, value] : leaves_of(foreign)) {
    const Value given = std::exchange(*value, another(*value));
    const bool its_value_matters = converted(foreign) != result.at("config");
    *value = {Value::Kind::kNull, given.origin};
    const bool its_presence_matters = converted(foreign) != result.at("config");
    *value = given;
    EXPECT_TRUE(its_value_matters || its_presence_matters || result.at("notes").contains(key)) << key;
  }
}

INSTANTIATE_TEST_SUITE_P(Scripts, ForeignConfig,
                         testing::Values("cvnets.yaml", "horovod.yaml", "horovod-x-rays.yaml", "hover-next.toml",
                                         "ray-detr.json"));

}  // namespace
}  // namespace lockstep
