// The lines that `train` and `check` print before step 1.
#pragma once

#include "job/job.h"

namespace lockstep {

void say_data_and_model(const Job& job);
void say_device_and_steps(const Job& job);

}  // namespace lockstep
