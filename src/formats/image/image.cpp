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
  const Tensor pixels = allocate_pixels(height, width, 3);
  if (WebPDecodeRGBInto(as_unsigned(bytes), bytes.size(), pixels.data_ptr<uint8_t>(), pixels.nbytes(), 3 * width) ==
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
  const Tensor pixels = allocate_pixels(std::abs(height), width, 3);
  const std::unique_ptr<uint8_t, void (*)(void*)> decoded(
      stbi_load_from_callbacks(&callbacks, &source, &width, &height, &channels, 3), stbi_image_free);
  if (!decoded || source.ran_out) throw InputError("damaged or cut BMP or GIF");
  std::memcpy(pixels.data_ptr(), decoded.get(), pixels.nbytes());
  return {pixels};
}

StoredImage decode_stored(std::string_view bytes) {
  if (bytes.empty()) throw InputError("the file is empty");
  if (bytes.starts_with("\xff\xd8")) return decode_jpeg(bytes);
  if (bytes.starts_with("\x89PNG")) return decode_png(bytes);
  if (bytes.starts_with("II") || bytes.starts_with("MM")) return decode_tiff(bytes);
  if (bytes.starts_with("RIFF")) return decode_webp(bytes);
  if (bytes.starts_with("BM") || bytes.starts_with("GIF8")) return decode_with_stb(bytes);
  throw InputError("not a JPEG, PNG, TIFF, WebP, BMP or GIF image");
}

Tensor to_bytes(const Tensor& pixels, int64_t white_level) {
  if (pixels.scalar_type() == at::kByte) return pixels;
  if (pixels.scalar_type() == at::kUInt16)
    return pixels.to(at::kFloat).div_(static_cast<double>(white_level) / 255).round_().clamp_max_(255).to(at::kByte);
  const double low = pixels.min().item<double>(), high = pixels.max().item<double>();
  constexpr double kOvershoot = 0.05;  // Resampling leaves a little.
  if (std::isnan(low) || low < -kOvershoot || high > 1 + kOvershoot) {
    throw InputError("its float values run from {:.4g} to {:.4g}; scale them to 0..1", low, high);
  }
  return pixels.clamp(0, 1).mul_(255).round_().to(at::kByte);
}

Tensor without_alpha(const Tensor& pixels) { return pixels.narrow(2, 0, pixels.size(2) < 3 ? 1 : 3); }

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
  return kExtensions.contains(lowercase(fs::path(name).extension().string()));
}

Tensor decode_labels(std::string_view bytes) {
  const bool png = bytes.starts_with("\x89PNG");
  if (!png && !bytes.starts_with("II") && !bytes.starts_with("MM"))
    throw InputError("labels must be a PNG, a TIFF or a .npy, which keep them exact");
  const auto [pixels, orientation] = png ? decode_png(bytes, true) : decode_tiff(bytes, true);
  if (tiff_facts(bytes).has_more_pages) throw InputError("it has several pages; save each map as its own file");
  return upright((png ? without_alpha(pixels) : pixels).to(at::kDouble), orientation);
}

Tensor decode_image(std::string_view bytes, int64_t white_level) {
  const auto [pixels, orientation] = decode_stored(bytes);
  return upright(to_bytes(without_alpha(pixels), white_level), orientation).contiguous();
}

Tensor decode_values(std::string_view bytes) {
  const auto [pixels, orientation] = decode_stored(bytes);
  return upright(without_alpha(pixels).to(at::kFloat), orientation);
}

}  // namespace lockstep
