#include "support/reference.h"

#include "core/text.h"
#include "formats/csv.h"
#include "formats/safetensors.h"
#include "formats/smiles.h"
#include "heads/regression.h"
#include "heads/several_labels.h"
#include "job/job.h"
#include "support/devices.h"
#include "support/scratch.h"
#include "task/bootstrap.h"
#include "tasks/graph/models/transfer.h"
#include "tasks/registry.h"

namespace lockstep::graph {
namespace {

void expect_molecule(const std::string& smiles, const Json& expected) {
  const Molecule molecule = read_molecules({smiles}, Chirality::kAtomOrder, 1)[0];
  ASSERT_EQ(molecule.problem.empty(), !expected.is_null()) << molecule.problem;
  if (expected.is_null()) return;
  for (const auto& [found, name] :
       {std::pair(molecule.atoms, "atom_features"), {molecule.bonds, "bond_features"}, {molecule.ends, "bonds"}})
    EXPECT_TRUE(at::tensor(found).to(at::kDouble).equal(tensor_of(expected.at(name)).flatten())) << name;
  EXPECT_EQ(Json(molecule.scaffold), expected.at("scaffold"));
  const Graph graph{static_cast<int32_t>(expected.at("atom_features").size()), molecule.ends};
  EXPECT_EQ(Json(chordless_cycles(graph, {})), expected.at("cycles"));
}

TEST_F(GraphReference, FeaturesScaffoldsAndCycles) {
  const Json cases = read("molecules.json");
  ASSERT_FALSE(cases.at("molecules").empty());
  for (const Json& molecule : cases.at("molecules")) {
    SCOPED_TRACE(molecule.at("name"));
    expect_molecule(molecule.at("smiles"), molecule);
  }
  for (const Json& smiles : cases.at("invalid")) expect_molecule(smiles, {});
  const std::string release = "rdkit_" + rdkit_version().substr(0, 4) + "_" + rdkit_version().substr(5, 2);
  for (const Json& molecule : cases.at("version_dependent")) {
    if (molecule.contains(release)) expect_molecule(molecule.at("smiles"), molecule.at(release));
  }
}

/// From blocks such as "ai:I b:A j:B" to the letters of the source's and the target's reduction.
std::pair<std::string, std::string> reductions_named(const std::string& blocks) {
  std::map<char, std::string> letters;
  char kept = '0';
  for (const std::string& block : split_words(blocks, " ")) {
    const std::string indices = block.substr(0, block.find(':'));
    const bool copies = indices.front() < 'i' && indices.back() >= 'i',
               whole = block.ends_with('A') || block.ends_with('B');
    for (const char index : indices) {
      const bool tied =
          (index == 'b' || index == 'j') && indices.find(static_cast<char>(index - 1)) != std::string::npos;
      letters[index] = copies ? kept : "IA"[whole ? 1 : 0];
      if (tied) letters[index] = "=";
    }
    if (copies) ++kept;
  }
  return {letters['a'] + letters['b'], letters['i'] + letters['j']};
}

TEST_F(GraphReference, EveryLinmapAndTransfer) {
  const Json cases = read("ptensor_maps.json");
  ASSERT_EQ(cases.at("linmaps").size() + cases.at("transfers").size(), 34 + 119);
  for (const bool linmaps : {true, false}) {
    for (const Json& map : cases.at(linmaps ? "linmaps" : "transfers")) {
      const TransferShape shape{"map", {"in", map.at("order_in")}, {"out", map.at("order_out")}, linmaps};
      GraphMaps maps{{{kGraph, 1}}};
      shape.add_maps(maps, {cases.at("source_domain").get<Domain>()},
                     {cases.at(linmaps ? "source_domain" : "target_domain").get<Domain>()});
      MapStore store;
      store.add(maps);
      store.finish(at::kCPU);
      const TensorMap layout = store.layout(std::array<int64_t, 1>{0});
      const Batch batch{store, layout};
      const auto [in, out] = reductions_named(map.at("map"));
      const Tensor x = tensor_of(cases.at(fmt::format("x{}", shape.source.order))).view({-1, 1});
      const Tensor y = shape.broadcast(batch, out, shape.reduce(batch, in, x)).slice(0, 0, maps.rows.at("out"));
      EXPECT_TRUE(y.flatten().equal(tensor_of(map.at("out")).flatten())) << map.at("map");
    }
  }
}

std::string table_of(const Json& molecules, const std::string& names, const Tensor& y) {
  std::string table = "smiles,a,b,c\n";
  for (int64_t row = 0; const std::string& name : split_words(names, ",")) {
    std::vector<std::string> cells{
        std::ranges::find_if(molecules, [&](const Json& m) { return m.at("name") == name; })->at("smiles")};
    for (const Tensor& value : y[row++].unbind()) cells.push_back(fmt::to_string(value.item<double>()));
    table += csv_row(cells);
  }
  return table;
}

TEST_F(GraphReference, ModelOutputsAndGradients) {
  const std::map<std::string, std::string> models{
      {"gine", "gine, layers: 3"},
      {"gine_virtual_node", "gine, layers: 3, virtual_node: true"},
      {"ptensors_sum", "ptensors, layers: 2"},
      {"ptensors_mean_cycle_to_cycle", "ptensors, layers: 2, pooling: mean, cycle_to_cycle: true"}};
  const Scratch scratch;
  for (const auto& [name, options] : models) {
    SCOPED_TRACE(name);
    const auto [expected, metadata] = read_safetensors(folder / (name + ".safetensors"));
    write_file(scratch / "set.csv",
               table_of(read("molecules.json").at("molecules"), metadata.at("molecules"), expected.at("y")));
    RunConfig config(
        Scope(config_from({"task=graph", "data.path=" + (scratch / "set.csv").string(), "data.split=none",
                           "train.precision=fp64", fmt::format("model={{name: {}, width: 8, dropout: 0}}", options)})),
        all_tasks());
    const Device device("cpu", 0);
    const Job job(config, device, {});
    TensorMap state;
    for (const auto& [key, tensor] : expected) {
      if (key.starts_with("state.")) state[key.substr(6)] = tensor;
    }
    copy_tensors(state, job.model.weights(), name);
    const TensorMap batch = job.model.conform(job.dataset->prepare(job.dataset->load({job.catalog->splits().all()})));
    for (const bool training : {false, true}) {
      job.task.model.module->train(training);
      EXPECT_LT(relative_error(job.task.model.forward(batch).at("output"),
                               expected.at(training ? "logits_train" : "logits_eval")),
                1e-9);
    }
    const Tensor loss = job.loss(batch, job.task.objective->count(batch)).terms;
    EXPECT_LT(relative_error(loss, expected.at("loss")), 1e-9);
    loss.backward();
    for (const auto& [key, parameter] : job.model.trained()) {
      // The reference is stored as float32, and is only rounding noise for a bias before a norm.
      EXPECT_TRUE(parameter.grad().allclose(expected.at("grad." + key).to(at::kDouble), 1e-6, 1e-12)) << key;
    }
  }
}

Tensor summed_loss(const std::string& name, const Tensor& outputs, const Tensor& labels) {
  const OwnLoss none{Scope({})};
  if (name == "bce") return SeveralLabelsHead({name, none}, {}).summed_loss(outputs, labels);
  return RegressionHead({name, none}, {}, TargetScaling(Scope({}))).summed_loss(outputs, labels);
}

using ScoreTargets = Json (*)(const std::vector<std::string>& names, const Tensor& truth, const Tensor& predicted);

Json score_labels(const std::vector<std::string>& names, const Tensor& truth, const Tensor& logits) {
  return by_name(names, [&](int64_t k) {
    return score_label(LabelCounter(truth.select(1, k), logits.select(1, k)).tally(each_once(truth.size(0))));
  });
}

void expect_metrics(const Json& test, ScoreTargets score, const std::map<std::string, std::string>& metrics,
                    const std::map<std::string, std::string>& losses) {
  SCOPED_TRACE(test.at("name"));
  const Tensor y = tensor_of(test.at("y_true")), predictions = tensor_of(test.at("y_pred"));
  std::vector<std::string> names{"a", "b", "c", "d", "e"};
  names.resize(y.size(1));
  const Json scores = mean_over_targets(score(names, y, predictions), {});
  for (const auto& [ours, theirs] : metrics)
    EXPECT_THAT(scores.at(ours).get<double>(),
                ::testing::NanSensitiveDoubleNear(tensor_of(test.at(theirs)).item<double>(), 1e-12))
        << ours;
  for (const auto& [ours, theirs] : losses)
    EXPECT_LT(relative_error(summed_loss(ours, predictions, y) / y.isfinite().sum(), tensor_of(test.at(theirs))),
              1e-12);
}

TEST_F(GraphReference, MetricsAndLosses) {
  const Json cases = read("metrics.json");
  for (const Json& test : cases.at("classification"))
    expect_metrics(test, score_labels, {{"roc_auc", "rocauc"}, {"average_precision", "ap"}, {"accuracy", "acc"}},
                   {{"bce", "bce"}});
  for (const Json& test : cases.at("regression"))
    expect_metrics(test, score_amounts, {{"rmse", "rmse"}, {"mae", "mae"}}, {{"l1", "l1_loss"}, {"mse", "mse_loss"}});
}

}  // namespace
}  // namespace lockstep::graph
