#include "tasks/graph/task.h"

#include "heads/head_task.h"
#include "heads/regression.h"
#include "tasks/graph/config.h"
#include "tasks/graph/data/targets.h"
#include "tasks/graph/graph_scorer.h"
#include "tasks/graph/prediction_table.h"
#include "tasks/graph/score_files.h"

namespace lockstep::graph {
namespace {

/// The registry of graph networks.
std::vector<Kind<NetworkConfig>> networks() {
  return {{"gine", read_gine}, {"ptensors", read_ptensors}, {kModuleChoice, read_own_network}};
}

int64_t count_outputs(const DataOptions& data) {
  return std::ssize(type_of(data) == TargetType::kMulticlass ? *data.classes : *data.targets);
}

HeadLoss settle_loss(LossOptions& loss, const DataOptions& data) {
  static const std::map<std::string, std::vector<std::string>> kLossesOfType{
      {"binary", {"bce"}}, {"multiclass", {"cross_entropy"}}, {"regression", {"mse", "l1"}}};
  const std::vector<std::string>& fitting = kLossesOfType.at(*data.target_type);

  loss.own.open(count_outputs(data), /*labels=*/type_of(data) == TargetType::kMulticlass);
  if (std::ranges::count(fitting, loss.name.settle(fitting[0])) == 0 && !loss.own) {
    loss.name.refuse(fmt::format("the targets are {}, which takes {}; or set data.target_type", *data.target_type,
                                 fmt::join(fitting, " or ")));
  }
  return {*loss.name, loss.own};
}

std::shared_ptr<const Head> make_head(Config& config, const GraphSet& graphs, const DataRequest& request) {
  const DataOptions& data = config.data;
  const HeadLoss loss = settle_loss(config.loss, data);
  const TargetNames targets{*data.targets, request.config.unscored_names()};

  if (type_of(data) == TargetType::kMulticlass) {
    const OneClassHead::Options options{.classes = *data.classes, .imbalanced = graphs.imbalanced()};
    return std::make_shared<OneClassHead>(loss, options, config.class_scores);
  }
  if (type_of(data) == TargetType::kRegression) {
    config.class_scores.refuse_positive_class("the targets are amounts");
    return std::make_shared<RegressionHead>(loss, targets, data.scaling);
  }
  config.class_scores.refuse_positive_class(
      "the positive class of a binary target is 1, or the second of data.classes");

  SeveralLabelsHead::Options options{.labels = targets, .micro_accuracy = config.accuracy.settle_is_micro()};
  if (!data.classes->empty()) options.positive_class = data.classes->back();
  return std::make_shared<SeveralLabelsHead>(loss, options);
}

Model make_model(const Config& config, const GraphSet& graphs) {
  const std::shared_ptr<Network> network = config.network->build(config.data, count_outputs(config.data));
  const auto forward = [network, &graphs](const TensorMap& batch) {
    return TensorMap{{"output", network->forward({graphs.maps(), batch})}};
  };
  const auto role_of = [network](const std::string& name) { return network->role_of(name); };

  Model model{.module = network, .forward = forward, .role_of = role_of, .can_share_norms = false};
  for (const std::string& name : network->named_parameters().keys()) {
    if (role_of(name).is_output_weight || role_of(name).is_clipped_output_weight) model.last_weight = name;
  }
  return model;
}

Task make_task(Config& config, const GraphSet& graphs, const DataRequest& request) {
  const std::shared_ptr<const Head> head = make_head(config, graphs, request);
  Task task = make_head_task(make_model(config, graphs), head, {.labels_may_be_missing = graphs.has_gaps()});

  // The table of predictions repeats the columns of the input, so the rows must say which graphs they are about.
  const bool two_classes = type_of(config.data) == TargetType::kBinary && !config.data.classes->empty();
  task.scorer = std::make_shared<GraphScorer>(head, graphs, two_classes);
  task.writer = std::make_shared<PredictionTable>(config.data, graphs);
  task.has_prediction = [&graphs](int64_t id) { return graphs.can_predict(id); };
  return task;
}

Json describe_export(const Json& config) {
  const Json& data = config.at("data");
  Json facts = pick_keys(data, {"classes", "targets", "target_type"});
  facts["preprocessing"] = pick_keys(data, {"chirality", "nodes", "edges", "target_mean", "target_std"});
  return facts;
}

}  // namespace

Config::Config(const Scope& root)
    : TaskConfig(root), network(read_kind(root["model"], networks(), /*default_name=*/"", "The graph network.")) {}

void Config::adopt(const Pretrained& weights) {
  const Json chirality = weights.description.value(pointer_to("data.chirality"), Json());
  if (chirality.is_string()) data.chirality.settle(chirality);
}

TaskData Config::open_data(const DataRequest& request) {
  const auto graphs =
      std::make_shared<GraphSet>(data, request, [this](const Graph& graph) { return network->maps_of(graph); });
  return {graphs, [this, graphs, request] { return make_task(*this, *graphs, request); }};
}

TaskKind task_kind() {
  return {.name = "graph",
          .read = read_task_config<Config>,
          .defaults = {{"optimizer", {{"name", "adam"}}},
                       {"train", {{"duration", "100 epochs"}, {"batch_size", 32}, {"precision", "fp32"}}}},
          .data_keys = {.of_layout = {"format"}, .of_targets = {"targets"}},
          .describe_export = describe_export,
          .score_files = score_prediction_files};
}

}  // namespace lockstep::graph
