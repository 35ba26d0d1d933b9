#include "formats/image/label_tiff.h"

#include <tiffio.h>

#include "core/error.h"

namespace lockstep {
namespace {

/// A plain TIFF cannot pass 4 GiB, so labels that could fill one go into a BigTIFF.
const char* writing_mode(int64_t pixels) { return pixels >= 1 << 30 ? "w8" : "w"; }

}  // namespace

LabelTiff::LabelTiff(fs::path path, int64_t height, int64_t width, int64_t tile)
    : path_(std::move(path)),
      height_(height),
      width_(width),
      tile_(tile),
      tiff_(TIFFOpen(path_.c_str(), writing_mode(height * width)), TIFFClose) {
  check(tiff_ != nullptr);

  const std::map<uint32_t, int64_t> fields{{TIFFTAG_IMAGELENGTH, height},
                                           {TIFFTAG_IMAGEWIDTH, width},
                                           {TIFFTAG_TILELENGTH, tile},
                                           {TIFFTAG_TILEWIDTH, tile},
                                           {TIFFTAG_BITSPERSAMPLE, 32},
                                           {TIFFTAG_SAMPLESPERPIXEL, 1},
                                           {TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK},
                                           {TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE}};
  for (const auto& [tag, value] : fields) check(TIFFSetField(tiff_.get(), tag, static_cast<uint32_t>(value)) != 0);
}

void LabelTiff::write(int64_t top, int64_t left, const Tensor& labels) const {
  for (int64_t y = 0; y < std::min(labels.size(0), height_ - top); y += tile_) {
    for (int64_t x = 0; x < std::min(labels.size(1), width_ - left); x += tile_) {
      const Tensor part = labels.narrow(0, y, tile_).narrow(1, x, tile_).contiguous();
      check(TIFFWriteTile(tiff_.get(), part.data_ptr(), left + x, top + y, /*z=*/0, /*s=*/0) > 0);
    }
  }
}

void LabelTiff::finish() const { check(TIFFFlush(tiff_.get()) != 0); }

void LabelTiff::check(bool succeeded) const {
  if (!succeeded) throw Error("cannot write {}: {}", path_.string(), std::generic_category().message(errno));
}

}  // namespace lockstep
