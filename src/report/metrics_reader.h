#pragma once

#include <map>
#include <vector>

#include "core/files.h"
#include "core/json.h"

namespace lockstep {

struct Measurement {
  int64_t step;
  double epoch, value;
};

using Series = std::vector<Measurement>;

/// Follows a run's metrics.jsonl as it grows.
class MetricsReader {
 public:
  struct Name {
    std::string split, weights, figure;

    auto operator<=>(const Name&) const = default;
  };

  explicit MetricsReader(const fs::path& run_folder) : path_(run_folder / "metrics.jsonl") {}

  /// Returns the records that are new. If the log has been cut back, it is read again from the start.
  std::vector<Json> catch_up();

  /// Empty if there is none.
  [[nodiscard]] const Series& series(const std::string& split, const std::string& weights,
                                     const std::string& figure) const;

  /// The figures that the records of a split have, in their order.
  [[nodiscard]] std::vector<std::string> figures_of(const std::string& split) const;

 private:
  fs::path path_;
  int64_t length_ = 0;
  std::map<Name, Series> series_;
  std::vector<Name> order_;
};

}  // namespace lockstep
