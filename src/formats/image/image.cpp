#include "formats/image/image.h"

#include <set>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "formats/image/decoders.h"

namespace lockstep {
namespace {

constexpr int64_t kMostPixels = 250'000'000;

StoredImage decode_stored(std::string_view bytes) {
  if (bytes.empty()) throw InputError("the file is empty");
  if (starts_like_jpeg(bytes)) return decode_jpeg(bytes);
  if (starts_like_png(bytes)) return decode_png(bytes);
  if (starts_like_tiff(bytes)) return decode_tiff(bytes);
  if (bytes.starts_with("RIFF")) return decode_webp(bytes);
  if (bytes.starts_with("BM") || bytes.starts_with("GIF8")) return decode_bmp_or_gif(bytes);
  if (bytes.starts_with("P5") || bytes.starts_with("P6")) return decode_netpbm(bytes);
  throw InputError("not a JPEG, PNG, TIFF, WebP, BMP, GIF or binary PPM image");
}

Tensor without_alpha(const Tensor& pixels) { return pixels.narrow(2, 0, pixels.size(2) < 3 ? 1 : 3); }

bool is_one_colour(const Tensor& colours) {
  // Looking at the first row alone rules out most images quickly.
  const Tensor first_row = colours[0];
  return at::equal(first_row, first_row[0].expand_as(first_row)) && at::equal(colours, first_row.expand_as(colours));
}

/// Returns `colours`, which are the stored `pixels` as bytes without alpha. But a drawing in one colour shows in alpha
/// alone, so that is laid on white; or, if it is itself nearly white, on black.
Tensor flatten_alpha(const Tensor& pixels, const Tensor& colours) {
  const bool has_alpha = pixels.size(2) != colours.size(2);
  if (!has_alpha || !is_one_colour(colours)) return colours;

  constexpr int kNearlyWhite = 224;
  const double paper = colours[0][0].min().item<int>() >= kNearlyWhite ? 0 : 255;
  const Tensor opacity = to_bytes(pixels.narrow(2, colours.size(2), 1), kFullWhite) / 255.0;
  return (opacity * colours + (1 - opacity) * paper).round().to(at::kByte);
}

/// Refuses a file of which a channel or a page would be lost.
StoredImage decode_whole(std::string_view bytes, bool legacy) {
  StoredImage image = decode_stored(bytes);
  if (!image.surplus.empty() && !legacy)
    throw InputError("it has {}, and lockstep reads one grey or RGB picture; save the part to use as that",
                     image.surplus);
  return image;
}

/// Turns and flips stored pixels as their EXIF orientation says.
Tensor upright(Tensor pixels, int orientation) {
  if (orientation >= 5 && orientation <= 8) pixels = pixels.transpose(0, 1);
  if (std::set{2, 3, 6, 7}.contains(orientation)) pixels = pixels.flip(1);
  if (std::set{3, 4, 7, 8}.contains(orientation)) pixels = pixels.flip(0);
  return pixels;
}

}  // namespace

Tensor allocate_pixels(int64_t height, int64_t width, int64_t channels, at::ScalarType type) {
  if (height <= 0 || width <= 0 || height > kMostPixels / width) {
    throw InputError("it is {} x {} pixels; the limit is {} megapixels", width, height, kMostPixels / 1'000'000);
  }
  return at::empty({height, width, channels}, type);
}

bool has_image_extension(const std::string& name) {
  static const std::set<std::string> kExtensions{".jpg",  ".jpeg", ".jfif", ".png", ".tif",
                                                 ".tiff", ".webp", ".bmp",  ".gif"};
  return kExtensions.contains(lowercase(fs::path(name).extension().string())) || has_rare_image_extension(name);
}

bool has_rare_image_extension(const std::string& name) {
  static const std::set<std::string> kExtensions{".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".heic",  ".heif", ".jp2",
                                                 ".j2k", ".jxl", ".tga", ".exr", ".dcm",  ".dicom", ".nd2",  ".lif"};
  return kExtensions.contains(lowercase(fs::path(name).extension().string()));
}

bool is_plain_alpha(const Tensor& pixels) {
  const Tensor last = pixels.select(-1, -1).to(at::kFloat);
  const Tensor opaque = last == last.max();

  // Each pixel is opaque or wholly transparent, and at least half are opaque.
  return (opaque | (last == 0)).all().item<bool>() && 2 * opaque.sum().item<int64_t>() >= last.numel();
}

Tensor decode_labels(std::string_view bytes) {
  const bool is_png = starts_like_png(bytes);
  if (!is_png && !starts_like_tiff(bytes))
    throw InputError("labels must be a PNG, a TIFF or a .npy, which keep them exact");

  const StoredImage image = is_png ? decode_png(bytes, /*indices=*/true) : decode_tiff(bytes, /*indices=*/true);
  if (tiff_facts(bytes).pages > 1) throw InputError("it has several pages; save each map as its own file");

  const Tensor labels = is_png ? without_alpha(image.pixels) : image.pixels;
  return upright(labels.to(at::kDouble), image.orientation);
}

Tensor decode_image(std::string_view bytes, const ImageReading& reading, Depth* depth) {
  const StoredImage image = decode_whole(bytes, reading.legacy);
  const Tensor values = without_alpha(image.pixels);
  Tensor colours = to_bytes(values, reading.white_level);
  if (depth != nullptr && values.scalar_type() != at::kByte) *depth = measure_depth(values);

  if (!reading.legacy) colours = flatten_alpha(image.pixels, colours);
  return upright(colours, image.orientation).contiguous();
}

Tensor decode_values(std::string_view bytes, bool legacy) {
  const StoredImage image = decode_whole(bytes, legacy);
  return upright(without_alpha(image.pixels).to(at::kFloat), image.orientation);
}

}  // namespace lockstep
