// Against values from DETR's own code, timm and torchvision.
#include "support/reference.h"

#include "job/model_state.h"
#include "kernels/assignment.h"
#include "support/scratch.h"
#include "tasks/detection/detr/set_loss.h"

namespace lockstep::detection {
namespace {

class DetectionReference : public Reference {
 protected:
  DetectionReference() : Reference("detection") {}
};

void expect_close(const Tensor& actual, const Tensor& expected, const std::string& what, double absolute = 1e-6) {
  ASSERT_EQ(actual.sizes(), expected.sizes()) << what;
  EXPECT_LE((actual - expected).abs().max().item<double>(), 1e-4 * expected.abs().max().item<double>() + absolute)
      << what;
}

TensorMap tensors_of(const torch::nn::Module& module) {
  TensorMap tensors;
  for (const auto& entry : module.named_parameters()) tensors[entry.key()] = entry.value().detach();
  for (const auto& entry : module.named_buffers()) tensors[entry.key()] = entry.value();
  return tensors;
}

/// The reference networks' weights and inputs are a formula of their names.
Tensor formula(const std::string& name, at::IntArrayRef shape, double gain = 1) {
  uint64_t state = 0xcbf29ce484222325;
  for (const unsigned char letter : name) state = (state ^ letter) * 0x100000001b3;
  const Tensor u = at::empty(shape, at::kDouble);
  for (double& value : std::span(u.data_ptr<double>(), u.numel())) {
    uint64_t z = state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    value = static_cast<double>((z ^ (z >> 31)) >> 40) * 0x1p-24;
  }
  if (name.starts_with("image")) return (4 * u - 2).to(at::kFloat);
  if (name.ends_with("bias") || name.ends_with("running_mean")) return (u - 0.5) / 50;
  if (shape.size() <= 1 || name.ends_with("layer_scale")) return u + 0.5;
  return (2 * u - 1) * (gain * std::sqrt(3.0 / static_cast<double>(u[0].numel())));
}

Targets targets_of(const TensorMap& oracle) {
  const Tensor& counts = oracle.at("target.counts");
  const Tensor used = at::arange(counts.max().item<int64_t>() + 1) < counts.unsqueeze(1);
  return Targets(
      {{"counts", counts},
       {"labels", at::zeros(used.sizes(), at::kLong).index_put_({used}, oracle.at("target.labels"))},
       {"places", at::full({used.size(0), used.size(1), 4}, 0.5).index_put_({used}, oracle.at("target.boxes"))}});
}

/// Checks the matching and each term, and returns the total.
Tensor checked_loss(const Predictions& predictions, const TensorMap& oracle) {
  const SetLossConfig config{Scope({})};
  const SetLoss loss(config, {});
  const Targets targets = targets_of(oracle);
  EXPECT_TRUE(assign(loss.costs(predictions, targets), targets.counts).equal(oracle.at("match")));
  const Tensor terms = loss.normalise(loss.sum(predictions, targets).terms.sum(0), SetLoss::count(targets, 6).sum(0));
  for (int64_t i = 0; const auto& [name, weight] : {std::pair("ce", 1), std::pair("bbox", 5), std::pair("giou", 2)}) {
    const std::string key = fmt::format("loss.loss_{}", name);
    expect_close(terms[i++], (oracle.at(key) + oracle.at(key + "_0")) * weight, key);
  }
  expect_close(terms.sum(), oracle.at("total"), "total");
  return terms.sum();
}

TEST_F(DetectionReference, MatchingLossesAndTheirGradients) {
  for (const std::string prefix : {"mixed.", "all_empty.", "overfull."}) {
    SCOPED_TRACE(prefix);
    const TensorMap oracle = load("criterion", prefix);
    const Predictions predictions{oracle.at("logits").requires_grad_(), oracle.at("boxes").requires_grad_()};
    checked_loss(predictions, oracle).backward();
    expect_close(predictions.logits.grad(), oracle.at("grad.logits"), "logits");
    expect_close(predictions.places.grad(), oracle.at("grad.boxes"), "boxes");
  }
}

/// Hands its input on.
struct GivenFeatures : Backbone {
  GivenFeatures() : Backbone({}) { end_stage({8, 4}); }
  Head add_head(int64_t, double) override { throw std::logic_error("it has none"); }
};

TEST_F(DetectionReference, TinyModelsAndTheirGradients) {
  for (const auto& [name, variant] : {std::pair("tiny_post_sine", "{pre_norm: false, positions: sine}"),
                                      std::pair("tiny_pre_learned", "{pre_norm: true, positions: learned}")}) {
    SCOPED_TRACE(name);
    const Value given = config_from({fmt::format("m={}", variant), "m.width=16", "m.heads=2", "m.encoder_layers=2",
                                     "m.decoder_layers=2", "m.ffn_width=24", "m.dropout=0", "m.queries=6"});
    const TransformerConfig config{Scope(given.get("m"))};
    const Detr detr(config, std::make_shared<GivenFeatures>(), 3, 4);
    copy_tensors(load(name, "weight."), tensors_of(detr), name);
    const TensorMap oracle = load(name);
    const Transformer::Image image = detr.embed(oracle.at("features"), oracle.at("image_sizes"), {18, 27});
    const auto as_tokens = [&](const char* key) { return oracle.at(key).flatten(2).transpose(1, 2); };
    EXPECT_TRUE(image.seen.view({3, 5, 7}).equal(~oracle.at("feature_mask")));
    expect_close(image.positions.expand({3, -1, -1}), as_tokens("position"), "position");
    expect_close(detr.transformer().encode(image), as_tokens("memory"), "memory");

    // The features stand for the image here, so the sizes are in cells.
    const Tensor seen = ~oracle.at("feature_mask");
    const Tensor sizes = at::stack({seen.select(2, 0).sum(1), seen.select(1, 0).sum(1)}, 1);
    const Predictions predictions = detr.forward(oracle.at("features"), sizes, true);
    expect_close(predictions.logits, oracle.at("logits"), "logits");
    expect_close(predictions.places, oracle.at("boxes"), "boxes");
    checked_loss(predictions, oracle).backward();
    for (const auto& entry : detr.named_parameters())
      expect_close(entry.value().grad(), oracle.at("grad." + entry.key()), entry.key());
  }
}

TEST_F(DetectionReference, BackbonesWithLiveAndFrozenNorms) {
  const at::NoGradGuard no_grad;
  for (const auto& [entry, expected] : load("formula_outputs")) {
    if (entry.starts_with("detr")) continue;
    const std::string name = entry.substr(0, entry.find("_dilated"));
    for (const bool frozen : {false, true}) {
      if (frozen && name.starts_with("convnext")) continue;  // It has no batch norm.
      const Scope scope(config_from({name == entry ? "dilation=false" : "dilation=true"}));
      const auto backbone = read_as(scope, scope["name"], backbones(), name)->build({.frozen_norms = frozen});
      backbone->train(frozen && name.starts_with("resnet"));
      const double gain = name.starts_with("efficientnet") || name.starts_with("mobilenet_v3") ? 1.25 : 1;
      for (const auto& [key, tensor] : tensors_of(*backbone)) tensor.copy_(formula(key, tensor.sizes(), gain));
      expect_close(backbone->features(formula("image", {1, 3, 70, 45})).back().slice(1, 0, {}, 16), expected, entry);
    }
  }
}

TEST_F(DetectionReference, TheFullDetrOnAPaddedBatch) {
  const at::NoGradGuard no_grad;
  const DetrConfig config{Scope({})};
  Detr detr(config.transformer, config.backbone->build({.frozen_norms = true, .frozen_stages = 1}), 91, 4);
  detr.eval();
  std::array<int64_t, 2> counts{};
  for (const Tensor& parameter : detr.parameters()) counts.at(parameter.requires_grad() ? 1 : 0) += parameter.numel();
  EXPECT_EQ(counts[0] + counts[1], 41'524'768);
  EXPECT_EQ(counts[1], 41'302'368);
  for (const auto& [key, tensor] : tensors_of(detr))
    tensor.copy_(formula(key, tensor.sizes()) * (key == "query_embed.weight" ? 16 : 1));
  const Tensor images = at::stack({at::constant_pad_nd(formula("image0", {3, 100, 140}), {0, 0, 0, 30}),
                                   at::constant_pad_nd(formula("image1", {3, 130, 90}), {0, 50, 0, 0})});
  const Predictions predictions = detr.forward(images, at::tensor({100, 140, 130, 90}, at::kLong).view({2, 2}), false);
  const TensorMap oracle = load("formula_outputs", "detr_r50.");
  EXPECT_LT((predictions.places[0] - oracle.at("boxes")).abs().max().item<double>(), 5e-5);
  EXPECT_LT((predictions.logits[0].slice(1, 0, {}, 10) - oracle.at("logits")).abs().max().item<double>(), 5e-5);
}

}  // namespace
}  // namespace lockstep::detection
