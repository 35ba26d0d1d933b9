#include "formats/image/label_tiff.h"

#include <tiffio.h>

#include "core/error.h"

namespace lockstep {
namespace {

/// A plain TIFF cannot pass 4 GiB, so labels that could fill one go into a BigTIFF.
const char* writing_mode(int64_t pixels) { return pixels >= 1 << 30 ? "w8" : "w"; }

at::ScalarType label_type(int bits) {
  if (bits == 8) return at::kByte;
  return bits == 16 ? at::kUInt16 : at::kInt;
}

}  // namespace

LabelTiff::LabelTiff(fs::path path, int64_t height, int64_t width, int64_t tile, const Format& format)
    : path_(std::move(path)),
      height_(height),
      width_(width),
      tile_(tile),
      type_(label_type(format.bits)),
      tiff_(TIFFOpen(path_.c_str(), writing_mode(height * width)), TIFFClose) {
  check(tiff_ != nullptr);

  const int photometric = format.palette.empty() ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_PALETTE;
  const std::map<uint32_t, int64_t> fields{
      {TIFFTAG_IMAGELENGTH, height},        {TIFFTAG_IMAGEWIDTH, width},
      {TIFFTAG_TILELENGTH, tile},           {TIFFTAG_TILEWIDTH, tile},
      {TIFFTAG_BITSPERSAMPLE, format.bits}, {TIFFTAG_SAMPLESPERPIXEL, 1},
      {TIFFTAG_PHOTOMETRIC, photometric},   {TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE}};
  for (const auto& [tag, value] : fields) check(TIFFSetField(tiff_.get(), tag, static_cast<uint32_t>(value)) != 0);
  if (!format.palette.empty()) set_palette(format.palette);
}

void LabelTiff::set_palette(const std::vector<uint32_t>& palette) const {
  // TIFF has a table each for red, green and blue, in 16 bits.
  std::array<std::array<uint16_t, 256>, 3> tables{};
  for (size_t label = 0; label < palette.size(); ++label) {
    for (size_t c = 0; c < tables.size(); ++c) tables.at(c).at(label) = (palette[label] >> (16 - 8 * c) & 255) * 257;
  }
  check(TIFFSetField(tiff_.get(), TIFFTAG_COLORMAP, tables[0].data(), tables[1].data(), tables[2].data()) != 0);
}

void LabelTiff::write(int64_t top, int64_t left, const Tensor& labels) const {
  for (int64_t y = 0; y < std::min(labels.size(0), height_ - top); y += tile_) {
    for (int64_t x = 0; x < std::min(labels.size(1), width_ - left); x += tile_) {
      const Tensor given = labels.slice(0, y, y + tile_).slice(1, x, x + tile_);
      const Tensor padded = at::constant_pad_nd(given, {0, tile_ - given.size(1), 0, tile_ - given.size(0)});
      const Tensor part = padded.to(type_).contiguous();
      check(TIFFWriteTile(tiff_.get(), part.data_ptr(), left + x, top + y, /*z=*/0, /*s=*/0) > 0);
    }
  }
}

void LabelTiff::finish() const { check(TIFFFlush(tiff_.get()) != 0); }

void LabelTiff::check(bool succeeded) const {
  if (!succeeded) throw Error("cannot write {}: {}", path_.string(), std::generic_category().message(errno));
}

}  // namespace lockstep
