// The scores and the predictions of a custom task.
#pragma once

#include "task/task.h"
#include "tasks/custom/task_program.h"

namespace lockstep::custom {

/// `higher_is_better` names some of the program's metrics. `seed` keys the numbers that it may draw in evaluation.
std::shared_ptr<const Scorer> make_scorer(std::shared_ptr<const TaskProgram> program,
                                          std::vector<std::string> higher_is_better, int64_t seed);

/// Writes NAME.npy for each prediction, and predictions.csv with the samples' names and the small predictions.
std::shared_ptr<const Writer> make_writer(std::vector<std::string> predictions);

/// The mean of the members' predictions. The user's code can score only one model's, so the scores are means too.
TensorMap average_predictions(const std::vector<TensorMap>& members);

}  // namespace lockstep::custom
