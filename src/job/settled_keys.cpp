#include "job/settled_keys.h"

#include "core/hash.h"
#include "core/text.h"

namespace lockstep {
namespace {

Value value_at(Value value, const std::string& dotted_key) {
  for (const std::string& name : split_words(dotted_key, ".")) value = value.get(name);
  return value;
}

/// The same for a value from JSON and from YAML, which spell some numbers differently.
uint64_t hash_value(const Value& value) {
  const auto number = parse_number<double>(value.text);
  uint64_t hash = hash_bytes(number ? fmt::to_string(*number) : value.text);
  for (const Value& item : value.items) hash = hash_bytes(to_hex(hash_value(item)), hash);
  return hash;
}

std::string short_checksum(const Value& value) { return to_hex(hash_value(value)).substr(0, 8); }

bool changes_any(const Value& changes, std::initializer_list<const char*> keys) {
  return std::ranges::any_of(keys, [&](const char* key) { return value_at(changes, key).kind != Value::Kind::kNull; });
}

/// The config.yaml and best.yaml of storage format 1 have every key and no marks. These are the keys that were most
/// likely settled, and that `changes` make stale.
std::vector<std::string> stale_in_unmarked(const Value& config, const Value& changes) {
  for (const char* always_written : {"version", "data.split_seed", "train.loss_scale_interval", "track.files"}) {
    if (value_at(config, always_written).kind == Value::Kind::kNull) return {};
  }

  std::vector<std::string> keys;
  if (value_at(config, "schedule.duration").text == value_at(config, "train.duration").text)
    keys.emplace_back("schedule.duration");
  if (changes_any(changes, {"data.split"})) keys.emplace_back("data.test_fraction");
  if (changes_any(changes, {"data.path", "data.targets", "data.split", "model.name", "model.pretrained"}))
    keys.insert(keys.end(), {"data.mean", "data.std", "data.target_mean", "data.target_std"});
  return keys;
}

}  // namespace

Json with_settled_keys(const RunConfig& config) {
  Json resolved = config.resolved();
  for (const std::string& key : config.scope().ledger().left_open) {
    const Json value = config.resolved().value(pointer_to(key), Json("auto"));
    if (value != "auto") resolved["settled"][key] = short_checksum(to_value(value, key));
  }
  return resolved;
}

void reopen_settled_keys(Value& config, const Value& changes) {
  const Value marks = config.get("settled");
  std::vector<std::string> keys = marks.keys.empty() ? stale_in_unmarked(config, changes) : std::vector<std::string>{};
  // What was settled from the machine stays, so that the file gives the same bits on another.
  const bool new_batch = changes_any(changes, {"train.batch_size", "train.sync_norm"});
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
