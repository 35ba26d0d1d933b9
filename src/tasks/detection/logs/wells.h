// Finds and decodes borehole image logs. A well has its log in NAME.npy or an image, a row in wells.csv, and its picks
// in NAME.csv or picks.csv.
#pragma once

#include "tasks/detection/logs/tables.h"

namespace lockstep::detection {

struct Well : WellRow {
  File log;
  std::vector<PlanePick> picks;  ///< In order of depth.
};

/// Whether the data at `root` is logs and not boxes.
bool holds_logs(const fs::path& root);

/// Reads the wells at `root`, which is a folder, an archive, a wells.csv, or one log with its tables beside it.
/// The logs that no wells.csv lists are added to `unlisted`.
std::vector<Well> find_wells(const fs::path& root, bool with_picks, std::vector<Unread>& unlisted);

/// Reads a log as floats of shape [rows, columns]. Infinities and `gap_values` become NaN, which marks a gap.
Tensor decode_log(const File& file, const std::vector<double>& gap_values, bool legacy);

/// Resizes `log`, scales it to a mean of 0 and a standard deviation of 1, and returns it in float16. Gaps take no part,
/// and stay NaN.
Tensor standardise_log(const Tensor& log, int64_t rows, int64_t columns);

}  // namespace lockstep::detection
