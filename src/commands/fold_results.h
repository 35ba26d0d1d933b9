// The results of a cross-validation: each fold's scores, their mean and deviation, and the out-of-fold predictions.
#pragma once

#include "commands/commands.h"
#include "storage/folds_folder.h"

namespace lockstep {

/// Runs each fold's model on its fold, writes the folder's results, and returns their summary. Every rank calls it, and
/// only the first gets the intervals.
Json score_folds(const Context& context, const Device& device, Group& group, const FoldsFolder& folder,
                 const BootstrapOptions& bootstrap);

/// From that summary: the value of `eval.metric`. It is the mean over the folds if there is one, and else the joint
/// one.
std::string result_in_words(const Json& summary);

/// From that summary: a row for each metric, with its mean, its deviation and its range over the folds.
Json spread_table(const Json& summary);

}  // namespace lockstep
