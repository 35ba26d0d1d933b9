// Has the task draw its data and its results, on one rank.
#pragma once

#include "job/job.h"

namespace lockstep {

/// The first samples of the training stream, as the model gets them. Nothing for a task without images.
Exhibits illustrate_samples(const Job& job);

/// What the model's present weights make of the validation split, or of an even sample of a large one.
Exhibits illustrate_results(Job& job);

}  // namespace lockstep
