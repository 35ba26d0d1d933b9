#include "tasks/detection/detr/detector.h"

#include "tasks/detection/detr/set_loss.h"

namespace lockstep::detection {
namespace {

Predictions predictions_in(const TensorMap& outputs) { return {outputs.at("logits"), outputs.at("places")}; }

class DetrObjective : public Objective {
 public:
  DetrObjective(SetLoss loss, int64_t queries)
      : Objective({.terms = loss.terms(), .running_metrics = {"class_error"}, .count_size = 3}),
        loss_(std::move(loss)),
        queries_(queries) {}

  [[nodiscard]] Tensor count(const TensorMap& batch) const override {
    return SetLoss::count(Targets(batch), queries_).sum(0);
  }

  [[nodiscard]] Loss loss(const TensorMap& outputs, const TensorMap& batch, const Tensor& counts) const override {
    const Predictions predictions = predictions_in(outputs);
    const auto [terms, labels] = loss_.sum(predictions, Targets(batch));

    // The class error is the percentage of the last layer's matched queries that have the wrong class.
    const Tensor logits = predictions.logits[-1].detach();
    const Tensor wanted = labels[-1];
    const int64_t no_object = logits.size(2) - 1;
    const Tensor wrong = (wanted < no_object) & (logits.argmax(2) != wanted);
    const Tensor class_error = 100 * wrong.sum(terms.scalar_type()) / counts[SetLoss::kMatched].clamp_min(1);

    return {.terms = loss_.normalise(terms.sum(0), counts), .running_metrics = class_error};
  }

 private:
  SetLoss loss_;
  int64_t queries_;
};

class DetrScorer : public Scorer {
 public:
  explicit DetrScorer(SetLoss loss) : loss_(std::move(loss)) {}

  [[nodiscard]] std::vector<Metric> metrics() const override {
    return {{.name = "loss", .higher_is_better = false},
            {.name = "class_error", .higher_is_better = false},
            {.name = "cardinality_error", .higher_is_better = false}};
  }

  [[nodiscard]] TensorMap evaluate(const Model& model, const TensorMap& batch, RowsFor /*purpose*/) const override {
    const Predictions predictions = predictions_in(model.forward(batch));
    const Tensor logits = predictions.logits[-1];
    const int64_t no_object = logits.size(2) - 1;

    const auto [score, label] = logits.softmax(2).narrow(2, 0, no_object).max(2);
    TensorMap rows{{"label", label}, {"score", score}, {"place", predictions.places[-1]}};
    if (!batch.contains("labels")) return rows;

    const Targets targets(batch);
    const auto [terms, labels] = loss_.sum(predictions, targets);
    rows["terms"] = terms;
    rows["counts"] = SetLoss::count(targets, /*queries=*/logits.size(1));

    const Tensor likeliest = logits.argmax(2);
    const Tensor is_object = likeliest < no_object;
    rows["right"] = (is_object & (likeliest == labels[-1])).sum(1);
    rows["miscount"] = (is_object.sum(1) - targets.counts).abs();
    return rows;
  }

  [[nodiscard]] Json score(const TensorMap& rows) const override {
    const auto total = [&](const char* name) { return rows.at(name).to(at::kDouble).sum(0); };
    const Tensor counts = total("counts");
    const Tensor terms = loss_.normalise(total("terms"), counts);
    const auto images = static_cast<double>(rows.at("miscount").size(0));

    Json metrics = {{"loss", terms.sum().item<double>()},
                    {"class_error", 100 - 100 * (total("right") / counts[SetLoss::kMatched]).item<double>()},
                    {"cardinality_error", total("miscount").item<double>() / images}};
    const std::vector<std::string> names = loss_.terms();
    for (int64_t i = 0; i < std::ssize(names); ++i) metrics["loss_" + names[i]] = terms[i].item<double>();
    return metrics;
  }

  [[nodiscard]] Rescorer rescorer(const TensorMap& rows) const override {
    TensorMap scored;
    for (const char* name : {"terms", "counts", "right", "miscount"}) scored[name] = rows.at(name);
    return Scorer::rescorer(scored);
  }

 private:
  SetLoss loss_;
};

struct BackboneRateConfig : Section {
  using Section::Section;

