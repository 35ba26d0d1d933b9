#include "task/class_totals.h"

#include <fmt/format.h>

#include <numeric>

namespace lockstep {

std::vector<std::string> class_totals_header(const std::string& objects, const std::vector<std::string>& classes) {
  std::vector<std::string> header{"sample", objects};
  for (const char* prefix : {"n_", "area_px_", "area_um2_"}) {
    for (const std::string& name : classes) header.push_back(prefix + name);
  }
  header.insert(header.end(), {"image_area_px", "image_area_um2"});
  return header;
}

std::vector<std::string> class_totals_cells(const std::string& sample, const ClassTotals& totals) {
  const double microns = totals.microns_per_pixel;
  const auto in_pixels = [](double area) { return fmt::format("{:.12g}", area); };
  const auto in_microns = [&](double area) { return microns > 0 ? in_pixels(area * microns * microns) : ""; };

  std::vector cells{sample, std::to_string(std::reduce(totals.counts.begin(), totals.counts.end()))};
  for (const int64_t count : totals.counts) cells.push_back(std::to_string(count));
  for (const double area : totals.areas) cells.push_back(in_pixels(area));
  for (const double area : totals.areas) cells.push_back(in_microns(area));
  cells.insert(cells.end(), {in_pixels(totals.image_area), in_microns(totals.image_area)});
  return cells;
}

}  // namespace lockstep
