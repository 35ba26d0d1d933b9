#include "formats/image/image.h"

#include <stb_image.h>
#include <webp/decode.h>

#include <climits>
#include <cstring>
#include <memory>
#include <set>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "formats/image/decoders.h"

namespace lockstep {
namespace {

constexpr int64_t kMostPixels = 250'000'000;

const uint8_t* as_unsigned(std::string_view bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }

StoredImage decode_webp(std::string_view bytes) {
  int width = 0, height = 0;
  if (WebPGetInfo(as_unsigned(bytes), bytes.size(), &width, &height) == 0) throw InputError("damaged WebP header");
  const Tensor pixels = allocate_pixels(height, width, 4);
  if (WebPDecodeRGBAInto(as_unsigned(bytes), bytes.size(), pixels.data_ptr<uint8_t>(), pixels.nbytes(), 4 * width) ==
      nullptr) {
    throw InputError("damaged, cut or animated WebP");
  }
  return {pixels};
}

/// BMP and GIF. stb_image fills a cut file with zeros, so a read past the end is watched for.
StoredImage decode_with_stb(std::string_view bytes) {
  struct Source {
    std::string_view rest;
    bool ran_out = false;
  } source{bytes};
  const stbi_io_callbacks callbacks{
      [](void* user, char* out, int count) {
        auto& [rest, ran_out] = *static_cast<Source*>(user);
        ran_out = ran_out || rest.empty();
        const size_t copied = rest.copy(out, count);
        rest.remove_prefix(copied);
        return static_cast<int>(copied);
      },
      [](void* user, int count) {
        auto& rest = static_cast<Source*>(user)->rest;
        rest.remove_prefix(std::min<size_t>(count, rest.size()));
      },
      [](void* user) { return static_cast<int>(static_cast<Source*>(user)->rest.empty()); }};
  int width = 0, height = 0, channels = 0;
  if (bytes.size() > INT_MAX ||
      stbi_info_from_memory(as_unsigned(bytes), static_cast<int>(bytes.size()), &width, &height, &channels) == 0) {
    throw InputError("damaged or unsupported BMP or GIF");
  }
  const Tensor pixels = allocate_pixels(std::abs(height), width, 4);
  const std::unique_ptr<uint8_t, void (*)(void*)> decoded(
      stbi_load_from_callbacks(&callbacks, &source, &width, &height, &channels, 4), stbi_image_free);
  if (!decoded || source.ran_out) throw InputError("damaged or cut BMP or GIF");
  std::memcpy(pixels.data_ptr(), decoded.get(), pixels.nbytes());
  return {pixels};
}

/// Binary PGM and PPM: the kind, the width, the height and the value of white as text, and then the samples.
StoredImage decode_netpbm(std::string_view bytes) {
  constexpr std::string_view kSpaces = " \t\r\n";
  const int64_t channels = bytes[1] == '5' ? 1 : 3;
  const auto skip_to = [&](size_t place) { bytes.remove_prefix(std::min(place, bytes.size())); };
  skip_to(2);
  const auto next_number = [&] {
    for (skip_to(bytes.find_first_not_of(kSpaces)); bytes.starts_with('#'); skip_to(bytes.find_first_not_of(kSpaces)))
      skip_to(bytes.find('\n'));
    const std::string_view word = bytes.substr(0, bytes.find_first_of(kSpaces));
    skip_to(word.size() + 1);
    return parse_number<int64_t>(word).value_or(0);
  };
  const int64_t width = next_number(), height = next_number(), white = next_number();
  if (white != UINT8_MAX) throw InputError("a PPM or PGM must have 8 bits a value; save this one as a PNG or a TIFF");

  const Tensor pixels = allocate_pixels(height, width, channels);
  if (bytes.size() < pixels.nbytes()) throw InputError("damaged or cut PPM or PGM");
  std::memcpy(pixels.data_ptr(), bytes.data(), pixels.nbytes());
  return {pixels};
}

StoredImage decode_stored(std::string_view bytes) {
  if (bytes.empty()) throw InputError("the file is empty");
  if (bytes.starts_with("\xff\xd8")) return decode_jpeg(bytes);
  if (bytes.starts_with("\x89PNG")) return decode_png(bytes);
  if (bytes.starts_with("II") || bytes.starts_with("MM")) return decode_tiff(bytes);
  if (bytes.starts_with("RIFF")) return decode_webp(bytes);
  if (bytes.starts_with("BM") || bytes.starts_with("GIF8")) return decode_with_stb(bytes);
  if (bytes.starts_with("P5") || bytes.starts_with("P6")) return decode_netpbm(bytes);
  throw InputError("not a JPEG, PNG, TIFF, WebP, BMP, GIF or binary PPM image");
}

Tensor without_alpha(const Tensor& pixels) { return pixels.narrow(2, 0, pixels.size(2) < 3 ? 1 : 3); }

/// Bytes without their alpha. A drawing in one colour shows in alpha alone, so it is laid on white; or, if it is itself
/// nearly white, on black.
Tensor flatten_alpha(const Tensor& pixels, const Tensor& colours) {
  if (pixels.size(2) == colours.size(2) || !at::equal(colours[0], colours[0][0].expand_as(colours[0])) ||
      !at::equal(colours, colours[0].expand_as(colours)))
    return colours;

  constexpr int kNearlyWhite = 224;
  const double paper = colours[0][0].min().item<int>() >= kNearlyWhite ? 0 : 255;
  const Tensor opacity = to_bytes(pixels.narrow(2, colours.size(2), 1), kFullWhite) / 255.0;
  return (opacity * colours + (1 - opacity) * paper).round().to(at::kByte);
}

StoredImage decode_whole(std::string_view bytes, bool legacy) {
  StoredImage image = decode_stored(bytes);
  if (!image.surplus.empty() && !legacy)
    throw InputError("it has {}, and lockstep reads one grey or RGB picture; save the part to use as that",
                     image.surplus);
  return image;
}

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
  const Tensor last = pixels.select(-1, -1).to(at::kFloat), brightest = last.max();
  const Tensor opaque = last == brightest;
  return (opaque | (last == 0)).all().item<bool>() && 2 * opaque.sum().item<int64_t>() >= last.numel();
}

Tensor decode_labels(std::string_view bytes) {
  const bool png = bytes.starts_with("\x89PNG");
  if (!png && !bytes.starts_with("II") && !bytes.starts_with("MM"))
    throw InputError("labels must be a PNG, a TIFF or a .npy, which keep them exact");
  const auto [pixels, orientation, surplus] = png ? decode_png(bytes, true) : decode_tiff(bytes, true);
  if (tiff_facts(bytes).pages > 1) throw InputError("it has several pages; save each map as its own file");
  return upright((png ? without_alpha(pixels) : pixels).to(at::kDouble), orientation);
}

Tensor decode_image(std::string_view bytes, const ImageReading& reading, Depth* depth) {
  const StoredImage image = decode_whole(bytes, reading.legacy);
  const Tensor values = without_alpha(image.pixels), colours = to_bytes(values, reading.white_level);
  if (depth != nullptr && values.scalar_type() != at::kByte) *depth = measure_depth(values);
  return upright(reading.legacy ? colours : flatten_alpha(image.pixels, colours), image.orientation).contiguous();
}

Tensor decode_values(std::string_view bytes, bool legacy) {
  const StoredImage image = decode_whole(bytes, legacy);
  return upright(without_alpha(image.pixels).to(at::kFloat), image.orientation);
}

}  // namespace lockstep
