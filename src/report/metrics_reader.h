// Reads a run's metrics.jsonl into one series per metric, for reports and sweeps.
#pragma once

#include <map>
#include <vector>

#include "core/files.h"
#include "core/json.h"
#include "core/run_files.h"

namespace lockstep {

struct Measurement {
  int64_t step;
  double epoch;
  double value;
};

using Series = std::vector<Measurement>;

/// Follows a run's metrics.jsonl as it grows.
class MetricsReader {
 public:
  /// Identifies one series.
  struct Name {
    std::string split;    ///< Such as "train" or "val".
    std::string weights;  ///< Either "raw", or "ema" for their moving average.
    std::string figure;   ///< The metric, such as "loss".

    auto operator<=>(const Name&) const = default;
  };

  explicit MetricsReader(const fs::path& run_folder) : path_(run_folder / kMetricsLog) {}

  /// Returns the records that are new. If the log has been cut back, it is read again from the start.
  std::vector<Json> catch_up();

  /// Returns the values of one metric over time. The series is empty if no record has it.
  [[nodiscard]] const Series& series(const std::string& split, const std::string& weights,
                                     const std::string& figure) const;

  /// Lists the metrics that the records of a split have, in the order in which they first appeared.
  [[nodiscard]] std::vector<std::string> figures_of(const std::string& split) const;

 private:
  void add_to_series(const Json& record);

  fs::path path_;
  int64_t length_ = 0;  // How many bytes of the file have been read.
  std::map<Name, Series> series_;
  std::vector<Name> order_;  // The names of the series, in the order in which they first appeared.
};

}  // namespace lockstep
