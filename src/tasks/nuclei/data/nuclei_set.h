// The dataset of labelled nuclei.
#pragma once

#include "masks/data/tile_set.h"
#include "tasks/nuclei/config.h"

namespace lockstep::nuclei {

/// Batches are "images" [N, C, S, S] in 0..1; "ids", "classes" and "three_class" [N, S, S];
/// "vectors" [N, 2, S, S]; and in evaluation "tissue" [N].
class NucleiSet : public masks::TileSet {
 public:
  NucleiSet(Config& config, const DataRequest& request)
      : TileSet({.sampling = "balanced"}, config.data, config.augmentation, request), data_(config.data) {}

  Listing list(const fs::path& root) override;
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) override;
  void settle(const Splits& splits, const SampleIds& offered) override;
  [[nodiscard]] Json totals(const SampleIds& ids) const override;
  [[nodiscard]] std::string summary() const override;
  [[nodiscard]] std::map<int64_t, double> class_amounts(int64_t id) const override {
    return contents_[id].pixels_by_class;
  }
  [[nodiscard]] std::vector<std::string> unscorable(const SampleIds& ids) const override;
  void check_scorable(const std::string& metric, Split split, const SampleIds& ids) const override;
  [[nodiscard]] TensorMap load(const Pick& pick) const override;
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override;

 protected:
  // The two maps are the ids and the classes.
  [[nodiscard]] Tensor read_labels(size_t source) const override;
  Tensor survey_labels(size_t source) override;
  uint64_t survey_tile(int64_t id, const Tensor& labels, uint64_t seed) override;
  void finish_tile(int64_t id, Pixels& pixels) const override;
  [[nodiscard]] Json default_augmentation() const override;
  [[nodiscard]] double usual_resolution() const override;

 private:
  /// What a whole labelled image shows.
  struct Whole {
    bool classified = false;     ///< Whether it came with classes. If not, each nucleus has the class 1.
    int64_t ids = 0, parts = 0;  ///< The values in its map of instances, and their connected parts.
    int64_t unclassified = 0;    ///< Nuclei that have the class 0.
  };

  /// What one tile holds.
  struct Contents {
    std::map<int64_t, double> pixels_by_class;  ///< Empty until the tile is surveyed.
    std::map<int64_t, int64_t> nuclei_by_class;
    int64_t nuclei = 0;
  };

  /// The maps of a source, with the options applied. Returns too whether it came with classes.
  [[nodiscard]] std::pair<Labelling, bool> read_maps(size_t source) const;

  void settle_drawn_classes();
  void refuse_doubtful_maps() const;
  void settle_classes(const SampleIds& offered);

  NucleiDataConfig& data_;
  std::vector<Whole> wholes_;       // By source.
  std::vector<Contents> contents_;  // By tile.
  std::map<std::string, int64_t> tissues_;
  bool is_pannuke_ = false;
  int64_t most_ids_ = 0;
};

}  // namespace lockstep::nuclei
