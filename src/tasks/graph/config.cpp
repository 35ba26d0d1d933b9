#include "tasks/graph/config.h"

#include "tasks/graph/data/targets.h"
#include "tasks/graph/predictor.h"

namespace lockstep::graph {

Config::Config(const Scope& root)
    : TaskConfig(root),
      network(read_kind<NetworkConfig>(
          root["model"], {{"gine", read_gine}, {"ptensors", read_ptensors}, {kScriptChoice, read_own_network}}, "",
          "The graph network.")) {}

void Config::adopt(const Pretrained& weights) {
  const Json chirality = weights.description.value(pointer_to("data.chirality"), Json());
  if (chirality.is_string()) data.chirality.settle(chirality);
}

std::unique_ptr<Dataset> Config::make_dataset(const DataRequest& request) {
  auto dataset =
      std::make_unique<GraphSet>(data, request, [this](const Graph& graph) { return network->maps_of(graph); });
  graphs = dataset.get();
  return dataset;
}

std::unique_ptr<Task> Config::make_task() {
  static const std::map<std::string, std::vector<std::string>> kLosses{
      {"binary", {"bce"}}, {"multiclass", {"cross_entropy"}}, {"regression", {"mse", "l1"}}};
  const std::vector<std::string>& fitting = kLosses.at(*data.target_type);
  loss.own.open(outputs(), /*labels=*/type_of(data) == TargetType::kMulticlass);
  if (std::ranges::count(fitting, loss.name.settle(fitting[0])) == 0 && !loss.own) {
    loss.name.refuse(fmt::format("the targets are {}, which takes {}; or set data.target_type", *data.target_type,
                                 fmt::join(fitting, " or ")));
  }
  return std::make_unique<Predictor>(*this);
}

int64_t Config::outputs() const {
  return std::ssize(type_of(data) == TargetType::kMulticlass ? *data.classes : *data.targets);
}

std::vector<Metric> Config::metrics() const {
  const Metric mean_loss{"loss", false}, accuracy{"accuracy", true}, mae{"mae", false}, rmse{"rmse", false};
  if (type_of(data) == TargetType::kBinary)
    return {{"roc_auc", true}, {"average_precision", true}, accuracy, mean_loss};
  if (type_of(data) == TargetType::kMulticlass) return {accuracy, mean_loss};
  std::vector errors = *loss.name == "l1" ? std::vector{mae, rmse, mean_loss} : std::vector{rmse, mae, mean_loss};
  if (data.targets->size() > 1)
    errors.insert(errors.begin(), {{"scaled_" + errors[0].name, false}, {"scaled_" + errors[1].name, false}});
  return errors;
}

}  // namespace lockstep::graph
