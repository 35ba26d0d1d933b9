// Reads the instance map and the class map of an image, from image files, arrays or drawings.
#pragma once

#include "masks/data/sources.h"
#include "tasks/nuclei/labelling.h"

namespace lockstep::nuclei {

/// PanNuke's masks have one channel of ids for each of five classes, and then one for the background.
inline constexpr int64_t kPanNukeChannels = 6;

/// The name of the class where there is only one, and it has been given none.
inline constexpr const char* kOnlyClass = "nucleus";

/// Converts [H, W, 2] of ids and classes, or PanNuke's [H, W, 6] of ids by class.
Labelling labelling_of(const Tensor& labels);

/// The class map is empty if the source has no classes. A drawing names its classes, which must be among `classes`, and
/// its ids may be `kUnlabelled`.
Labelling read_labelling(const masks::Source& source, const std::vector<std::string>& classes, bool legacy);

}  // namespace lockstep::nuclei
