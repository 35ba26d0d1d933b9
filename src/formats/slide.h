// Images that are too large to hold: whole slides, through OpenSlide.
#pragma once

#include <memory>
#include <optional>

#include "core/files.h"
#include "core/tensor_map.h"

struct _openslide;  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming): OpenSlide's name.

namespace lockstep {

/// Positions are full-resolution pixels from the corner of the scanned area, as QuPath counts them.
class Slide {
 public:
  /// Whether OpenSlide knows the file's format, and would read all that it holds.
  static bool recognises(const fs::path& path);

  explicit Slide(const fs::path& path);

  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] int64_t height() const { return height_; }

  /// Empty if the file does not say.
  [[nodiscard]] std::optional<double> microns_per_pixel() const;

  /// Reads bytes [height, width, 3], downsampled by the factor `shrink`, from the coarsest level that is fine enough.
  /// What was not scanned is white. Threads may call this at once.
  [[nodiscard]] Tensor read(double left, double top, double shrink, int64_t height, int64_t width) const;

 private:
  [[nodiscard]] std::string text(const char* name) const;
  [[nodiscard]] std::optional<double> property(const char* name) const;
  void check() const;

  fs::path path_;
  std::shared_ptr<_openslide> slide_;
  int64_t width_ = 0, height_ = 0;
};

}  // namespace lockstep
