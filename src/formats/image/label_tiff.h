// Writes the label map of a slide, which may be far too large to hold in memory.
#pragma once

#include <memory>

#include "core/files.h"
#include "core/tensor_map.h"

struct tiff;  // NOLINT(readability-identifier-naming): libtiff's name.

namespace lockstep {

/// Writes a compressed TIFF of labels a tile at a time, in any order.
class LabelTiff {
 public:
  struct Format {
    int bits = 32;                  ///< 8, 16 or 32.
    std::vector<uint32_t> palette;  ///< With 8 bits: the colour of each label as 0xRRGGBB, or none for a grey image.
  };

  /// `tile` is a multiple of 16.
  LabelTiff(fs::path path, int64_t height, int64_t width, int64_t tile, const Format& format);

  /// Writes int32 `labels` [rows, columns], whose corner must lie on the grid of tiles, as must their other ends unless
  /// they reach the image's. What lies past the image is left out.
  void write(int64_t top, int64_t left, const Tensor& labels) const;

  void finish() const;

 private:
  void set_palette(const std::vector<uint32_t>& palette) const;
  void check(bool succeeded) const;

  fs::path path_;
  int64_t height_, width_, tile_;
  at::ScalarType type_;
  std::unique_ptr<tiff, void (*)(tiff*)> tiff_;
};

}  // namespace lockstep
