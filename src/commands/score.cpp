// `score`: a task's metrics from a file of the truth and a file of predictions, with no model.
#include "commands/commands.h"
#include "core/console.h"

namespace lockstep {

Json score_files(const Context& context, const ScoreRequest& request) {
  const TaskKind& task = find_task(context.tasks, request.task);
  Value given;
  apply_overrides(given, request.overrides);
  if (!task.score_files)
    throw InputError("this task cannot be scored from files; use `lockstep eval MODEL --data PATH`");

  Json result = task.score_files(Scope(given), request.truth, request.predictions);
  result["warnings"] = console::warnings();
  return result;
}

}  // namespace lockstep
