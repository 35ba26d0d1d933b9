// `sweep.space`: the keys that a sweep varies.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/config/value.h"

namespace lockstep::sweep {

/// Numbers and booleans become what they look like, and all else stays text. With `keep_spelling`, so do 007 and 1.10,
/// which may be names.
Json to_json(const Value& value, bool keep_spelling = true);

/// A point has a number in [0, 1) for each key that is drawn: the quantile of its value.
using Point = std::vector<double>;

class Space {
 public:
  /// A journal of format 1 numbered its trials as if `data.split_seed` made no replicates.
  Space(const Value& given, int64_t journal_format);

  /// The combinations of the grids, without and of those over `seed`, `data.fold` and `data.split_seed`.
  [[nodiscard]] int64_t combinations() const { return grid_size(false); }
  [[nodiscard]] int64_t replicates() const { return grid_size(true); }

  /// For each key that is drawn: the number of its choices, or 0 if it is a number.
  [[nodiscard]] std::vector<int64_t> shape() const;

  /// Each key's draw depends on its name, so adding a key leaves the others' as they were.
  [[nodiscard]] Point draw(int64_t seed, int64_t setting) const;

  /// By key; those whose condition is off are left out.
  [[nodiscard]] Json values(const Point& point, int64_t combination, int64_t replicate) const;

  [[nodiscard]] std::vector<std::string> keys() const;
  /// The first few of the values that a key lists, or one from each end of its distribution.
  [[nodiscard]] std::vector<Json> some_values(const std::string& key) const;

  [[nodiscard]] bool is_logarithmic(const std::string& key) const;
  [[nodiscard]] bool replicates_over(const std::string& key) const;

 private:
  struct Dimension {
    std::string key, kind, unit;
    Json arguments, when = Json::object();
    double times = 1;
    std::function<Json(double)> at;  ///< Empty unless it is drawn.

    bool is_replicate = false;
  };

  void add(const std::string& key, const Value& value);
  [[nodiscard]] Dimension read_dimension(const std::string& key, const Value& value) const;
  [[nodiscard]] int64_t grid_size(bool of_replicates) const;

  std::vector<Dimension> dimensions_;
};

}  // namespace lockstep::sweep
