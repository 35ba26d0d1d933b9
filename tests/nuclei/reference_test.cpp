// Against values from HoVer-NeXt's own code, and from that of the CoNIC and PanNuke challenges.
#include "support/reference.h"

#include <numbers>

#include "data/augment/transforms.h"
#include "data/sample_stream.h"
#include "kernels/recolour.h"
#include "support/scratch.h"
#include "tasks/nuclei/data/maps.h"
#include "tasks/nuclei/hover_next.h"
#include "tasks/nuclei/pixel_loss.h"
#include "tasks/nuclei/scoring/metrics.h"
#include "tasks/nuclei/scoring/postprocess.h"
#include "tasks/nuclei/scoring/tally.h"

namespace lockstep::nuclei {
namespace {

class NucleiReference : public Reference {
 protected:
  NucleiReference() : Reference("nuclei") {}
};

void expect_near(const Tensor& actual, const TensorMap& oracle, const std::string& key, double tolerance = 1e-5) {
  ASSERT_EQ(actual.squeeze().sizes(), oracle.at(key).squeeze().sizes()) << key;
  EXPECT_LE((actual.squeeze().to(at::kDouble) - oracle.at(key).squeeze()).abs().max().item<double>(), tolerance) << key;
}

TEST_F(NucleiReference, ModelsAndTheirKeys) {
  const at::NoGradGuard no_grad;
  const TensorMap oracle = load("model");
  for (const std::string size : {"atto", "tiny"}) {
    HoverNextConfig config{Scope(config_from({"backbone=convnextv2_" + size}))};
    masks::UNet network(config, /*channels=*/3, decoder_outputs(/*classes=*/5));
    network.eval();
    const auto parameters = network.named_parameters();
    const Json keys = read("model_keys.json").at(size);
    ASSERT_EQ(parameters.size(), keys.size());
    for (int64_t j = 0; const Json& entry : keys) {
      const std::string key = entry[0];
      const Tensor& tensor = parameters[key];
      ASSERT_EQ(tensor.sizes().vec(), entry[1].get<std::vector<int64_t>>()) << key;
      const Tensor i = at::arange(tensor.numel());
      const Tensor u = ((31 * i * i + 7919 * i + 104729 * j++) % 65521).to(at::kDouble).view_as(tensor) / 32760 - 1;
      const bool is_norm = key.ends_with("weight") && !key.ends_with("grn.weight");
      tensor.copy_(tensor.dim() > 1 ? u * std::sqrt(3.0 / static_cast<double>(u[0].numel()))
                                    : 0.1 * u + (is_norm ? 1 : 0));
    }
    expect_near(network.encoder().features(oracle.at("input")).back(), oracle, size + ".stage4");
    expect_near(network.forward(oracle.at("input")), oracle, size + ".output");
  }
}

TEST_F(NucleiReference, TargetsAndSamplingWeights) {
  const TensorMap oracle = load("targets");
  const Tensor ids = oracle.at("instances").to(at::kLong);
  expect_near(three_class_map(ids), oracle, "three_class", 0);
  expect_near(centre_vectors(ids, ids.max().item<int64_t>()), oracle, "vectors");
  std::vector<std::map<int64_t, double>> amounts(3);
  for (int64_t i = 0; i < 18; ++i) amounts[i / 6][i % 6] = (oracle.at("classes")[i / 6] == i % 6).sum().item<double>();
  expect_near(at::tensor(balancing_weights(amounts)), oracle, "sampling_weights");
}

TEST_F(NucleiReference, LossesAndTheirGradients) {
  const TensorMap oracle = load("losses");
  const Tensor ids = oracle.at("instances").to(at::kLong);
  const TensorMap targets{{"vectors", centre_vectors(ids, ids.max().item<int64_t>())},
                          {"three_class", oracle.at("three_class")},
                          {"classes", oracle.at("classes")}};
  const auto check = [&](const std::string& name, const std::vector<std::string>& settings, int64_t first, int64_t end,
                         int calls = 1) {
    const PixelLossConfig config{Scope(config_from(settings))};
    const PixelLoss loss(config, 5);
    const Tensor output = oracle.at("output").clone().requires_grad_(), counts = loss.count(targets).sum(0);
    for (int call = 0; call < calls; ++call) loss.observe(counts);
    const Tensor total = loss.normalise(loss.sum(output, targets).sum(0), counts).sum();
    total.backward();
    expect_near(total, oracle, name + ".loss");
    if (oracle.contains(name + ".grad")) expect_near(output.grad().slice(1, first, end), oracle, name + ".grad", 1e-7);
    if (oracle.contains(name + ".prior")) expect_near(loss.prior(), oracle, name + ".prior");
  };
  check("instance_lizard", {"instance_weight=1", "vectors=l2"}, 0, 5);
  check("instance_pannuke", {"instance_weight=1", "label_smoothing=0.1"}, 0, 5);
  check("focal", {"instance_weight=0"}, 5, 11);
  check("total", {"instance_weight=0.1", "label_smoothing=0.1"}, 0, 11);
  for (const int calls : {1, 2, 3})
    check(fmt::format("ema_{}", calls), {"instance_weight=0", "name=ema"}, 5, 11, calls);
}

TEST_F(NucleiReference, StainsAndSpatialSteps) {
  const TensorMap oracle = load("augment");
  expect_near(Stains(at::kCPU)(oracle.at("image"), oracle.at("hed.scale"), oracle.at("hed.shift")), oracle,
              "hed.image");
  const double cosine = std::cos(33 * std::numbers::pi / 180), sine = std::sin(33 * std::numbers::pi / 180);
  const std::map<std::string, std::vector<double>> matrices{{"mirror", {-1, 0, 0, 0, 1, 0}},
                                                            {"translate", {1, 0, 0.09, 0, 1, -0.04}},
                                                            {"scale", {0.83, 0, 0, 0, 1.17, 0}},
                                                            {"zoom", {1.13, 0, 0, 0, 1.13, 0}},
                                                            {"rotate", {cosine, -sine, 0, sine, cosine, 0}},
                                                            {"shear", {1, 0.09, 0, -0.07, 1, 0}},
                                                            {"elastic", {1, 0, 0, 0, 1, 0}}};
  const Tensor moves = elastic_displacement(oracle.at("elastic.noise").unsqueeze(0), 1, {12, 12});
  expect_near(moves, oracle, "elastic.displacement");
  for (const auto& [name, matrix] : matrices) {
    const Tensor sources =
        affine_sources(at::tensor(matrix).to(at::kFloat), 16, 16) + moves * (name == "elastic" ? 1 : 0);
    expect_near(warp(oracle.at("image").slice(0, 0, 1), sources, false), oracle, name + ".image");
    expect_near(warp(oracle.at("labels").slice(0, 0, 1), sources, true), oracle, name + ".labels", 0);
  }
}

/// Whatever their ids.
std::set<Region> partition(const LabelMap& ids) {
  const std::vector<Region> regions = regions_of(ids);
  return {regions.begin(), regions.end()};
}

TEST_F(NucleiReference, PostProcessing) {
  const TensorMap oracle = load("postprocess");
  const Probabilities probabilities(at::cat({oracle.at("p3"), oracle.at("pclass")}).permute({1, 2, 0}));
  EXPECT_EQ(partition(probabilities.flood({})), partition(LabelMap(oracle.at("validation.instances"))));
  Recipe recipe{{}, {}, {}, {}, oracle.at("max_hole").item<int64_t>()};
  for (int64_t k = 0; k < 5; ++k) {
    recipe.foreground.push_back(oracle.at("fg_threshold")[k].item<double>());
    recipe.marker.push_back(oracle.at("marker_threshold")[k].item<double>());
    recipe.min_area.push_back(oracle.at("min_area")[k].item<int64_t>());
    recipe.max_area.push_back(oracle.at("max_area")[k].item<int64_t>());
  }
  for (const std::string use : {"evaluation", "slide"}) {
    recipe.by_majority = use == "slide";
    recipe.neighbours = use == "slide" ? 8 : 4;
    EXPECT_TRUE(partition(probabilities.flood(recipe)) == partition(LabelMap(oracle.at(use + ".watershed")))) << use;
    Labelling found = probabilities.labelling(probabilities.nuclei(recipe));
    EXPECT_TRUE(partition(found.ids) == partition(LabelMap(oracle.at(use + ".instances")))) << use;
    expect_near(found.classes.tensor(), oracle, use + ".classes", 0);
  }
}

TEST_F(NucleiReference, Metrics) {
  const TensorMap oracle = load("metrics");
  const Json expected = read("metrics.json");
  const std::vector<std::string> classes{"1", "2", "3", "4", "5"};
  std::vector<int64_t> tissues;
  for (const std::string name : expected.at("tissue")) tissues.push_back(name[0]);
  for (const int radius : {6, 3}) {
    const MatchingConfig matching{Scope(config_from({fmt::format("f1_radius={}", radius)}))};
    std::vector<Tensor> tallies(10);
    for (int64_t i = 0; i < 10; ++i)
      tallies[i] = tally(labelling_of(oracle.at("true")[i]), labelling_of(oracle.at("pred")[i]), 5, matching);
    const Json ours = score_tallies(at::stack(tallies), at::tensor(tissues), classes).flatten(),
               theirs = expected.flatten();
    const std::string f1 = fmt::format("/detection_radius_{}/", radius);
    std::map<std::string, std::string> pairs{{"/pq", "/conic/pq"},
                                             {"/mpq_plus", "/conic/mpq_plus"},
                                             {"/mpq", "/pannuke/mpq"},
                                             {"/bpq", "/pannuke/bpq"},
                                             {"/f1", f1 + "mean_f1"},
                                             {"/binary_f1", f1 + "all/f1"},
                                             {"/dice", f1 + "all/dice"},
                                             {"/hausdorff", f1 + "all/hausdorff"},
                                             {"/class_mpq", "/pannuke/class_mean_mpq"}};
    for (int k = 0; k < 5; ++k) {
      const std::string own = fmt::format("/by_class/{}/", k + 1);
      pairs[own + "mpq_plus"] = fmt::format("/conic/class_pq_plus/{}", k);
      pairs[own + "class_mpq"] = fmt::format("/pannuke/class_pq/{}", k);
      for (const char* name : {"f1", "dice", "hausdorff", "balanced_accuracy", "mcc"})
        pairs[own + name] = fmt::format("{}{}/{}", f1, k + 1, name);
    }
    for (const auto& [here, there] : pairs) EXPECT_NEAR(ours.at(here), theirs.at(there), 1e-5) << there;
  }
  const Tensor counted = at::zeros({8, 6, kFigures}, at::kDouble);
  counted.select(2, kTrueCount).slice(1, 1).copy_(tensor_of(expected["counts"]["true"]).t());
  counted.select(2, kFoundCount).slice(1, 1).copy_(tensor_of(expected["counts"]["pred"]).t());
  EXPECT_NEAR(score_tallies(counted, at::zeros(8), classes).at("count_r2"), expected["counts"]["r2"], 1e-5);
}

}  // namespace
}  // namespace lockstep::nuclei
