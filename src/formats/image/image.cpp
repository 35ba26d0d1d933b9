#include "formats/image/image.h"

#include <set>

#include "core/error.h"
#include "core/files.h"
#include "core/hash.h"
#include "core/text.h"
#include "formats/arrays.h"
#include "formats/image/decoders.h"

namespace lockstep {
namespace {

constexpr int64_t kMostPixels = 250'000'000;

StoredImage decode_picture(std::string_view bytes) {
  if (bytes.empty()) throw InputError("the file is empty");
  if (starts_like_jpeg(bytes)) return decode_jpeg(bytes);
  if (starts_like_png(bytes)) return decode_png(bytes);
  if (bytes.starts_with("RIFF")) return decode_webp(bytes);
  if (bytes.starts_with("BM") || bytes.starts_with("GIF8")) return decode_bmp_or_gif(bytes);
  if (bytes.starts_with("P5") || bytes.starts_with("P6")) return decode_netpbm(bytes);
  throw InputError("not a JPEG, PNG, TIFF, WebP, BMP, GIF, binary PPM, DICOM or .npy image");
}

StoredStack open_stack(std::string_view bytes, const ImageReading& reading) {
  // A DICOM file may begin like a TIFF.
  if (starts_like_dicom(bytes) && !reading.legacy) return open_dicom(bytes, reading.dicom_window);
  if (starts_like_tiff(bytes)) return open_tiff(bytes, reading);

  const StoredImage image = decode_picture(bytes);
  return {.stack = {.plane = [pixels = image.pixels](int64_t) { return pixels; }},
          .last_channel = StoredStack::LastChannel::kAlpha,
          .orientation = image.orientation};
}

StoredStack open_array(const Tensor& array, const ImageReading& reading) {
  if (!array.defined()) throw InputError("it holds text, not an image");
  const std::string axes = guess_axes(array.sizes(), reading.planes);
  if (axes != "YXC" || array.numel() == 0) return {.stack = stack_of_array(array, axes)};

  using enum StoredStack::LastChannel;
  return {.stack = {.plane = [array](int64_t) { return array; }},
          .last_channel = array.size(2) == 4 ? kMayBeAlpha : kData};
}

Tensor without_alpha(const Tensor& pixels) { return pixels.narrow(2, 0, pixels.size(2) < 3 ? 1 : 3); }

bool is_one_colour(const Tensor& colours) {
  // Looking at the first row alone rules out most images quickly.
  const Tensor first_row = colours[0];
  return at::equal(first_row, first_row[0].expand_as(first_row)) && at::equal(colours, first_row.expand_as(colours));
}

/// Whether the second of two channels, or the last of four, is no part of the picture.
bool ends_in_alpha(const Tensor& pixels, StoredStack::LastChannel kind, const ImageReading& reading) {
  using enum StoredStack::LastChannel;
  if (pixels.size(2) != 2 && pixels.size(2) != 4) return false;
  if (kind == kAlpha || reading.legacy) return true;
  if (kind == kData) return false;

  // A channel of zeros may be a stain that this one sample lacks.
  const auto [least, most] = at::aminmax(pixels.select(2, -1));
  if (!reading.for_bytes && most.item<double>() == 0) return false;
  return at::equal(least, most) || (kind == kMayBeAlpha && is_plain_alpha(pixels));
}

/// Drops alpha. But a drawing in one colour shows in alpha alone, so that is laid on white; or, if it is itself nearly
/// white, on black.
Tensor flatten_alpha(const Tensor& pixels, const ImageReading& reading) {
  Tensor values = without_alpha(pixels);
  const Tensor alpha = pixels.narrow(2, values.size(2), 1);
  if (reading.legacy || !is_one_colour(values)) return values;
  if (!reading.for_bytes && at::equal(alpha.min(), alpha.max()) && values.scalar_type() != at::kByte) return values;

  constexpr int kNearlyWhite = 224;
  const Tensor colours = to_bytes(values, reading.white_level);
  const double paper = colours[0][0].min().item<int>() >= kNearlyWhite ? 0 : 255;
  const Tensor opacity = to_bytes(alpha, kFullWhite) / 255.0;
  return (opacity * colours + (1 - opacity) * paper).round().to(at::kByte);
}

/// Turns and flips stored pixels as their EXIF orientation says.
Tensor upright(Tensor pixels, int orientation) {
  if (orientation >= 5 && orientation <= 8) pixels = pixels.transpose(0, 1);
  if (std::set{2, 3, 6, 7}.contains(orientation)) pixels = pixels.flip(1);
  if (std::set{3, 4, 7, 8}.contains(orientation)) pixels = pixels.flip(0);
  return pixels;
}

RawImage raw_image_of(StoredStack stored, const ImageReading& reading) {
  const bool keeps_alpha = !reading.planes.channels.empty();  // The user has said which channels matter.
  Tensor pixels = flatten_stack(stored.stack, reading.planes);
  require_image_size(pixels.size(0), pixels.size(1), pixels.size(2));
  if (!keeps_alpha && ends_in_alpha(pixels, stored.last_channel, reading)) {
    pixels = flatten_alpha(pixels, reading);
    stored.stack.channel_names.clear();
  }

  return {.pixels = upright(pixels, stored.orientation).contiguous(),
          .channel_names = std::move(stored.stack.channel_names),
          .microns_per_pixel = stored.microns_per_pixel,
          .patient = std::move(stored.patient)};
}

uint64_t identify_stack(const StoredStack& stored, const ImageReading& reading) {
  int64_t planes = 1;
  bool has_only_channels = true;
  for (const auto& [name, size] : stored.stack.axes) {
    planes *= size;
    has_only_channels = has_only_channels && (name == 'C' || size == 1);
  }
  if (has_only_channels)
    return hash_pixels(raw_image_of(stored, {.white_level = reading.white_level, .for_bytes = false}).pixels);

  // A sum does not depend on the order of the axes.
  uint64_t sum = 0;
  for (int64_t number = 0; number < planes; ++number) sum += hash_pixels(in_common_type(stored.stack.plane(number)));
  return sum;
}

/// Without its alpha, what was painted in black on a transparent layer is the same as that layer.
void refuse_black_on_transparent(const Tensor& pixels) {
  if (pixels.size(2) != 2 && pixels.size(2) != 4) return;
  const Tensor values = in_common_type(pixels);
  const Tensor alpha_of_black = values.select(2, -1).masked_select((without_alpha(values) == 0).all(2));
  const int64_t half_opaque = values.scalar_type() == at::kByte ? 128 : 32768;
  if ((alpha_of_black == 0).any().item<bool>() && (alpha_of_black >= half_opaque).any().item<bool>()) {
    throw InputError(
        "it has both black and transparent parts. Paint the black ones in another colour, or fill the transparent "
        "ones");
  }
}

/// An array of any type may hold values from 0 to 255, or floats from 0 to 1.
Tensor array_as_bytes(const Tensor& values, int64_t white_level) {
  if (white_level != kFullWhite && !values.is_floating_point()) return to_bytes(values, white_level);

  const Tensor floats = values.to(at::kFloat);
  const double low = floats.min().item<double>();
  const double high = floats.max().item<double>();
  if (std::isnan(low) || low < 0 || high > 255) {
    throw InputError(
        "its values should run from 0 to 255, but run from {:.4g} to {:.4g}; if they are whole numbers, set "
        "data.white_level",
        low, high);
  }
  return high <= 1 && !floats.equal(floats.round()) ? to_bytes(floats, white_level) : floats.round().to(at::kByte);
}

}  // namespace

void require_image_size(int64_t height, int64_t width, int64_t channels) {
  if (height <= 0 || width <= 0 || height > kMostPixels / width) {
    throw InputError("it is {} x {} pixels; the limit is {} megapixels", width, height, kMostPixels / 1'000'000);
  }
  if (channels < 1 || channels > kMostChannels)
    throw InputError("it has {} channels; the limit is {}", channels, kMostChannels);
  if (height * width * channels > 4 * kMostPixels) {
    throw InputError("it is {} x {} pixels of {} channels; the limit is a billion values", width, height, channels);
  }
}

Tensor allocate_pixels(int64_t height, int64_t width, int64_t channels, at::ScalarType type) {
  require_image_size(height, width, channels);
  return at::empty({height, width, channels}, type);
}

bool starts_like_dicom(std::string_view bytes) {
  return std::ssize(bytes) >= kDicomMarkEnd && bytes.substr(0, kDicomMarkEnd).ends_with("DICM");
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

Tensor decode_labels(std::string_view bytes, bool legacy) {
  const bool is_png = starts_like_png(bytes);
  if (!is_png && !starts_like_tiff(bytes))
    throw InputError("labels must be a PNG, a TIFF or a .npy, which keep them exact");

  const StoredImage image = is_png ? decode_png(bytes, /*indices=*/true) : decode_tiff_labels(bytes, legacy);
  if (count_pages(bytes) > 1)
    throw InputError("it has several pages. A map has one, for the slice or the projection that the model sees");
  if (is_png && !legacy) refuse_black_on_transparent(image.pixels);

  const Tensor labels = is_png ? without_alpha(image.pixels) : image.pixels;
  return upright(labels.to(at::kDouble), image.orientation);
}

RawImage raw_image_of_array(const Tensor& array, const ImageReading& reading) {
  RawImage image = raw_image_of(open_array(array, reading), reading);
  image.is_array = true;
  return image;
}

uint64_t hash_pixels(const Tensor& pixels) {
  const Tensor values = pixels.scalar_type() == at::kByte ? pixels : pixels.to(at::kFloat);
  return hash_bytes(bytes_of(values.contiguous()), pixels.size(1));
}

std::optional<uint64_t> identify_planes(const Tensor& array, const ImageReading& reading) {
  if (reading.planes.is_empty()) return std::nullopt;
  return identify_stack(open_array(array, reading), reading);
}

std::optional<uint64_t> identify_planes(std::string_view bytes, const ImageReading& reading) {
  if (reading.planes.is_empty()) return std::nullopt;
  if (starts_like_npy(bytes)) return identify_planes(parse_npy(bytes).numbers, reading);
  return identify_stack(open_stack(bytes, reading), reading);
}

RawImage decode_raw_image(std::string_view bytes, const ImageReading& reading) {
  if (starts_like_npy(bytes)) return raw_image_of_array(parse_npy(bytes).numbers, reading);
  RawImage image = raw_image_of(open_stack(bytes, reading), reading);
  image.is_dicom = starts_like_dicom(bytes);
  return image;
}

Tensor as_bytes(const RawImage& image, int64_t white_level) {
  const Tensor& values = image.pixels;
  if (values.size(2) != 1 && values.size(2) != 3) {
    throw InputError("it has {} channels, and this model takes grey or RGB; choose one or three in data.channels",
                     values.size(2));
  }
  if (values.scalar_type() == at::kByte) return values;
  return image.is_array ? array_as_bytes(values, white_level) : to_bytes(values, white_level);
}

Tensor decode_values(std::string_view bytes, bool legacy) {
  const Tensor values = decode_raw_image(bytes, {.legacy = legacy}).pixels;
  if (values.size(2) != 1 && values.size(2) != 3)
    throw InputError("it has {} channels, where grey or RGB is needed", values.size(2));
  return values.to(at::kFloat);
}

}  // namespace lockstep
