// Writes the label map of a slide, which may be far too large to hold in memory.
#pragma once

#include <memory>

#include "core/files.h"
#include "core/tensor_map.h"

struct tiff;  // NOLINT(readability-identifier-naming): libtiff's name.

namespace lockstep {

/// Writes a compressed TIFF of 32-bit labels a tile at a time, in any order.
class LabelTiff {
 public:
  /// `tile` is a multiple of 16.
  LabelTiff(fs::path path, int64_t height, int64_t width, int64_t tile);

  /// Writes int32 `labels` [rows, columns], whose corner and size must fit the grid of tiles. What lies past the image
  /// is left out.
  void write(int64_t top, int64_t left, const Tensor& labels) const;

  void finish() const;

 private:
  void check(bool succeeded) const;

  fs::path path_;
  int64_t height_, width_, tile_;
  std::unique_ptr<tiff, void (*)(tiff*)> tiff_;
};

}  // namespace lockstep
