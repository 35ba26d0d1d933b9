// Nuclei as two label maps: one of their ids and one of their classes.
#pragma once

#include "masks/label_map.h"

namespace lockstep::nuclei {

using masks::Bounds;
using masks::LabelMap;
using masks::Region;
using masks::Window;

/// The id of the nucleus at each pixel, and the pixel's class. Both are 0 on background.
struct Labelling {
  LabelMap ids, classes;
};

}  // namespace lockstep::nuclei
