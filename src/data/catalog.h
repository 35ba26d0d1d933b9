#pragma once

#include <string>
#include <vector>

#include "data/data_config.h"
#include "data/sample_stream.h"

namespace lockstep {

/// Every sample of a job, read in full and put in a split. Building one is what refuses bad data before step 1.
class Catalog {
 public:
  /// The data of a run, split as `config` says.
  Catalog(Dataset& dataset, DataConfig& config, int64_t threads);

  /// All samples under `roots`, as a test split.
  Catalog(Dataset& dataset, const DataConfig& config, const std::vector<fs::path>& roots, int64_t threads);

  [[nodiscard]] const Splits& splits() const { return splits_; }

  /// The order in which the training samples are taken.
  [[nodiscard]] SampleStream stream(int64_t batch_size, int64_t seed) const;

  /// The sample's root and name.
  [[nodiscard]] std::string location(int64_t id) const;

  /// Its name, with the root if there are several.
  [[nodiscard]] std::string name(int64_t id) const { return roots_.size() > 1 ? location(id) : samples_[id].name; }

  [[nodiscard]] std::vector<std::string> names(const SampleIds& ids, bool with_roots = false) const;

  /// The locations of the samples that were left out as unreadable.
  [[nodiscard]] const std::vector<std::string>& skipped() const { return skipped_; }

  /// The size and a hash of the contents of each split.
  [[nodiscard]] Json fingerprint() const;

  /// The contents of splits.csv; empty if the splits are the data's own.
  [[nodiscard]] std::string splits_table() const;

 private:
  Splits add_root(Dataset& dataset, const fs::path& root);
  void inspect(Dataset& dataset, const DataConfig& config, int64_t threads);
  void warn_of_leaks() const;
  void weigh(const Dataset& dataset, DataConfig& config);

  std::vector<fs::path> roots_;
  std::vector<Sample> samples_;
  std::vector<size_t> root_of_;
  std::vector<uint64_t> hashes_;
  std::vector<std::string> skipped_;
  Splits splits_;
  std::vector<WeightedSet> weighted_;  // Empty if the samples are shuffled.
  bool splits_are_ours_ = false;
};

}  // namespace lockstep
