// The tables that come with borehole logs: wells.csv, and picks. Lengths are metres, and angles degrees.
#pragma once

#include "data/dataset.h"
#include "formats/file_tree.h"

namespace lockstep::detection {

/// A plane that cuts the hole. Its trace is depth + radius * tan(dip) * cos(direction - azimuth).
struct PlanePick {
  std::string well;
  double depth = 0, dip = 0, azimuth = 0;
  std::string name;  ///< Of its class.
  double score = 1, spread = 0;
};

/// Rows that name no well get `well`.
std::vector<PlanePick> read_picks(const File& file, const std::string& well);

/// With `scores` 1 the table has the score, and with 2 its spread too.
std::string picks_table(const std::vector<PlanePick>& picks, int scores);

struct WellRow {
  std::string name;
  double top, step, diameter;
  std::optional<Split> split;
};

std::vector<WellRow> read_well_rows(const File& file);

}  // namespace lockstep::detection
