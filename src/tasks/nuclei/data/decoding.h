// Decodes images of nuclei and their instance and class maps, from image files and from arrays.
#pragma once

#include "formats/arrays.h"
#include "formats/file_tree.h"
#include "formats/image/image.h"
#include "tasks/nuclei/label_map.h"

namespace lockstep::nuclei {

/// PanNuke's masks have one channel of ids for each of five classes, and then one for the background.
inline constexpr int64_t kPanNukeChannels = 6;

bool is_npy(const File& file);

/// Converts grey, RGB or RGBA values of any type to bytes [H, W, 3]. They run from 0 to 255, or up to the white level
/// if one is set.
Tensor as_rgb_bytes(const Tensor& values, const ImageReading& reading);

/// Reads an image file, or a .npy file of one image, as bytes [H, W, 3].
Tensor read_image(const File& file, const ImageReading& reading, Depth* depth = nullptr);

/// Converts [H, W, 2] of ids and classes, or PanNuke's [H, W, 6] of ids by class.
Labelling labelling_of(const Tensor& labels);

/// Reads an instance map and a class map. If `classes` has no name, `ids` may hold the classes as a second channel, and
/// otherwise there are none.
Labelling read_label_maps(const File& ids, const File& classes);

}  // namespace lockstep::nuclei
