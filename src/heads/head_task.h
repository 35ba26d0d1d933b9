// Makes the objective, the scorer, the writer and the illustrator of a task from a head. The model's "output" is [N,
// K], and a labelled batch has "labels".
#pragma once

#include "heads/head_scorer.h"
#include "task/task.h"

namespace lockstep {

struct HeadTaskOptions {
  /// If so, the known labels are counted before each step. Otherwise that exchange between the ranks is spared.
  bool labels_may_be_missing = false;

  /// Whether the accuracy of the training batches is logged beside their loss.
  bool logs_accuracy = false;

  /// What a labelled batch is scored against. Regression takes it from the table, since its "labels" are standardised
  /// and rounded to the precision of training.
  TruthOf truth_of = [](const TensorMap& batch) { return batch.at("labels"); };

  DrawSample draw_sample;
};

Task make_head_task(Model model, const std::shared_ptr<const Head>& head, const HeadTaskOptions& options);

}  // namespace lockstep
