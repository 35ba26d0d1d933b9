// Cuts a dataset into training, validation and test splits. Copies of a sample, the members of a group and samples that
// overlap always stay in the same split.
#pragma once

#include "data/data_config.h"
#include "data/known_samples.h"

namespace lockstep {

/// Notes split options that contradict each other.
void check_split_options(const DataConfig& config);

/// Chooses `data.split` and `data.test_fraction` for the splits that the data has.
void settle_split_options(DataConfig& config, const std::vector<Sample>& samples, const Splits& given,
                          double default_test_fraction);

/// Makes the splits that a config asks for. The ids of each are in ascending order.
class Cutter {
 public:
  /// `given` are the splits that the data has. Its validation samples join the training ones if they are to be cut
  /// anew. With `legacy` it cuts as storage format 1 did, with no regard for copies.
  Cutter(const DataConfig& config, const std::vector<Sample>& samples, Splits given, bool legacy = false);

  [[nodiscard]] Splits& splits() { return splits_; }

  /// Whether there is anything to cut. If not, the given splits are used as they are.
  [[nodiscard]] bool cuts() const { return val_share_ > 0 || test_share_ > 0 || config_.test_on_fold; }

  /// "given", "none", "scaffold", "stratified" or "random".
  [[nodiscard]] std::string kind() const;

  // Call exactly one of the next three functions.

  /// Makes a new split from `data.split_seed`.
  void cut();

  /// Puts each sample where a stored run had it. Samples that the run does not know are trained on if `keep_unknown`,
  /// and otherwise left out.
  void cut_as_stored(const KnownSamples& known, bool keep_unknown);

  /// For a run that starts from the weights of a stored run: only the samples that the stored run does not know are
  /// dealt anew.
  void cut_around(const KnownSamples& known);

 private:
  [[nodiscard]] std::vector<SampleIds> shuffled_sets(const SampleIds& pool) const;
  [[nodiscard]] std::vector<SampleIds> deal(const std::vector<SampleIds>& sets, const std::vector<double>& shares,
                                            std::vector<SampleIds> parts = {}) const;
  SampleIds take_share(double share, const char* key);
  SampleIds take_fold(int64_t folds);
  [[nodiscard]] std::optional<Split> stored_place(const KnownSamples& known, int64_t id) const;
  [[nodiscard]] std::optional<Split> inherited_place(const KnownSamples& known, const SampleIds& set) const;

  const DataConfig& config_;
  const std::vector<Sample>& samples_;
  Splits splits_;
  bool legacy_;
  bool by_scaffold_ = false;
  double val_share_ = 0, test_share_ = 0;  // Shares of the samples to cut from; 0 for a split that is not cut.
};

/// Returns the first `limit` of `ids`. If they are sorted by stratum, it takes from each stratum in turn, so that all
/// are present.
SampleIds first_samples(const std::vector<Sample>& samples, SampleIds ids, int64_t limit);

}  // namespace lockstep
