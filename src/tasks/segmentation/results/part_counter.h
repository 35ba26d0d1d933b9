// Counts the connected parts of each class in a mask that comes a region at a time, and sums their areas.
#pragma once

#include "masks/label_map.h"
#include "task/class_totals.h"

namespace lockstep::segmentation {

class PartCounter {
 public:
  /// For a mask of this `width`. The value 1 of its maps is the first of `totals`, which it adds to.
  PartCounter(int64_t width, double pixel_area, ClassTotals& totals)
      : pixel_area_(pixel_area), totals_(totals), above_(width), below_(width) {}

  /// Adds the map that lies at `place`, and returns its `connected_parts`. A part that goes on in an earlier map is not
  /// counted again. The maps come row by row.
  std::vector<masks::Region> add(const masks::Window& place, const masks::LabelMap& map);

 private:
  struct Part {
    int64_t parent;  ///< Parts that touch form a tree, whose root is its own parent.
    int32_t value;
  };

  int64_t root_of(int64_t part);

  /// Joins a part to those of its class at `at` in `edge`, and at either side of that.
  void join(int64_t part, const std::vector<int64_t>& edge, int64_t at);

  double pixel_area_;
  ClassTotals& totals_;
  std::vector<Part> parts_{{}};  // The number 0 stands for no part.

  // The parts along the bottom of the last row of maps and of this one, and along the right of the last map.
  std::vector<int64_t> above_, below_, left_;
};

}  // namespace lockstep::segmentation
