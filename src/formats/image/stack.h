// A file may hold many planes: channels, the slices of a z-stack and the frames of a time series. This file describes
// them, and makes the one image that a model sees.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/tensor_map.h"

namespace lockstep {

inline constexpr int64_t kMostChannels = 512;

/// Which planes make up the image. data/images/planes_config.h has the options that fill this in.
struct PlaneChoice {
  std::string axes;                   ///< Such as "ZCYX", for files that do not name their axes. It may be empty.
  std::vector<std::string> channels;  ///< Names, or numbers from 1. Empty for all.
  std::string slices, frames;         ///< max, min, mean, middle, channels, or a number from 1. Empty if none is set.

  [[nodiscard]] bool is_empty() const { return axes.empty() && channels.empty() && slices.empty() && frames.empty(); }
};

/// The planes of a file, which are decoded only when they are needed.
struct Stack {
  static constexpr char kUnnamed = '?';

  struct Axis {
    char name;  ///< C, Z, T or `kUnnamed`.
    int64_t size;
  };

  std::vector<Axis> axes;  ///< Apart from those of a plane. The last one changes fastest.

  /// Decodes the plane with this number, as [height, width, channels].
  std::function<Tensor(int64_t number)> plane;

  std::vector<std::string> channel_names;  ///< Empty if the file has none.
};

/// The axes with these `sizes`. `names` has one letter for each, or is empty. A letter other than C, S, Z and T names
/// nothing.
std::vector<Stack::Axis> stack_axes(const std::string& names, at::IntArrayRef sizes);

/// Whether one axis of three is so much shorter than the others that it must hold channels.
bool looks_like_channels(at::IntArrayRef shape, size_t axis);

/// The planes of an array whose axes have these names, such as "ZYXC".
Stack stack_of_array(const Tensor& array, const std::string& axes);

/// The names of an array's axes: those of `choice`, or else what its shape suggests.
std::string guess_axes(at::IntArrayRef shape, const PlaneChoice& choice);

/// Projects or slices a stack, and picks its channels. Returns [height, width, channels], and leaves the names of those
/// channels in the stack. Refuses slices and frames of which `choice` says nothing.
Tensor flatten_stack(Stack& stack, const PlaneChoice& choice);

/// The same values in a type that all of ATen's operators take. Bytes stay bytes.
Tensor in_common_type(const Tensor& values);

}  // namespace lockstep
