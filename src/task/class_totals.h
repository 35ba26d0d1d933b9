// The table with a row for each image, and the count and the area of each class in it. Detection, nuclei and
// segmentation write the same columns, so one script or spreadsheet serves all three.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lockstep {

/// What was found in one image. Areas are in the image's own pixels.
struct ClassTotals {
  explicit ClassTotals(size_t classes) : counts(classes), areas(classes) {}

  /// Adds one object. `label` counts from 0.
  void add(size_t label, double area) {
    ++counts.at(label);
    areas.at(label) += area;
  }

  std::vector<int64_t> counts;
  std::vector<double> areas;
  double image_area = 0;
  double microns_per_pixel = 0;  ///< 0 if it is not known.
};

/// The header: `sample`; `objects`, such as "nuclei", for the count of all classes together; `n_CLASS`, `area_px_CLASS`
/// and `area_um2_CLASS` for each class; and `image_area_px` and `image_area_um2`.
std::vector<std::string> class_totals_header(const std::string& objects, const std::vector<std::string>& classes);

/// One row under that header. The cells in square microns are empty if the size of a pixel is not known.
std::vector<std::string> class_totals_cells(const std::string& sample, const ClassTotals& totals);

}  // namespace lockstep
