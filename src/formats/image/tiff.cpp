// Decodes TIFF through libtiff, and reads the tags that give its pages and the size of its pixels.
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "core/error.h"
#include "core/text.h"
#include "formats/image/decoders.h"
#include "formats/image/image.h"

namespace lockstep {
namespace {

/// The text of `description` from `key` to the next of the characters in `ends`; empty if `key` is not there.
std::string text_after(const std::string& description, const std::string& key, const char* ends) {
  const size_t place = description.find(key);
  if (place == std::string::npos) return "";

  const size_t start = place + key.size();
  return description.substr(start, description.find_first_of(ends, start) - start);
}

/// Reads a TIFF in memory. Only its first page is decoded.
class TiffDecoder {
 public:
  explicit TiffDecoder(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    const auto ignore_warning = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), ignore_warning, nullptr);

    const auto refuse_write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
    const auto close_nothing = [](thandle_t) { return 0; };
    const auto size_of = [](thandle_t self) -> toff_t { return from(self).bytes_.size(); };
    constexpr const char* kReadWithoutMapping = "rm";
    tiff_.reset(TIFFClientOpenExt("image", kReadWithoutMapping, this, read_bytes, refuse_write, seek, close_nothing,
                                  size_of, /*mapproc=*/nullptr, /*unmapproc=*/nullptr, options.get()));
    check(tiff_ != nullptr);
  }

  StoredImage decode(bool indices) {
    const int orientation = field<uint16_t>(TIFFTAG_ORIENTATION);
    return {.pixels = read_pixels(indices, orientation), .orientation = orientation};
  }

  /// This moves on from the first page, so it must be the last call.
  [[nodiscard]] TiffFacts read_facts() {
    const char* text = field<const char*>(TIFFTAG_IMAGEDESCRIPTION);
    const std::string description = text == nullptr ? "" : text;
    const bool in_centimetres = field<uint16_t>(TIFFTAG_RESOLUTIONUNIT) == RESUNIT_CENTIMETER;
    TiffFacts facts{.microns_per_pixel =
                        microns_in_tags(field<float>(TIFFTAG_XRESOLUTION), in_centimetres, description)};

    const auto first_size = page_size();
    while (TIFFLastDirectory(tiff_.get()) == 0 && TIFFReadDirectory(tiff_.get()) != 0) {
      if (page_size() >= first_size) ++facts.pages;
    }

    // ImageJ may put a whole stack behind one page, and count its images in the description.
    const auto images = parse_number<int64_t>(text_after(description, "\nimages=", /*ends=*/"\n"));
    facts.pages = std::max(facts.pages, images.value_or(1));
    return facts;
  }

  /// Whether the file calls its last channel alpha. Some programs say that of any fourth channel.
  [[nodiscard]] bool declares_alpha() const {
    uint16_t count = 0;
    const uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    return count == 1 && kinds[0] != EXTRASAMPLE_UNSPECIFIED;
  }

 private:
  static TiffDecoder& from(void* self) { return *static_cast<TiffDecoder*>(self); }

  static tmsize_t read_bytes(thandle_t handle, void* out, tmsize_t count) {
    TiffDecoder& self = from(handle);
    const size_t copied = self.bytes_.copy(static_cast<char*>(out), count, std::min(self.cursor_, self.bytes_.size()));
    self.cursor_ += copied;
    return static_cast<tmsize_t>(copied);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    TiffDecoder& self = from(handle);
    if (whence == SEEK_SET) self.cursor_ = 0;
    if (whence == SEEK_END) self.cursor_ = self.bytes_.size();
    self.cursor_ += offset;
    return self.cursor_;
  }

  static int keep_error(TIFF*, void* handle, const char*, const char* format, va_list arguments) {
    std::vsnprintf(from(handle).error_.data(), from(handle).error_.size(), format, arguments);
    return 1;
  }

  void check(bool succeeded) const {
    if (!succeeded) throw InputError("damaged or unsupported TIFF: {}", error_.data());
  }

