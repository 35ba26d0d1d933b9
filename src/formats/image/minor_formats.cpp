// Decodes the formats that need only a few lines each: WebP, BMP, GIF, PGM and PPM.
#include <stb_image.h>
#include <webp/decode.h>

#include <climits>
#include <cstring>
#include <memory>

#include "core/error.h"
#include "core/text.h"
#include "formats/image/decoders.h"

namespace lockstep {
namespace {

constexpr int kRgbaChannels = 4;

const uint8_t* as_unsigned(std::string_view bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }

/// The input of stb_image. That library fills a cut file with zeros, so this notes a read past the end.
struct StbSource {
  static int read(void* handle, char* out, int count) {
    StbSource& self = *static_cast<StbSource*>(handle);
    if (self.rest.empty()) self.ran_out = true;

    const size_t copied = self.rest.copy(out, count);
    self.rest.remove_prefix(copied);
    return static_cast<int>(copied);
  }

  static void skip(void* handle, int count) {
    std::string_view& rest = static_cast<StbSource*>(handle)->rest;
    rest.remove_prefix(std::min<size_t>(count, rest.size()));
  }

  static int is_at_end(void* handle) { return static_cast<int>(static_cast<StbSource*>(handle)->rest.empty()); }

  std::string_view rest;
  bool ran_out = false;
};

/// Takes the next number of a Netpbm header, with the spaces and comments before it and one space after it. Returns 0
/// if what comes next is not a number.
int64_t take_netpbm_number(std::string_view& bytes) {
  constexpr std::string_view kSpaces = " \t\r\n";
  const auto skip = [&](size_t count) { bytes.remove_prefix(std::min(count, bytes.size())); };

  skip(bytes.find_first_not_of(kSpaces));
  while (bytes.starts_with('#')) {
    skip(bytes.find('\n'));
    skip(bytes.find_first_not_of(kSpaces));
  }

  const std::string_view word = bytes.substr(0, bytes.find_first_of(kSpaces));
  skip(word.size() + 1);
  return parse_number<int64_t>(word).value_or(0);
}

}  // namespace

StoredImage decode_webp(std::string_view bytes) {
  int width = 0, height = 0;
  if (WebPGetInfo(as_unsigned(bytes), bytes.size(), &width, &height) == 0) throw InputError("damaged WebP header");

  const Tensor pixels = allocate_pixels(height, width, kRgbaChannels);
  const uint8_t* decoded = WebPDecodeRGBAInto(as_unsigned(bytes), bytes.size(), pixels.data_ptr<uint8_t>(),
                                              pixels.nbytes(), /*output_stride=*/kRgbaChannels * width);
  if (decoded == nullptr) throw InputError("damaged, cut or animated WebP");
  return {.pixels = pixels};
}

StoredImage decode_bmp_or_gif(std::string_view bytes) {
  int width = 0, height = 0, channels = 0;
  if (bytes.size() > INT_MAX ||
      stbi_info_from_memory(as_unsigned(bytes), static_cast<int>(bytes.size()), &width, &height, &channels) == 0) {
    throw InputError("damaged or unsupported BMP or GIF");
  }

  // This refuses a huge image before it is decoded. A BMP that is stored from the top down has a negative height.
  const Tensor pixels = allocate_pixels(std::abs(height), width, kRgbaChannels);

  StbSource source{.rest = bytes};
  const stbi_io_callbacks callbacks{.read = StbSource::read, .skip = StbSource::skip, .eof = StbSource::is_at_end};
  const std::unique_ptr<uint8_t, void (*)(void*)> decoded(
      stbi_load_from_callbacks(&callbacks, &source, &width, &height, &channels, kRgbaChannels), stbi_image_free);
  if (!decoded || source.ran_out) throw InputError("damaged or cut BMP or GIF");

  std::memcpy(pixels.data_ptr(), decoded.get(), pixels.nbytes());
  return {.pixels = pixels};
}

StoredImage decode_netpbm(std::string_view bytes) {
  // The header is text: P5 for grey or P6 for colour, the width, the height and the value of white.
  const int64_t channels = bytes.starts_with("P5") ? 1 : 3;
  bytes.remove_prefix(2);
  const int64_t width = take_netpbm_number(bytes);
  const int64_t height = take_netpbm_number(bytes);
  const int64_t white = take_netpbm_number(bytes);
  if (white != UINT8_MAX) throw InputError("a PPM or PGM must have 8 bits per value; save this one as a PNG or a TIFF");

  const Tensor pixels = allocate_pixels(height, width, channels);
  if (bytes.size() < pixels.nbytes()) throw InputError("damaged or cut PPM or PGM");
  std::memcpy(pixels.data_ptr(), bytes.data(), pixels.nbytes());
  return {.pixels = pixels};
}

}  // namespace lockstep
