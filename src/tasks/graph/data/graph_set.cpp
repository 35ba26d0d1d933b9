#include "tasks/graph/data/graph_set.h"

#include "core/console.h"
#include "core/hash.h"
#include "core/text.h"
#include "core/threads.h"
#include "data/target_checks.h"
#include "formats/smiles.h"
#include "heads/one_class.h"
#include "tasks/graph/data/graph_identity.h"
#include "tasks/graph/data/targets.h"

namespace lockstep::graph {
namespace {

Reading reading_for(const DataOptions& options, const DataRequest& request) {
  using enum Reading::Purpose;
  if (!request.own) return {options, request.labelled ? kEvaluate : kPredict, "given", &request};
  return {options, kTrain, request.config.split ? *request.config.split : "given", &request};
}

template <class T>
uint64_t hash_values(std::span<const T> values, uint64_t seed) {
  return hash_bytes({reinterpret_cast<const char*>(values.data()), values.size_bytes()}, seed);
}

}  // namespace

GraphSet::GraphSet(DataOptions& options, const DataRequest& request, MapMaker make_maps)
    : Dataset({.test_fraction = 0.1}),
      options_(options),
      request_(request),
      reading_(reading_for(options, request_)),
      device_(request.device),
      make_maps_(std::move(make_maps)),
      nodes_(options.nodes, &Graph::nodes, kNode),
      edges_(options.edges, &Graph::edges, kEdge) {}

Listing GraphSet::list(const fs::path& root) {
  Source source = read_source(root, reading_);
  options_.targets.settle(source.targets);
  stratify(source);

  Listing listing{std::vector<Sample>(source.records.size()), {}, source.group_column};
  std::ranges::transform(source.records, listing.samples.begin(), &Record::sample);

  if (all_.records.empty()) {
    all_ = std::move(source);
  } else if (source.nodes == all_.nodes && source.edges == all_.edges && source.molecules == all_.molecules) {
    std::ranges::move(source.records, std::back_inserter(all_.records));
  } else {
    throw InputError("the nodes or edges in {} have other features than those read before it", root.string());
  }
  return listing;
}

/// Turns the records that are SMILES into graphs.
void GraphSet::featurise(const SampleIds& ids, int64_t threads, std::vector<Inspection>& inspections) {
  std::vector<std::string> smiles;
  std::vector<size_t> places;
  for (size_t place = 0; place < ids.size(); ++place) {
    const auto& text = all_.records[ids[place]].smiles;
    if (!text) continue;
    smiles.push_back(*text);
    places.push_back(place);
  }

  if (!smiles.empty() && options_.nodes.sizes && !std::ranges::equal(*options_.nodes.sizes, kAtomFeatureSizes)) {
    throw InputError("the model was trained on graphs with features of their own, so it cannot take SMILES");
  }
  const std::string& trained_with = options_.rdkit.settle(smiles.empty() ? "none" : rdkit_version());
  if (!smiles.empty() && trained_with != "none" && trained_with != rdkit_version()) {
    warn("the model was trained with RDKit {} and this is {}, which reads a few molecules otherwise", trained_with,
         rdkit_version());
  }

  const bool by_order = options_.chirality.settle(smiles.empty() ? "atom_order" : "configuration") == "atom_order";
  if (smiles.empty() && !by_order) check_chirality(ids);

  std::vector<Molecule> molecules =
      read_molecules(smiles, by_order ? Chirality::kAtomOrder : Chirality::kConfiguration, threads);
  for (size_t i = 0; i < molecules.size(); ++i) {
    auto& [atoms, bonds, ends, scaffold, identity, problem] = molecules[i];
    Record& record = all_.records[ids[places[i]]];
    const auto size = static_cast<int32_t>(atoms.size() / kAtomFeatureSizes.size());
    record.graph = {size, std::move(ends), {std::move(atoms)}, {std::move(bonds)}};
    if (record.problem.empty()) record.problem = problem;
    inspections[places[i]].scaffold = scaffold;
    inspections[places[i]].identity = identity;
  }
}

/// Refuses molecules that come with OGB's features and have a chiral atom, when the model needs chirality as R or S.
void GraphSet::check_chirality(const SampleIds& ids) {
  constexpr size_t kChiralityColumn = 1;
  if (!all_.molecules) return;

  for (const int64_t id : ids) {
    const std::vector<int32_t>& atoms = all_.records[id].graph.nodes.labels;
    for (size_t i = kChiralityColumn; i < atoms.size(); i += kAtomFeatureSizes.size()) {
      if (atoms[i] == 0) continue;
      options_.chirality.refuse(
          "the model knows chiral atoms as R or S, which OGB's folders do not say; give it SMILES");
    }
  }
}

/// Checks a record, fills in its target `values` and its `inspection`, and makes its maps. A graph with a problem
/// becomes an empty one.
GraphMaps GraphSet::examine(Record& record, std::span<double> values, Inspection& inspection) const {
  try {
    if (!record.problem.empty()) throw InputError("{}", record.problem);
    if (record.graph.size == 0) throw InputError("it has no nodes");
    nodes_.check(record.graph);
    edges_.check(record.graph);

    if (reading_.labelled()) {
      if (!record.bound.empty() && type_of(options_) == TargetType::kRegression && !request_.legacy) {
        throw InputError("{}, so its value is a bound and not a measurement", record.bound);
      }
      std::ranges::copy(target_values(record.labels, options_, request_.legacy ? nullptr : &inspection.problem),
                        values.begin());
    }

    if (!record.smiles) inspection.identity = graph_identity(record.graph);
    inspection.hash = hash_values<double>(values, hash_graph(record.graph));
    GraphMaps maps = make_maps_(record.graph);
    inspection.usable_in_part = true;
    return maps;
  } catch (const InputError& error) {
    record.problem = error.what();
    inspection.problem = record.problem;
    record.graph = {};
    return make_maps_(record.graph);
  }
}

std::vector<Inspection> GraphSet::inspect(const SampleIds& ids, int64_t threads) {
  std::vector<Inspection> inspections(ids.size());
  featurise(ids, threads, inspections);
  if (reading_.labelled()) settle_targets(options_, all_, request_.legacy);
  nodes_.settle(all_.nodes, all_.records, all_.molecules ? kAtomFeatureSizes : std::span<const int64_t>());
  edges_.settle(all_.edges, all_.records, all_.molecules ? kBondFeatureSizes : std::span<const int64_t>());

  id_at_ = ids;
  place_of_.resize(all_.records.size());
  const size_t targets = options_.targets->size();
  values_ = at::full({std::ssize(ids), std::ssize(*options_.targets)}, NAN, at::kDouble);
  const std::span values(values_.data_ptr<double>(), values_.numel());

  // The graphs are examined in chunks. Each is freed once it is in the tables, so that the data is never held twice.
  constexpr size_t kGraphsAtOnce = 1024;
  for (size_t first = 0; first < ids.size(); first += kGraphsAtOnce) {
    std::vector<GraphMaps> made(std::min(kGraphsAtOnce, ids.size() - first));
    parallel_each(std::ssize(made), threads, [&](int64_t i) {
      made[i] =
          examine(all_.records[ids[first + i]], values.subspan((first + i) * targets, targets), inspections[first + i]);
    });

    for (size_t i = 0; i < made.size(); ++i) {
      Graph& graph = all_.records[ids[first + i]].graph;
      place_of_[ids[first + i]] = static_cast<int64_t>(first + i);
      maps_.add(made[i]);
      nodes_.add(graph);
      edges_.add(graph);
      graph = {};
    }
  }

  if (!reading_.labelled()) report_unpredictable(inspections);
  return inspections;
}

/// Predictions have a row for every input. So unless all inputs have a problem, the problems become one warning and are
/// cleared from `inspections`.
void GraphSet::report_unpredictable(std::vector<Inspection>& inspections) const {
  const auto is_sound = [](const Inspection& inspection) { return inspection.problem.empty(); };
  if (std::ranges::none_of(inspections, is_sound) || std::ranges::all_of(inspections, is_sound)) return;

  std::string report;
  for (size_t place = 0; place < inspections.size(); ++place) {
    if (is_sound(inspections[place])) continue;
    report += fmt::format("\n  {}: {}", record(static_cast<int64_t>(place)).sample.name, inspections[place].problem);
    inspections[place].problem.clear();
  }
  warn("these rows get no prediction:{}", report);
}

/// Marks the graphs that have a feature value which is not in the training split. The embedding of such a value is
/// still random, and so is its effect on a prediction.
void GraphSet::note_novelties(const SampleIds& train) {
  if (!train.empty()) {
    const SampleIds places = places_of(train);
    nodes_.note_seen(places);
    edges_.note_seen(places);
  }

  int64_t count = 0;
  for (int64_t place = 0; place < std::ssize(id_at_); ++place) {
    const auto of_node = nodes_.find_unseen(place);
    const auto found = of_node ? of_node : edges_.find_unseen(place);
    if (!found) continue;

    const auto [column, value] = *found;
    const auto describe = of_node ? describe_atom_feature : describe_bond_feature;
    all_.records[id_at_[place]].novelty =
        "training never saw " +
        (all_.molecules ? describe(column, value) : fmt::format("the {} label {}", of_node ? kNode : kEdge, value));
    ++count;
  }

  if (count > 0 && !reading_.labelled()) {
    warn("{} something that training never saw, so the prediction is a guess; see the column 'problem'",
         counted(count, "row has", "rows have"));
  }
}

void GraphSet::settle(const Splits& splits, const SampleIds&) {
  note_novelties(splits[Split::kTrain]);

  const bool is_regression = type_of(options_) == TargetType::kRegression;
  if (!splits[Split::kTrain].empty()) {
    const Tensor values = values_of(splits[Split::kTrain]);
    options_.scaling.settle(is_regression ? values : values.narrow(1, 0, /*length=*/0));  // Classes are not scaled.
    require_learnable_targets(values, *options_.targets, request_.legacy);
    has_gaps_ = values.isnan().any().item<bool>();
    imbalanced_ = type_of(options_) == TargetType::kMulticlass &&
                  is_imbalanced(splits, [&](const SampleIds& ids) { return class_counts(ids); });
  }

  scaled_values_ = (is_regression ? options_.scaling.standardise(values_) : values_).to(device_);
  nodes_.finish(device_);
  edges_.finish(device_);
  maps_.finish(device_);
}

std::vector<std::string> GraphSet::unscorable(const SampleIds& ids) const {
  const Tensor values = values_of(ids);
  const bool binary = type_of(options_) == TargetType::kBinary;
  const Tensor scorable = binary ? (values == 0).any(0) & (values == 1).any(0) : values.isfinite().any(0);

  std::vector<std::string> names;
  if (values.size(1) <= 1) return names;  // A single target is left to `check_scorable`.
  for (int64_t target = 0; target < values.size(1); ++target) {
    if (!scorable[target].item<bool>()) names.push_back(options_.targets->at(target));
  }
  return names;
}

void GraphSet::check_scorable(const std::string& metric, Split split, const SampleIds& ids) const {
  const Tensor values = values_of(ids);
  require_scorable_targets(values, metric, split);
  if (metric != "roc_auc" && metric != "average_precision") return;

  const bool any_has_both = ((values == 0).any(0) & (values == 1).any(0)).any().item<bool>();
  if (!any_has_both) {
    throw InputError(
        "in the {} split of {}, no target has both positives and negatives, so {} is undefined; set "
        "data.split=stratified, or a larger data.{}_fraction, or eval.metric=loss",
        name_of(split), counted(std::ssize(ids), "sample"), metric, name_of(split));
  }
}

Json GraphSet::describe() const {
  Json facts = {{"targets", *options_.targets}, {"target_type", *options_.target_type}};
  if (!options_.classes->empty()) facts["classes"] = *options_.classes;
  return facts;
}

Json GraphSet::totals(const SampleIds& ids) const {
  int64_t nodes = 0;
  int64_t edges = 0;
  for (const int64_t place : places_of(ids)) {
    nodes += maps_.rows_of(place, kNode);
    edges += maps_.rows_of(place, kEdge);
  }
  return {{"nodes", nodes}, {"edges", edges}, {"labels", values_of(ids).isfinite().sum().item<int64_t>()}};
}

std::string GraphSet::summary() const {
  const auto& classes = *options_.classes;
  std::string text = fmt::format("{} ({})", counted(std::ssize(*options_.targets), *options_.target_type + " target"),
                                 list_some(*options_.targets, 12));
  if (classes.empty()) return text;

  text += " with the classes " + list_some(classes, 5);
  if (type_of(options_) == TargetType::kBinary) text += ", the second being positive";
  return text;
}

std::vector<int64_t> GraphSet::class_counts(const SampleIds& ids) const {
  const Tensor values = values_of(ids);
  const Tensor counts =
      values.masked_select(values.isfinite()).to(at::kLong).bincount({}, std::ssize(*options_.classes));
  return {counts.const_data_ptr<int64_t>(), counts.const_data_ptr<int64_t>() + counts.numel()};
}

SampleIds GraphSet::places_of(const SampleIds& ids) const {
  SampleIds places(ids.size());
  std::ranges::transform(ids, places.begin(), [&](int64_t id) { return place_of_[id]; });
  return places;
}

TensorMap GraphSet::load(const Pick& pick) const { return maps_.layout(places_of(pick.ids)); }

TensorMap GraphSet::prepare(const TensorMap& loaded) const {
  TensorMap batch = loaded;
  batch["nodes"] = nodes_.gather(maps_.rows(loaded, kNode).origin);
  batch["edges"] = edges_.gather(maps_.rows(loaded, kEdge).origin);
  if (!reading_.labelled()) return batch;
  batch["labels"] = scaled_values_.index_select(0, maps_.rows(loaded, kGraph).origin);
  return batch;
}

}  // namespace lockstep::graph
