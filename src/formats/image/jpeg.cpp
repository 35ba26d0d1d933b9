// Decodes JPEG through libjpeg, whole or in part.
#include <cstdio>  // jpeglib.h needs FILE first.
//
#include <jerror.h>
#include <jpeglib.h>
#include <libexif/exif-data.h>

#include <array>
#include <memory>

#include "core/error.h"
#include "formats/image/decoders.h"
#include "formats/image/image.h"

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
  const bool is_warning = level < 0;
  if (is_warning && pixels_lost) throw_jpeg_error(jpeg);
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

/// A JPEG whose header has been read.
struct JpegDecoder {
  explicit JpegDecoder(std::string_view bytes) {
    jpeg.err = jpeg_std_error(&errors);
    errors.error_exit = throw_jpeg_error;
    errors.emit_message = on_jpeg_message;
    jpeg_create_decompress(&jpeg);
    cleanup.reset(&jpeg);
    jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    jpeg_save_markers(&jpeg, JPEG_APP0 + 1, /*length_limit=*/0xffff);  // That marker holds the EXIF tags.
    jpeg_read_header(&jpeg, /*require_image=*/TRUE);
  }

  void read_rows(const Tensor& pixels) {
    for (int64_t y = 0; y < pixels.size(0); ++y) {
      uint8_t* row = pixels.data_ptr<uint8_t>() + y * pixels.stride(0);
      jpeg_read_scanlines(&jpeg, &row, /*max_lines=*/1);
    }
  }

  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{};
  std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> cleanup{nullptr, jpeg_destroy_decompress};
};

}  // namespace

std::optional<ImagePart> decode_jpeg_part(std::string_view bytes, const Region& region, int64_t shrink) {
  if (!starts_like_jpeg(bytes)) return std::nullopt;
  JpegDecoder decoder(bytes);
  jpeg_decompress_struct& jpeg = decoder.jpeg;
  if (jpeg.out_color_space == JCS_CMYK || exif_orientation(jpeg) != 1) return std::nullopt;

  jpeg.scale_denom = shrink;
  jpeg_start_decompress(&jpeg);

  // Colour is interpolated from neighbouring pixels, so those at the edge of a part differ from the whole image's.
  constexpr int64_t kMargin = 4;
  auto left = static_cast<JDIMENSION>(std::max<int64_t>(0, region.left - kMargin));
  auto width =
      static_cast<JDIMENSION>(std::min<int64_t>(jpeg.output_width, region.left + region.width + kMargin) - left);
  jpeg_crop_scanline(&jpeg, &left, &width);  // It widens the range to whole blocks.

  if (region.top > 0) jpeg_skip_scanlines(&jpeg, region.top);
  const Tensor pixels = allocate_pixels(region.height, width, jpeg.output_components);
  decoder.read_rows(pixels);
  return ImagePart{.pixels = pixels, .left = left};
}

StoredImage decode_jpeg(std::string_view bytes) {
  JpegDecoder decoder(bytes);
  jpeg_decompress_struct& jpeg = decoder.jpeg;
  Tensor pixels = allocate_pixels(jpeg.image_height, jpeg.image_width, jpeg.num_components);
  jpeg_start_decompress(&jpeg);
  decoder.read_rows(pixels);

  // CMYK is stored inverted, as Photoshop writes it, so 255 is no ink.
  if (jpeg.out_color_space == JCS_CMYK) {
    const Tensor light = pixels.to(at::kFloat);
    pixels = (light.narrow(2, 0, 3) * light.narrow(2, 3, 1) / 255).round_().to(at::kByte);
  }
  return {.pixels = pixels, .orientation = exif_orientation(jpeg)};
}

}  // namespace lockstep
