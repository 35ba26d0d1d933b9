// Regression targets that stand in the columns of one or more tables.
#pragma once

#include <set>

#include "core/config/section.h"
#include "data/dataset.h"
#include "formats/table.h"

namespace lockstep {

class NumberTargets {
 public:
  /// `names` is the option `data.targets`.
  explicit NumberTargets(Auto<std::vector<std::string>>& names) : names_(names) {}

  /// Adds a sample for each row of `table`. If the names are still open, they become those of its columns of numbers,
  /// apart from the `taken` ones and those that are named like identifiers. A cell that is neither a number nor blank
  /// is added to `unread`, and counts as missing.
  void add(const Table& table, const std::set<size_t>& taken, std::vector<Unread>& unread);

  /// Whether `table` has any value of any target. The names must be settled.
  [[nodiscard]] bool has_values_in(const Table& table) const;

  /// Doubles [samples, targets], with NaN for a missing value.
  [[nodiscard]] Tensor of(const SampleIds& ids) const;

  /// The same for int64 numbers on any device.
  [[nodiscard]] Tensor of(const Tensor& ids) const;

  /// One sample's values, for its hash.
  [[nodiscard]] std::string as_text(int64_t id) const;

 private:
  [[nodiscard]] std::span<const double> row(int64_t id) const {
    return std::span(values_).subspan(id * names_->size(), names_->size());
  }

  Auto<std::vector<std::string>>& names_;
  std::vector<double> values_;
};

}  // namespace lockstep
