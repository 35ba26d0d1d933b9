// Decodes PNG through libpng.
#include <png.h>

#include <vector>

#include "formats/byte_reader.h"
#include "formats/image/decoders.h"

namespace lockstep {
namespace {

/// Owns libpng's state, turns its errors into exceptions, and ignores its warnings.
struct PngDecoder {
  PngDecoder() = default;
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp, const char* cause) { throw InputError("damaged PNG: {}", cause); },
      [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
};

}  // namespace

StoredImage decode_png(std::string_view bytes, bool indices) {
  const PngDecoder decoder;
  png_struct* png = decoder.png;
  png_info* info = decoder.info;

  ByteReader reader(bytes);
  png_set_read_fn(png, &reader, [](png_structp self, png_bytep out, size_t count) {
    std::ranges::copy(static_cast<ByteReader*>(png_get_io_ptr(self))->take(count), out);
  });
  png_read_info(png, info);

  // Either way there are then at least 8 bits per value.
  if (indices) {
    png_set_packing(png);
  } else {
    png_set_expand(png);
  }
  png_set_swap(png);  // PNG stores 16-bit values big-endian.
  png_set_interlace_handling(png);
  png_read_update_info(png, info);

  const Tensor pixels =
      allocate_pixels(png_get_image_height(png, info), png_get_image_width(png, info), png_get_channels(png, info),
                      png_get_bit_depth(png, info) == 16 ? at::kUInt16 : at::kByte);
  std::vector<png_bytep> rows(pixels.size(0));
  for (size_t y = 0; y < rows.size(); ++y)
    rows[y] = static_cast<png_bytep>(pixels.data_ptr()) + y * png_get_rowbytes(png, info);
  png_read_image(png, rows.data());
  return {.pixels = pixels};
}

}  // namespace lockstep
