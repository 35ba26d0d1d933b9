// The dataset of the graph task. All graphs stay on the device, and a batch is only a list of their rows.
#pragma once

#include "data/dataset.h"
#include "tasks/graph/data/feature_table.h"
#include "tasks/graph/data/map_store.h"

namespace lockstep::graph {

/// A batch is a `MapStore::layout`, with "nodes" and "edges" from their `FeatureTable`s. Unless the set is unlabelled
/// it has "labels" [graphs, targets], which are standardised for regression and NaN where they are missing.
class GraphSet : public Dataset {
 public:
  /// Gives the maps that the model needs of a graph, or throws why it cannot.
  using MapMaker = std::function<GraphMaps(const Graph&)>;

  GraphSet(DataOptions& options, const DataRequest& request, MapMaker make_maps);

  Listing list(const fs::path& root) override;
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) override;
  [[nodiscard]] std::vector<std::string> unscorable(const SampleIds& ids) const override;
  void check_scorable(const std::string& metric, Split split, const SampleIds& ids) const override;
  void settle(const Splits& splits, const SampleIds& offered) override;
  [[nodiscard]] Json describe() const override;
  [[nodiscard]] Json totals(const SampleIds& ids) const override;
  [[nodiscard]] std::string summary() const override;
  [[nodiscard]] BatchShapes batch_shapes() const override {
    return {.vary = true, .size_of = [this](int64_t id) { return maps_.rows_of(place_of_[id]); }};
  }
  [[nodiscard]] TensorMap load(const Pick& pick) const override;
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override;

  [[nodiscard]] const MapStore& maps() const { return maps_; }

  /// By place in the set, as the origin of a batch's graph rows gives it.
  [[nodiscard]] const Record& record(int64_t place) const { return all_.records[id_at_[place]]; }
  [[nodiscard]] const Tensor& values() const { return values_; }  ///< [graphs, targets], as `target_values` gives them.

  [[nodiscard]] bool can_predict(int64_t id) const { return all_.records[id].problem.empty(); }

  /// Whether any training label is missing.
  [[nodiscard]] bool has_gaps() const { return has_gaps_; }

  /// For a multiclass target: whether the classes of the training or the validation split are far from equally common.
  [[nodiscard]] bool imbalanced() const { return imbalanced_; }

 private:
  void featurise(const SampleIds& ids, int64_t threads, std::vector<Inspection>& inspections);
  GraphMaps examine(Record& record, std::span<double> values, Inspection& inspection) const;
  void report_unpredictable(std::vector<Inspection>& inspections) const;
  void check_chirality(const SampleIds& ids);
  void note_novelties(const SampleIds& train);
  [[nodiscard]] std::vector<int64_t> class_counts(const SampleIds& ids) const;
  [[nodiscard]] SampleIds places_of(const SampleIds& ids) const;
  [[nodiscard]] Tensor values_of(const SampleIds& ids) const {
    return values_.index_select(0, at::tensor(places_of(ids), at::kLong));
  }

  DataOptions& options_;
  DataRequest request_;
  Reading reading_;
  at::Device device_;
  MapMaker make_maps_;
  Source all_;
  SampleIds id_at_, place_of_;
  FeatureTable nodes_, edges_;
  MapStore maps_;
  Tensor values_, scaled_values_;
  bool has_gaps_ = false;
  bool imbalanced_ = false;
};

}  // namespace lockstep::graph
