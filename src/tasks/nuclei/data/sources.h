// Labelled images on disk: pairs of arrays, or folders of images with maps of their nuclei.
#pragma once

#include "data/dataset.h"
#include "formats/arrays.h"
#include "formats/image/image.h"
#include "tasks/nuclei/label_map.h"

namespace lockstep::nuclei {

/// Bytes [H, W, 3] from grey, RGB or RGBA values in 0..255, of any type; or up to the white level, if one is set.
Tensor as_rgb_bytes(const Tensor& values, const ImageReading& reading);

/// The same from an image file, or a .npy of one image.
Tensor read_image(const File& file, const ImageReading& reading, Depth* depth = nullptr);

/// From [H, W, 2] of ids and classes, or from PanNuke's [H, W, 6] of ids by class.
Labelling labelling_of(const Tensor& labels);

struct Source {
  std::string name;
  std::optional<Split> split;
  std::string tissue;
  int64_t height = 0, width = 0;
  std::string problem;

  /// Both throw an InputError that gives the cause.
  std::function<Tensor()> image;
  std::function<Labelling()> labels;  ///< Its classes are empty if there is no map of them.
  File file;                          ///< Unless it is a row of an array.
  Depth depth;
  std::optional<double> microns_per_pixel;  ///< If its tags say.
};

struct Sources {
  std::vector<Source> all;
  std::vector<Unread> unread;
  bool is_pannuke = false;
};

/// `fold` chooses among the published splits of PanNuke and Lizard-Mitosis.
Sources find_sources(const fs::path& root, std::optional<int64_t> fold, const ImageReading& reading);

}  // namespace lockstep::nuclei
