// An image or a slide at the model's resolution, which is read a window at a time.
#pragma once

#include "masks/data/image_file.h"
#include "masks/shapes/shape.h"

namespace lockstep::masks {

/// Threads may read it at once.
struct Canvas {
  int64_t height, width;
  int64_t input_height = height, input_width = width;  ///< In the input's own pixels.
  double shrink = 1;  ///< How many of the input's own pixels one pixel of the canvas spans.

  /// Reads every `coarser`-th pixel of a window, as `ImageReader::scale` gives them. Past its edges an image is
  /// mirrored, which suits a dark background as well as a bright one. A slide is white there, like its glass.
  std::function<Tensor(const Window& window, int64_t coarser)> read;

  /// Reads a window within the canvas, with the values and all the channels that the file has.
  std::function<Tensor(const Window& window)> read_raw;

  std::vector<std::string> channel_names;  ///< Of those values. A channel with no name has its number, from 1.
  bool is_slide = false;

  /// Where a map that starts at this row and column lies, in the input's own pixels.
  [[nodiscard]] Frame frame_at(int64_t top, int64_t left) const {
    return {.top = static_cast<double>(top) * shrink, .left = static_cast<double>(left) * shrink, .shrink = shrink};
  }

  /// How many of the input's own pixels so many of the canvas cover.
  [[nodiscard]] double area_of(int64_t pixels) const { return static_cast<double>(pixels) * shrink * shrink; }
};

/// `read` decodes the image with a reader.
Canvas canvas_of(const std::function<RawImage(const ImageReader&)>& read, double shrink, const ImageReader& reader);

Canvas canvas_of(const Slide& slide, double shrink, const ImageReader& reader);

}  // namespace lockstep::masks
