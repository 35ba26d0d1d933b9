#include "task/task_config.h"

#include "core/text.h"

namespace lockstep {

const TaskKind& find_task(const TaskKinds& tasks, const std::string& name) {
  const auto found = std::ranges::find(tasks, name, &TaskKind::name);
  if (found == tasks.end()) throw InputError("there is no task '{}'; {}", name, suggest(name, names_of(tasks)));
  return *found;
}

Json pick_keys(const Json& section, std::initializer_list<const char*> keys) {
  Json picked = Json::object();
  for (const char* key : keys) {
    if (section.contains(key)) picked[key] = section.at(key);
  }
  return picked;
}

}  // namespace lockstep
