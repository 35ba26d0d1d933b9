// Prediction of the properties of whole graphs, such as molecules.
#pragma once

#include "models/script/own_loss.h"
#include "tasks/graph/data/graph_set.h"
#include "tasks/graph/models/network.h"

namespace lockstep::graph {

struct LossOptions : Section {
  using Section::Section;

  Auto<std::string> name = automatic<std::string>("name", one_of({"bce", "cross_entropy", "mse", "l1", kScriptChoice}),
                                                  "The loss, over the labels that are known: bce if binary, "
                                                  "cross_entropy if multiclass, else mse or l1; or your own.");
  OwnLoss own{scope()};
};

struct Config : TaskConfig {
  explicit Config(const Scope& root);

  [[nodiscard]] Json defaults() const override {
    return {{"optimizer", {{"name", "adam"}}},
            {"train", {{"duration", "100 epochs"}, {"batch_size", 32}, {"precision", "fp32"}}}};
  }
  void adopt(const Pretrained& weights) override;
  std::unique_ptr<Dataset> make_dataset(const DataRequest& request) override;
  std::unique_ptr<Task> make_task() override;
  [[nodiscard]] std::vector<Metric> metrics() const override;
  [[nodiscard]] Json score_files(const Scope& root, const fs::path& truth, const fs::path& predictions) const override;

  /// Of the network, once the dataset is settled.
  [[nodiscard]] int64_t outputs() const;

  DataOptions data{scope()["data"]};
  std::unique_ptr<NetworkConfig> network;
  LossOptions loss{scope()["loss"]};
  const GraphSet* graphs = nullptr;  ///< The dataset, once it is made.
};

}  // namespace lockstep::graph
