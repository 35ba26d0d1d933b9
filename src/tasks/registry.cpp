#include "tasks/registry.h"

#include "tasks/classification/config.h"
#include "tasks/detection/config.h"
#include "tasks/graph/config.h"
#include "tasks/nuclei/config.h"

namespace lockstep {

const TaskKinds& all_tasks() {
  static const TaskKinds kTasks{Kind<TaskConfig>::of<classification::Config>("classification"),
                                Kind<TaskConfig>::of<detection::Config>("detection"),
                                Kind<TaskConfig>::of<graph::Config>("graph"),
                                Kind<TaskConfig>::of<nuclei::Config>("nuclei")};
  return kTasks;
}

}  // namespace lockstep
