#include "tasks/registry.h"

#include "tasks/classification/config.h"

namespace lockstep {

const TaskKinds& all_tasks() {
  static const TaskKinds kTasks{Kind<TaskConfig>::of<classification::Config>("classification")};
  return kTasks;
}

}  // namespace lockstep
