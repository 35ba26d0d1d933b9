#include "job/run_config.h"

#include "data/splits.h"

namespace lockstep {
namespace {

/// Adds each task's own defaults to the descriptions of the engine's options.
void describe_task_defaults(Ledger& ledger, const TaskKinds& tasks) {
  for (const auto& [name, read] : tasks) {
    const Json defaults = read(Scope::describe())->defaults().flatten();
    for (Declaration& option : ledger.declarations) {
      std::string pointer = "/" + option.key;
      std::ranges::replace(pointer, '.', '/');
      if (defaults.contains(pointer)) option.doc += fmt::format(" For task {}: {}.", name, to_text(defaults[pointer]));
    }
  }
}

}  // namespace

RunConfig::RunConfig(const Scope& root, const TaskKinds& tasks)
    : Section(root),
      tasks(tasks),
      task_name(read_kind_name(root, "task", names_of(tasks), "", "What to train.")),
      task(read_as(root, tasks, task_name)),
      engine(task && !root.ledger().describing ? root.with_defaults(to_value(task->defaults(), "the task's defaults"))
                                               : root) {
  root["settled"].declare({.type = "a checksum for each key",
                           .schema = {{"type", "object"}},
                           .fallback = "none",
                           .doc = "In a run's config.yaml: the keys whose values lockstep settled. A new run settles "
                                  "them again, unless they were edited.",
                           .on_resume = OnResume::kAllow});
  if (root.ledger().describing) {
    describe_task_defaults(root.ledger(), tasks);
    return;
  }
  // Without a task, its keys cannot be told from wrong ones.
  for (const char* section : {"data", "model"}) {
    if (!task) root.ledger().sections.erase(section);
  }
  static_cast<void>(root["sweep"]);  // Not for training to read.
  check_split_options(data);
  root.ledger().check();
}

Metric RunConfig::metric(const std::string& name) const {
  const std::vector<Metric> metrics = task->metrics();
  return *std::ranges::find(metrics, name, &Metric::name);
}

}  // namespace lockstep
