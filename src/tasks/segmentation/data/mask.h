// Reads a mask as its file has it, before anything says which class each of its values is (legend.h).
#pragma once

#include "masks/data/sources.h"

namespace lockstep::segmentation {

using masks::LabelMap;

/// What a file says of a pixel. A pixel outside all shapes has none of the three.
struct Label {
  std::optional<int64_t> number;  ///< A grey value, or the index in a palette.
  std::optional<int64_t> colour;  ///< As 0xRRGGBB. A pixel of a palette image has both.
  std::string name;               ///< The class of a shape.

  [[nodiscard]] bool is_drawn() const { return !number && !colour; }

  /// Such as "#ff8000". An 8-bit number with no colour of its own is that grey.
  [[nodiscard]] std::string colour_text() const;

  /// Its name, or else its number, or else its colour.
  [[nodiscard]] std::string text() const;

  /// Whether this is its name, its number or its colour, as a config gives them.
  [[nodiscard]] bool is_called(const std::string& value) const;

  auto operator<=>(const Label&) const = default;
};

/// The class of a shape that has none, if no other in its file has one either.
inline constexpr const char* kForeground = "foreground";

struct Mask {
  LabelMap map;  ///< 0 where nothing is known, and otherwise a place in `labels`, counted from 1.
  std::vector<Label> labels;

  /// The map with `values[i]` for each pixel of `labels[i]`, and still 0 for the others.
  [[nodiscard]] LabelMap translated(const std::vector<int32_t>& values) const;
};

/// Reads an image file or a .npy. Negative numbers stand for pixels of which nothing is known.
Mask read_mask(const File& file);

Mask read_mask(const masks::Source& source);

}  // namespace lockstep::segmentation
