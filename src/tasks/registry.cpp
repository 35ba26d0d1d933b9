#include "tasks/registry.h"

#include "tasks/classification/task.h"
#include "tasks/custom/task.h"
#include "tasks/detection/task.h"
#include "tasks/graph/task.h"
#include "tasks/image_regression/task.h"
#include "tasks/nuclei/task.h"
#include "tasks/segmentation/task.h"

namespace lockstep {

const TaskKinds& all_tasks() {
  static const TaskKinds kTasks{
      classification::task_kind(),   custom::task_kind(), detection::task_kind(),    graph::task_kind(),
      image_regression::task_kind(), nuclei::task_kind(), segmentation::task_kind(),
  };
  return kTasks;
}

}  // namespace lockstep
