// Has the task draw its data and its results, on one rank.
#pragma once

#include "run/label_audit.h"

namespace lockstep {

/// The first samples of the training stream, as the model gets them. Nothing for a task that draws none.
ReportFigures illustrate_samples(const Job& job);

/// What the model's present weights make of the validation split, or of an even sample of a large one.
ReportFigures illustrate_results(const Job& job, const Scorer& scorer);

/// The first of the ranked `suspects` that the model disagrees with, from training and from the other splits.
ReportFigures illustrate_suspects(const Job& job, const std::vector<Suspect>& suspects);

}  // namespace lockstep
