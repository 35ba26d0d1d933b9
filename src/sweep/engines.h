// The engines that run a sweep's trials. Each asks the `Sweep` for trials, starts them, and tells it how they went.
// Both return when no trial is left or a stop was requested, and call `show` often, so that it can display progress.
#pragma once

#include <functional>
#include <string>

#include "sweep/sweep.h"

namespace lockstep::sweep {

/// Runs the trials as processes of this machine. `device` is the value of --device.
void run_locally(Sweep& sweep, const std::string& device, const std::function<void()>& show);

/// Runs the trials on Ray Tune.
void run_on_ray(Sweep& sweep, const std::string& device, const std::function<void()>& show);

}  // namespace lockstep::sweep
