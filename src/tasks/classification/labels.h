// The labels of a set of images. Each image has one class (class_labels.cpp) or several labels (multi_labels.cpp).
#pragma once

#include "core/error.h"
#include "tasks/classification/layouts/layouts.h"

namespace lockstep::classification {

class Labels {
 public:
  explicit Labels(ImagesConfig& config) : config(config) {}
  Labels(const Labels&) = delete;
  Labels& operator=(const Labels&) = delete;
  virtual ~Labels() = default;

  virtual void add(Entry& entry) = 0;

  /// A sample's labels as text, for its hash.
  [[nodiscard]] virtual std::string text(int64_t id) const = 0;

  /// A sample's labels for people to read.
  [[nodiscard]] virtual std::string in_words(int64_t id) const = 0;

  /// The classes that these samples have between them.
  [[nodiscard]] virtual std::vector<std::string> find_classes(const SampleIds& offered) const = 0;

  /// Numbers the labels of these samples by the config's classes.
  virtual void index(const SampleIds& ids) = 0;

  /// How many samples have each class.
  [[nodiscard]] virtual std::vector<int64_t> counts(const SampleIds& ids) const = 0;

  /// The weight of each class under `loss.balanced`.
  [[nodiscard]] virtual std::vector<double> balancing_weights(const SampleIds& train) const = 0;

  // These four are as in `Dataset`.
  [[nodiscard]] virtual std::vector<std::string> unscorable(const SampleIds& /*ids*/) const { return {}; }
  [[nodiscard]] virtual Json totals(const SampleIds& ids) const { return {{"class_counts", counts(ids)}}; }
  [[nodiscard]] virtual std::map<int64_t, double> class_amounts(int64_t /*id*/) const { return {}; }
  virtual void check_scorable(const std::string& /*metric*/, Split /*split*/, const SampleIds& /*ids*/) const {}

  [[nodiscard]] virtual Tensor load(const Pick& pick) const = 0;

 protected:
  ImagesConfig& config;
};

/// They load as class numbers [N].
std::unique_ptr<Labels> make_class_labels(ImagesConfig& config);

/// They load as floats [N, labels]: 1, 0, or NaN where the label is not known.
std::unique_ptr<Labels> make_multi_labels(ImagesConfig& config);

}  // namespace lockstep::classification
