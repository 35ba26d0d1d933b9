// The search space that `sweep.space` describes: the keys that a sweep varies, and the values that each can take.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/config/value.h"

namespace lockstep::sweep {

/// Converts a config value. Text that looks like a number or a boolean becomes one. With `keep_spelling`, numbers whose
/// spelling would be lost, such as 007 and 1.10, stay text, since they may be names.
Json to_json(const Value& value, bool keep_spelling = true);

/// A point holds one number in [0, 1) for each key that is drawn, which is the quantile of that key's value.
using Point = std::vector<double>;

class Space {
 public:
  /// In a journal of format 1, a grid over `data.split_seed` makes settings and not replicates.
  Space(const Value& given, int64_t journal_format);

  /// Counts the combinations of all grids but those that make replicates.
  [[nodiscard]] int64_t combinations() const { return grid_size(/*of_replicates=*/false); }

  /// Counts the trials per setting, which are the combinations of the grids over `seed`, `data.fold` and
  /// `data.split_seed`.
  [[nodiscard]] int64_t replicates() const { return grid_size(/*of_replicates=*/true); }

  /// Returns one entry for each key that is drawn: the number of its choices, or 0 if it is a range of numbers.
  [[nodiscard]] std::vector<int64_t> shape() const;

  /// Draws the point of one setting. Each key's draw is seeded by its name, so adding a key does not change the others.
  [[nodiscard]] Point draw(int64_t seed, int64_t setting) const;

  /// Returns the value of each key in one trial. A key whose `when` condition does not hold is left out.
  [[nodiscard]] Json values(const Point& point, int64_t combination, int64_t replicate) const;

  [[nodiscard]] std::vector<std::string> keys() const;

  /// Returns the first few of the values that a key lists, or one from each end of its distribution.
  [[nodiscard]] std::vector<Json> some_values(const std::string& key) const;

  [[nodiscard]] bool is_logarithmic(const std::string& key) const;

  /// Whether this key's values make replicates, whose scores are averaged and not ranked against each other.
  [[nodiscard]] bool replicates_over(const std::string& key) const;

 private:
  /// One key of the space.
  struct Dimension {
    std::string key;
    std::string kind;                      ///< The name of a distribution, or "grid", or "follows".
    std::string unit;                      ///< Appended to each value, as "epochs" is in "5 epochs".
    Json arguments;                        ///< The bounds, the list of values, or the key that this one follows.
    Json when = Json::object();            ///< The values that earlier keys must have for this one to be set.
    double times = 1;                      ///< Multiplies the value of the key that this one follows.
    std::function<Json(double)> value_at;  ///< Maps a quantile to a value. It is empty for "grid" and "follows".
    bool is_replicate = false;

    [[nodiscard]] bool is_drawn() const { return value_at != nullptr; }
  };

  void add(const std::string& key, const Value& value);
  [[nodiscard]] static Dimension read_entries(const std::string& key, const Value& value);
  [[nodiscard]] Dimension read_dimension(const std::string& key, const Value& value) const;
  [[nodiscard]] const Dimension& dimension_of(const std::string& key) const;
  [[nodiscard]] int64_t grid_size(bool of_replicates) const;

  std::vector<Dimension> dimensions_;
};

}  // namespace lockstep::sweep
