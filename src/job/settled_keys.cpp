#include "job/settled_keys.h"

#include "core/hash.h"
#include "core/text.h"
#include "storage/migration.h"

namespace lockstep {
namespace {

/// A value has the same hash whether it came from JSON or from YAML, which spell some numbers differently.
uint64_t hash_value(const Value& value) {
  const auto number = parse_number<double>(value.text);
  uint64_t hash = hash_bytes(number ? fmt::to_string(*number) : value.text);
  for (const Value& item : value.items) hash = hash_bytes(to_hex(hash_value(item)), hash);
  return hash;
}

std::string short_checksum(const Value& value) { return to_hex(hash_value(value)).substr(0, 8); }

}  // namespace

Json with_settled_keys(Json resolved, const std::set<std::string>& left_open) {
  for (const std::string& key : left_open) {
    const Json value = resolved.value(pointer_to(key), Json("auto"));
    if (value != "auto") resolved["settled"][key] = short_checksum(to_value(value, key));
  }
  return resolved;
}

void reopen_settled_keys(Value& config, const Value& changes) {
  const Value marks = config.get("settled");
  std::vector<std::string> keys =
      marks.keys.empty() ? stale_keys_in_format_1(config, changes) : std::vector<std::string>{};

  // What was settled from the machine stays, so that the file gives the same bits on another.
  const bool new_batch = has_any_key(changes, {"train.batch_size", "train.sync_norm"});
  for (const std::string& key : marks.keys) {
    const bool of_machine = key.starts_with("train.") && !(new_batch && key == "train.micro_batch_size");
    if (!of_machine && marks.get(key).text == short_checksum(value_at(config, key))) keys.push_back(key);
  }

  for (const std::string& key : keys) {
    const Value value = value_at(config, key);
    // As with KEY=null, a key is gone even if the model that is now chosen does not have it.
    if (value.kind != Value::Kind::kNull) config.set(key, {Value::Kind::kNull, {"command line"}});
  }
}

}  // namespace lockstep
