// The dataset of labelled nuclei. It cuts images and their maps into square tiles.
#pragma once

#include "data/augment/warper.h"
#include "tasks/nuclei/config.h"
#include "tasks/nuclei/data/sources.h"

namespace lockstep::nuclei {

/// Batches are "images" [N, 3, S, S] in 0..1; "ids", "classes" and "three_class" [N, S, S];
/// "vectors" [N, 2, S, S]; and in evaluation "tissue" [N].
class TileSet : public Dataset {
 public:
  TileSet(Config& config, const DataRequest& request)
      : Dataset({.sampling = "balanced"}), config_(config), request_(request) {}

  Listing list(const fs::path& root) override;
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) override;
  [[nodiscard]] std::map<int64_t, double> class_amounts(int64_t id) const override {
    return tiles_[id].pixels_by_class;
  }
  [[nodiscard]] std::vector<std::string> unscorable(const SampleIds& ids) const override;
  void check_scorable(const std::string& metric, Split split, const SampleIds& ids) const override;
  void settle(const Splits& splits, const SampleIds& offered) override;
  [[nodiscard]] Json describe() const override { return {{"classes", *config_.data.classes}}; }
  [[nodiscard]] Json totals(const SampleIds& ids) const override;
  [[nodiscard]] std::string summary() const override;
  void place(const SampleIds& ids, int64_t threads) override;
  [[nodiscard]] TensorMap load(const Pick& pick) const override;
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override;

 private:
  /// What a whole labelled image shows.
  struct Whole {
    uint64_t identity = 0;
    int64_t ids = 0, parts = 0;  ///< The values in its map of instances, and their connected parts.
    int64_t unclassified = 0;    ///< Nuclei that have the class 0.
  };

  struct Pixels {
    Tensor image;   ///< Bytes [S, S, 3].
    Tensor labels;  ///< int16 [2, S, S] of ids, numbered from 1, and classes.
    bool classified = false;
  };

  struct Tile {
    size_t source;
    int64_t top, left;
    std::map<int64_t, double> pixels_by_class;
    std::map<int64_t, int64_t> nuclei_by_class;
    int64_t nuclei = 0;
    bool classified = false;
    Pixels held;  ///< Undefined unless the set is in memory.
  };

  /// Decodes each source of these tiles once, and calls `use` with each tile's place in `ids` and its pixels, or why
  /// there are none. It fills in `wholes`, by source, if that is given.
  void each_tile(const SampleIds& ids, int64_t threads,
                 const std::function<void(size_t, const Pixels&, const std::string&)>& use,
                 std::vector<Whole>* wholes = nullptr) const;
  void refuse_doubtful_maps(const std::vector<Whole>& wholes) const;
  void settle_resolution(const SampleIds& ids);
  void settle_classes(const SampleIds& offered);

  Config& config_;
  DataRequest request_;
  std::vector<Source> sources_;
  std::vector<Tile> tiles_;
  std::map<std::string, int64_t> tissues_;
  bool is_pannuke_ = false;
  int64_t most_ids_ = 0;
  std::unique_ptr<const Warper> warper_;  // Null without a training split.
};

}  // namespace lockstep::nuclei
