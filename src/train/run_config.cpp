#include "train/run_config.h"

#include "data/splits.h"

namespace lockstep {

EvalConfig::EvalConfig(const Scope& scope, const std::vector<Metric>& metrics) : Section(scope), metric{} {
  std::vector<std::string> names(metrics.size());
  std::ranges::transform(metrics, names.begin(), &Metric::name);
  auto chosen = automatic<std::string>("metric", metrics.empty() ? Rule{} : one_of(names),
                                       "The metric that picks the best weights; the task's first.");
  if (!metrics.empty()) metric = *std::ranges::find(metrics, chosen.settle(names[0]), &Metric::name);
}

RunConfig::RunConfig(const Scope& root, const TaskKinds& tasks)
    : Section(root),
      task_name(read_kind_name(root, "task", names_of(tasks), "", "What to train.")),
      task(read_as(root, tasks, task_name)),
      eval(root["eval"], task ? task->metrics() : std::vector<Metric>{}) {
  if (root.ledger().describing) return;
  // Without a task, its keys under `data` cannot be told from wrong ones.
  if (!task) root.ledger().sections.erase("data");
  static_cast<void>(root["sweep"]);  // Not for training to read.
  check_split_options(data);
  root.ledger().check();
}

}  // namespace lockstep
