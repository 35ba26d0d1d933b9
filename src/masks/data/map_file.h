// Reads files whose pixels are labels, and so must be kept exact.
#pragma once

#include "formats/file_tree.h"
#include "masks/label_map.h"

namespace lockstep::masks {

/// Reads a PNG, a TIFF or a .npy as doubles [H, W, channels]. A palette image gives its indices.
Tensor read_map_file(const File& file, bool legacy);

/// Converts [H, W] to a map, and throws unless they are whole numbers from 0 to `most`. `what` names them in the
/// message.
LabelMap whole_numbers(const Tensor& given, const char* what, int64_t most);

/// Whether the first three channels of [H, W, channels] are equal. A single channel is grey too.
bool is_grey(const Tensor& values);

/// The first three channels of [H, W, channels] as one number a pixel, 0xRRGGBB.
Tensor packed_colours(const Tensor& values);

}  // namespace lockstep::masks