  template <class T>
  [[nodiscard]] T field(uint32_t tag) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), tag, &value);
    return value;
  }

  /// The width and height of the current page.
  [[nodiscard]] std::pair<uint32_t, uint32_t> page_size() const {
    return {field<uint32_t>(TIFFTAG_IMAGEWIDTH), field<uint32_t>(TIFFTAG_IMAGELENGTH)};
  }

  [[nodiscard]] Tensor allocate(int64_t channels, at::ScalarType type) const {
    return allocate_pixels(field<uint32_t>(TIFFTAG_IMAGELENGTH), field<uint32_t>(TIFFTAG_IMAGEWIDTH), channels, type);
  }

  Tensor read_pixels(bool indices, int orientation) {
    const int photometric = field<uint16_t>(TIFFTAG_PHOTOMETRIC);
    const int bits = field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const int format = field<uint16_t>(TIFFTAG_SAMPLEFORMAT);

    static const std::map<int, at::ScalarType> kIntegerTypes{
        {8, at::kByte}, {16, at::kUInt16}, {32, at::kInt}, {64, at::kLong}};
    if (indices && format != SAMPLEFORMAT_IEEEFP && kIntegerTypes.contains(bits))
      return read_samples(kIntegerTypes.at(bits));

    const bool is_grey_or_rgb = photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_RGB;
    if (format == SAMPLEFORMAT_UINT && (bits < 8 || !is_grey_or_rgb)) return read_as_rgba(orientation);
    if (format == SAMPLEFORMAT_UINT && bits == 8) return read_samples(at::kByte);
    if (format == SAMPLEFORMAT_UINT && bits == 16) return read_samples(at::kUInt16);
    if (format == SAMPLEFORMAT_IEEEFP && bits == 32) return read_samples(at::kFloat);
    if (format == SAMPLEFORMAT_IEEEFP && bits == 64) return read_samples(at::kDouble);
    throw InputError("a TIFF with {}-bit {}samples is not supported; save it as 8-bit, 16-bit or float", bits,
                     format == SAMPLEFORMAT_INT ? "signed " : "");
  }

  /// Has libtiff convert a palette, bilevel, CMYK or YCbCr image. Asking for the stored orientation turns nothing.
  Tensor read_as_rgba(int orientation) {
    Tensor pixels = allocate(4, at::kByte);
    check(TIFFReadRGBAImageOriented(tiff_.get(), pixels.size(1), pixels.size(0),
                                    static_cast<uint32_t*>(pixels.data_ptr()), orientation, /*stop=*/1) != 0);
    return pixels;
  }

  /// Reads grey and RGB values as they are, from strips or tiles, interleaved or in planes.
  Tensor read_samples(at::ScalarType type) {
    const int64_t channels = field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    if (channels > 4) throw InputError("it has {} channels; images may be grey or RGB", channels);
    Tensor pixels = allocate(channels, type);

    // A block is one tile or one strip.
    const bool tiled = TIFFIsTiled(tiff_.get()) != 0;
    const bool in_planes = field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const int64_t block_height = tiled ? field<uint32_t>(TIFFTAG_TILELENGTH)
                                       : std::min<int64_t>(field<uint32_t>(TIFFTAG_ROWSPERSTRIP), pixels.size(0));
    const int64_t block_width = tiled ? field<uint32_t>(TIFFTAG_TILEWIDTH) : pixels.size(1);
    const Tensor block = allocate_pixels(block_height, block_width, in_planes ? 1 : channels, type);
    const auto read_block = tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;

    uint32_t number = 0;
    for (const Tensor& plane : pixels.split(block.size(2), 2)) {
      for (const Tensor& band : plane.split(block.size(0), 0)) {
        for (const Tensor& part : band.split(block.size(1), 1)) {
          check(read_block(tiff_.get(), number, block.data_ptr(), static_cast<tmsize_t>(block.nbytes())) > 0);
          part.copy_(block.narrow(0, 0, part.size(0)).narrow(1, 0, part.size(1)));
          ++number;
        }
      }
    }
    return pixels;
  }

  std::string_view bytes_;
  size_t cursor_ = 0;
  std::array<char, 256> error_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace

TiffFacts tiff_facts(std::string_view bytes) {
  return starts_like_tiff(bytes) ? TiffDecoder(bytes).read_facts() : TiffFacts{};
}

std::optional<double> microns_in_tags(double pixels_per_unit, bool in_centimetres, const std::string& description) {
  constexpr double kMicronsPerCentimetre = 10'000;
  constexpr double kMicronsPerInch = 25'400;
  static const std::set<std::string> kMicron{"micron", "um", "\\u00B5m", "\xC2\xB5m", "\xB5m"};
  const auto value_of = [&](const std::string& key) { return text_after(description, key, /*ends=*/"\"\n"); };

  double microns = (in_centimetres ? kMicronsPerCentimetre : kMicronsPerInch) / pixels_per_unit;

  // ImageJ names the unit of the resolution in the description.
  if (kMicron.contains(value_of("\nunit="))) microns = 1 / pixels_per_unit;

  // OME gives the size itself, by default in microns.
  const std::string ome_unit = value_of(" PhysicalSizeXUnit=\"");
  if (ome_unit.empty() || kMicron.contains(ome_unit)) {
    microns = parse_number<double>(value_of(" PhysicalSizeX=\"")).value_or(microns);
  }

  constexpr double kCoarsestScan = 10;  // Past that it is a printer's setting, such as 72 dots per inch.
  return microns > 0 && microns < kCoarsestScan ? std::optional(microns) : std::nullopt;
}

StoredImage decode_tiff(std::string_view bytes, bool indices) {
  TiffDecoder decoder(bytes);
  StoredImage image = decoder.decode(indices);

  // A second or fourth channel may be dropped only if it is constant, or is plain alpha.
  const int64_t channels = image.pixels.size(2);
  if (channels % 2 == 0 && !indices) {
    const Tensor last = image.pixels.select(2, -1).to(at::kFloat);
    const bool adds_nothing =
        at::equal(last.min(), last.max()) || (decoder.declares_alpha() && is_plain_alpha(image.pixels));
    if (!adds_nothing) image.surplus = counted(channels, "channel");
  }

  const int64_t pages = decoder.read_facts().pages;
  if (pages > 1) image.surplus = fmt::format("{} pages (a stack of channels, depths or times)", pages);
  return image;
}

}  // namespace lockstep
