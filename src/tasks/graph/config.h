// The options of the graph task.
#pragma once

#include "heads/one_class.h"
#include "heads/several_labels.h"
#include "task/task_config.h"
#include "tasks/graph/data/graph_set.h"
#include "tasks/graph/models/network.h"

namespace lockstep::graph {

struct LossOptions : Section {
  using Section::Section;

  Auto<std::string> name = automatic<std::string>("name", one_of({"bce", "cross_entropy", "mse", "l1", kModuleChoice}),
                                                  "The loss, over the labels that are known: bce if binary, "
                                                  "cross_entropy if multiclass, else mse or l1; or your own.");
  OwnLoss own{scope()};
};

struct Config : TaskConfig {
  explicit Config(const Scope& root);

  void adopt(const Pretrained& weights) override;
  TaskData open_data(const DataRequest& request) override;

  DataOptions data{scope()["data"]};
  std::unique_ptr<NetworkConfig> network;
  LossOptions loss{scope()["loss"]};
  LabelAccuracyConfig accuracy{scope()["eval"]};
  ClassScoresConfig class_scores{scope()["eval"]};
};

}  // namespace lockstep::graph
