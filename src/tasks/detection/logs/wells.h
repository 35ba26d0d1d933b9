// Borehole image logs on disk: NAME.npy or an image, a row of wells.csv, and picks in NAME.csv or picks.csv.
#pragma once

#include "tasks/detection/logs/tables.h"

namespace lockstep::detection {

struct Well : WellRow {
  File log;
  std::vector<PlanePick> picks;  ///< By depth.
};

/// Whether the data at `root` is logs and not boxes.
bool holds_logs(const fs::path& root);

/// The wells at `root`: a folder, an archive, a wells.csv, or one log with its tables beside it.
/// The logs that no wells.csv lists are added to `unlisted`.
std::vector<Well> find_wells(const fs::path& root, bool with_picks, std::vector<Unread>& unlisted);

/// Floats [rows, columns], with NaN in the gaps.
Tensor decode_log(const File& file, const std::vector<double>& gap_values, bool legacy);

/// `log` at another size, scaled to a mean of 0 and a deviation of 1. Gaps take no part, and stay NaN. In 16 bits.
Tensor standardise_log(const Tensor& log, int64_t rows, int64_t columns);

}  // namespace lockstep::detection
