#include <cstdio>  // jpeglib.h needs FILE first.
//
#include <jerror.h>
#include <jpeglib.h>
#include <libexif/exif-data.h>

#include <array>
#include <memory>

#include "core/error.h"
#include "formats/image/decoders.h"

namespace lockstep {
namespace {

[[noreturn]] void throw_jpeg_error(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  throw InputError("damaged JPEG: {}", message.data());
}

/// libjpeg only warns of lost pixel data, and paints it grey.
void on_jpeg_message(j_common_ptr jpeg, int level) {
  const int code = jpeg->err->msg_code;
  const bool pixels_lost =
      code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC;
  if (level < 0 && pixels_lost) throw_jpeg_error(jpeg);
}

int exif_orientation(const jpeg_decompress_struct& jpeg) {
  for (const auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
        exif_data_new_from_data(marker->data, marker->data_length), exif_data_unref);
    const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
    if (entry != nullptr && entry->size >= 2) return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  }
  return 1;
}

}  // namespace

StoredImage decode_jpeg(std::string_view bytes) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = throw_jpeg_error;
  errors.emit_message = on_jpeg_message;
  jpeg_create_decompress(&jpeg);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> cleanup(&jpeg, jpeg_destroy_decompress);
  jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&jpeg, TRUE);

  Tensor pixels = allocate_pixels(jpeg.image_height, jpeg.image_width, jpeg.num_components);
  jpeg_start_decompress(&jpeg);
  while (jpeg.output_scanline < jpeg.output_height) {
    uint8_t* row = pixels.data_ptr<uint8_t>() + jpeg.output_scanline * pixels.stride(0);
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  if (jpeg.out_color_space == JCS_CMYK) {  // Stored inverted, as Photoshop does: 255 is no ink.
    const Tensor light = pixels.to(at::kFloat);
    pixels = (light.narrow(2, 0, 3) * light.narrow(2, 3, 1) / 255).round_().to(at::kByte);
  }
  return {pixels, exif_orientation(jpeg)};
}

}  // namespace lockstep
