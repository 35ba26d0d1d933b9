// Reads and writes the tables that come with borehole logs: wells.csv, and tables of picks. A pick is a plane, such as
// a fracture, that was marked in a log. Lengths are in metres, and angles in degrees.
#pragma once

#include "data/dataset.h"
#include "formats/file_tree.h"

namespace lockstep::detection {

/// A plane that cuts the hole. Its trace is depth + radius * tan(dip) * cos(direction - azimuth).
struct PlanePick {
  std::string well;
  double depth = 0, dip = 0, azimuth = 0;
  std::string name;  ///< The name of its class.
  double score = 1;
  double spread = 0;  ///< The standard deviation of the score over an ensemble.
  int32_t row = 0;    ///< For the bootstrap: which of the scored patches it lies in.
};

/// Reads a table of picks. If it has no column of wells, all picks are of `well`.
std::vector<PlanePick> read_picks(const File& file, const std::string& well);

enum class ScoreColumns : uint8_t { kNone, kScore, kScoreAndSpread };

/// Returns the text of a CSV file of these picks.
std::string picks_table(const std::vector<PlanePick>& picks, ScoreColumns scores);

/// One row of wells.csv.
struct WellRow {
  std::string name;
  double top;   ///< The depth of the log's first row.
  double step;  ///< The distance between its rows.
  double diameter;
  std::optional<Split> split;
};

std::vector<WellRow> read_well_rows(const File& file);

}  // namespace lockstep::detection