  Auto<double> factor = automatic<double>(
      "backbone_lr_factor", at_least(0), "The backbone's rate over optimizer.lr; 0.1 with pretrained weights, else 1.");
};

class DetrDetectorConfig : public DetectorConfig {
 public:
  using DetectorConfig::DetectorConfig;

  [[nodiscard]] std::string default_weights() const override { return model_.default_weights(); }
  [[nodiscard]] std::string backbone_prefix() const override { return "backbone.0.body."; }
  [[nodiscard]] Capacity capacity() const override { return {model_.transformer.queries, model_.scope()["queries"]}; }

  /// A pretrained backbone is trained gently, as in the paper.
  void adopt(const Pretrained& weights) override {
    model_.backbone->adopt(weights.tensors);
    if (!weights.may_be_partial) model_.compare_with(weights.description);
    model_.frozen_norms.settle(true);
    model_.frozen_stages.settle(1);
    backbone_rate_.factor.settle(0.1);
  }

  Detector build(const DetectorPlan& plan) override {
    model_.frozen_norms.settle(false);
    model_.frozen_stages.settle(0);
    backbone_rate_.factor.settle(1);
    loss_.own.open(std::ssize(plan.classes) + 1, /*labels=*/true);

    const SetLoss loss(loss_, plan.geometry);
    return {.model = build_model(plan),
            .objective = std::make_shared<DetrObjective>(loss, model_.transformer.queries),
            .scorer = std::make_shared<DetrScorer>(loss)};
  }

 private:
  [[nodiscard]] std::shared_ptr<Backbone> build_backbone(int64_t channels, int64_t longest_side) const {
    auto backbone = model_.backbone->build(
        {.frozen_norms = *model_.frozen_norms, .frozen_stages = *model_.frozen_stages, .channels = channels});

    const int64_t stride = backbone->stages().back().stride;
    const int64_t cells = (longest_side + stride - 1) / stride;
    if (model_.transformer.positions == "learned" && cells > model_.transformer.position_cells) {
      model_.scope()["position_cells"].refuse(
          fmt::format("inputs of up to {} pixels give {} cells per side; set it to that, or use sine positions",
                      longest_side, cells));
    }
    return backbone;
  }

  [[nodiscard]] Model build_model(const DetectorPlan& plan) const {
    const int64_t longest_side = std::max(plan.largest_canvas.height, plan.largest_canvas.width);
    const auto detr = std::make_shared<Detr>(model_.transformer, build_backbone(plan.channels, longest_side),
                                             std::ssize(plan.classes), plan.geometry.size());

    // The earlier decoder layers are needed only for their losses.
    const auto forward = [this, detr](const TensorMap& batch) {
      const Tensor sizes = batch.contains("sizes") ? batch.at("sizes") : Tensor();
      const bool every_layer = loss_.auxiliary && batch.contains("labels");
      const Predictions predictions = detr->forward(batch.at("images"), sizes, every_layer);
      return TensorMap{{"logits", predictions.logits}, {"places", predictions.places}};
    };
    const auto role_of = [this](const std::string& name) {
      return ParameterRole{
          .lr_factor = name.starts_with("backbone.0.") ? *backbone_rate_.factor : 1,
          .is_embedding = name == "query_embed.weight" || name.starts_with("backbone.1."),
          .is_clipped_output_weight = name == "class_embed.weight" || name == "bbox_embed.layers.2.weight"};
    };
    const auto translate = [detr, classes = plan.classes](const TensorMap& weights) {
      return Translation{.tensors = detr->translate(weights), .head = "class_embed", .classes = classes};
    };

    return {.module = detr,
            .forward = forward,
            .role_of = role_of,
            .translate = translate,
            .can_share_norms = detr->backbone().can_share_norms(),
            .takes_channels_last = detr->backbone().takes_channels_last(),
            .check_micro_batch = [detr, longest_side](int64_t samples) {
              detr->backbone().check_micro_batch(samples, longest_side);
            }};
  }

  DetrConfig model_{scope()["model"]};
  SetLossConfig loss_{scope()["loss"]};
  BackboneRateConfig backbone_rate_{scope()["optimizer"]};
};

}  // namespace

std::unique_ptr<DetectorConfig> read_detr(const Scope& root) { return std::make_unique<DetrDetectorConfig>(root); }

}  // namespace lockstep::detection
