// Runs a new program on test cases, so that `save_model` and `fit` can compare what lockstep computes with what PyTorch
// does. python/lockstep/own/trial.py is the other side.
#pragma once

#include "core/files.h"
#include "core/json.h"

namespace lockstep::program {

/// `folder` holds program.pt, cases.json and cases.safetensors. This writes results.safetensors there, and returns
/// the "errors" by case, and whether the program "takes_kernels" and channels-last images.
Json run_trial(const fs::path& folder);

}  // namespace lockstep::program
