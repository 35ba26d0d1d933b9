// The loss of a custom task. The program has computed each term already; this weighs a micro-batch's share of it.
#pragma once

#include "task/objective.h"
#include "tasks/custom/task_program.h"

namespace lockstep::custom {

std::shared_ptr<const Objective> make_objective(std::shared_ptr<const TaskProgram> program);

}  // namespace lockstep::custom
