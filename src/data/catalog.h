// The catalog reads every sample of a job in full, and puts it in a split. Building one is what refuses bad data before
// step 1, and what keeps every task from being scored on what it was trained on.
#pragma once

#include <string>
#include <vector>

#include "data/data_config.h"
#include "data/leaks.h"
#include "data/sample_stream.h"

namespace lockstep {

/// legacy_split.cpp has the part for runs that began in storage format 1.
class Catalog {
 public:
  /// The data of a run, split as `config` says and as far as `earlier`, which may be null, leaves a choice.
  Catalog(Dataset& dataset, DataConfig& config, const EarlierSplit* earlier, int64_t threads);

  /// The samples under `roots`, as a test split. If they are to be `scored`, those that the model has learnt are left
  /// out.
  Catalog(Dataset& dataset, const DataConfig& config, const std::vector<fs::path>& roots, const EarlierSplit* scored,
          int64_t threads);

  [[nodiscard]] const Splits& splits() const { return splits_; }

  /// The order in which the training samples are taken.
  [[nodiscard]] SampleStream stream(int64_t batch_size, int64_t seed) const;

  /// The sample's root and name.
  [[nodiscard]] std::string location(int64_t id) const;

  /// Its name, with the root if there are several.
  [[nodiscard]] std::string name(int64_t id) const { return roots_.size() > 1 ? location(id) : samples_[id].name; }

  [[nodiscard]] std::vector<std::string> names(const SampleIds& ids, bool with_roots = false) const;

  /// Parts `ids` into the sets that are independent of each other. The members of a group, the copies of a sample and
  /// the tiles of an image are in one set.
  [[nodiscard]] std::vector<SampleIds> independent_sets(const SampleIds& ids) const;

  [[nodiscard]] const Sample& sample(int64_t id) const { return samples_[id]; }

  /// The hash of a sample's inputs and targets.
  [[nodiscard]] uint64_t hash(int64_t id) const { return hashes_[id]; }

  /// Every sample that was read and can be used, with those that were then left out of the splits to prevent leaks.
  [[nodiscard]] const SampleIds& usable() const { return usable_; }

  /// The locations of the samples that were left out as unreadable.
  [[nodiscard]] const std::vector<std::string>& skipped() const { return skipped_; }

  /// The size and a hash of the contents of each split.
  [[nodiscard]] Json fingerprint() const { return fingerprint_of(splits_); }

  /// What a model that is trained on these splits will know.
  [[nodiscard]] const KnownSamples& known() const { return known_; }

  /// How many of a split's samples have their identity in `split` of a stored run.
  [[nodiscard]] int64_t count_known(Split ours, const KnownSamples& known, Split split) const;

  /// The "kind" of split, the number of "groups" and what they are "grouped_by", what was "left_out" to keep it clean,
  /// and under "val_samples" a hash that two runs share if they validate on the same inputs.
  [[nodiscard]] const Json& report() const { return report_; }

  /// The contents of splits.csv; empty if the splits are the data's own.
  [[nodiscard]] std::string splits_table() const;

 private:
  SampleIds add_root(Dataset& dataset, const fs::path& root);
  void list_given_splits(Dataset& dataset, const DataConfig& config);
  void name_splits_after_roots();
  void inspect(Dataset& dataset, const DataConfig& config, int64_t threads);
  void report_unreadable(const DataConfig& config, const std::vector<Unread>& unread, bool all);
  void split(const DataConfig& config, const EarlierSplit* earlier);
  void split_as_legacy(const DataConfig& config, const EarlierSplit& earlier);
  [[nodiscard]] std::optional<Splits> find_legacy_split(const DataConfig& config, const EarlierSplit& earlier) const;
  [[nodiscard]] std::optional<Splits> splits_in_table(const EarlierSplit& earlier) const;
  void describe(const std::string& kind);
  void settle_unscored(const Dataset& dataset, DataConfig& config) const;
  [[nodiscard]] Json fingerprint_of(const Splits& splits) const;
  void weigh(const Dataset& dataset, DataConfig& config);

  std::vector<fs::path> roots_;
  std::vector<Sample> samples_;
  std::vector<size_t> root_of_;
  std::vector<uint64_t> hashes_;
  std::vector<std::string> skipped_;
  SampleIds usable_;
  Splits splits_;
  std::vector<WeightedSet> weighted_;  // Empty if the samples are shuffled.
  bool splits_are_ours_ = false;
  bool legacy_ = false;
  std::vector<Unread> unread_;  // What the readers could not make samples of.
  std::string grouped_by_;
  LeakGuard guard_;
  KnownSamples known_;
  Json report_;
};

}  // namespace lockstep
