#include "commands/given_config.h"

#include "job/settled_keys.h"
#include "storage/own_modules.h"
#include "storage/run_folder.h"

namespace lockstep {
namespace {

/// Null if there is neither a checkpoint to start from nor a run in `--out`.
Json find_stored_config(const TrainRequest& request, const std::optional<Checkpoint>& origin) {
  if (origin) return origin->run.config;
  const auto record = request.out ? RunRecord::read(*request.out) : std::nullopt;
  return record ? with_kept_modules(record->run.config, *request.out) : Json();
}

bool is_changed(const Json& stored, const Value& changes, const std::string& key) {
  const Value wanted = value_at(changes, key);
  return wanted.kind == Value::Kind::kScalar && stored.value(pointer_to(key), Json()) != wanted.text;
}

/// A stored config, less the keys that do not hold once `changes` are made.
Json without_outdated_keys(Json stored, const Value& changes) {
  stored["schedule"].erase("duration");
  for (const std::string section : {"optimizer", "schedule"}) {
    if (is_changed(stored, changes, section + ".name")) stored.erase(section);  // Another kind has other keys.
  }
  if (is_changed(stored, changes, "data.split")) stored["data"].erase("test_fraction");
  return stored;
}

}  // namespace

Value assemble_config(const TrainRequest& request, const std::optional<Checkpoint>& origin) {
  Value changes;
  apply_overrides(changes, request.overrides);

  Value config;
  if (request.config) {
    config = read_config_file(*request.config);
  } else if (changes.get("task").kind == Value::Kind::kNull) {
    const Json stored = find_stored_config(request, origin);
    if (stored.is_null()) return changes;
    config = to_value(without_outdated_keys(stored, changes), "the stored config");
  }

  reopen_settled_keys(config, changes);
  apply_overrides(config, request.overrides);
  return config;
}

}  // namespace lockstep
