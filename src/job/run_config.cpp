#include "job/run_config.h"

#include "data/splits.h"

namespace lockstep {
namespace {

/// Adds each task's own defaults to the descriptions of the engine's options.
void describe_task_defaults(Ledger& ledger, const TaskKinds& tasks) {
  for (const TaskKind& task : tasks) {
    for (Declaration& option : ledger.declarations) {
      const Json value = task.defaults.value(pointer_to(option.key), Json());
      if (!value.is_null()) option.doc += fmt::format(" For task {}: {}.", task.name, to_text(value));
    }
  }
}

Scope with_task_defaults(const Scope& root, const TaskKinds& tasks, const std::string& task_name) {
  if (task_name.empty()) return root;
  return root.with_defaults(to_value(find_task(tasks, task_name).defaults, "the task's defaults"));
}

}  // namespace

RunConfig::RunConfig(const Scope& root, const TaskKinds& tasks)
    : Section(root),
      tasks(tasks),
      task_name(read_kind_name(root, "task", names_of(tasks), /*default_name=*/"", "What to train.")),
      task(read_as(root, root["task"], tasks, task_name)),
      engine(with_task_defaults(root, tasks, task_name)) {
  root["settled"].declare({.type = "a checksum for each key",
                           .schema = {{"type", "object"}},
                           .default_text = "none",
                           .doc = "In a run's config.yaml: the keys whose values lockstep settled. A new run settles "
                                  "them again, unless they were edited.",
                           .on_resume = OnResume::kAllow});
  if (root.ledger().describing) {
    describe_task_defaults(root.ledger(), tasks);
    return;
  }

  if (!task) {  // Without a task, its keys cannot be told from wrong ones.
    root.ledger().sections.erase("data");
    root.ledger().sections.erase("model");
  }
  static_cast<void>(root["sweep"]);  // Training knows this section, but does not read it.

  check_split_options(data);
  root.ledger().check();
}

std::vector<std::string> RunConfig::path_keys() const {
  std::vector<std::string> keys;
  for (const Declaration& option : scope().ledger().declarations) {
    if (option.is_path) keys.push_back(option.key);
  }
  return keys;
}

}  // namespace lockstep
