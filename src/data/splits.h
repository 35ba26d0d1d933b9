// Cutting a set into training, validation and test samples. No cut ever parts copies, groups or overlapping samples.
#pragma once

#include "data/data_config.h"
#include "data/known_samples.h"

namespace lockstep {

/// Notes split options that contradict each other.
void check_split_options(const DataConfig& config);

/// Chooses `data.split` and `data.test_fraction` for the splits that the data has.
void settle_split_options(DataConfig& config, const std::vector<Sample>& samples, const Splits& given,
                          double usual_test_fraction);

/// Makes the splits that a config asks for. The ids of each are in ascending order.
class Cutter {
 public:
  /// Takes the splits that the data has. Its validation samples join the training ones if they are to be cut anew.
  /// With `legacy` it cuts as storage format 1 did, with no regard for copies.
  Cutter(const DataConfig& config, const std::vector<Sample>& samples, Splits given, bool legacy = false);

  [[nodiscard]] Splits& splits() { return splits_; }
  [[nodiscard]] bool cuts() const { return val_share_ > 0 || test_share_ > 0; }

  /// "given", "none", "scaffold", "stratified" or "random".
  [[nodiscard]] std::string kind() const;

  // One of these three makes the cut.

  void cut();

  /// Puts each sample where a stored run had it. Those that it does not know are trained on, or else left out.
  void cut_as_stored(const KnownSamples& known, bool keep_unknown);

  /// For a run that starts from the weights of another: only the samples that this one does not know are dealt anew.
  void cut_around(const KnownSamples& known);

 private:
  [[nodiscard]] std::vector<SampleIds> shuffled_sets(const SampleIds& pool) const;
  [[nodiscard]] std::vector<SampleIds> deal(const std::vector<SampleIds>& sets, const std::vector<double>& shares,
                                            std::vector<SampleIds> parts = {}) const;
  SampleIds take_share(double share, const char* key);
  void take_fold(int64_t folds);
  [[nodiscard]] std::optional<Split> stored_place(const KnownSamples& known, int64_t id) const;

  const DataConfig& config_;
  const std::vector<Sample>& samples_;
  Splits splits_;
  bool legacy_, by_scaffold_ = false;
  double val_share_ = 0, test_share_ = 0;  // Of the samples to cut from; 0 for a split that is not cut.
};

/// The first `limit` of `ids`. If they are sorted by stratum, the first of each in turn, so that all are present.
SampleIds first_samples(const std::vector<Sample>& samples, SampleIds ids, int64_t limit);

}  // namespace lockstep
