#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <string>

#include "core/error.h"
#include "core/text.h"
#include "formats/image/decoders.h"
#include "formats/image/image.h"

namespace lockstep {
namespace {

/// The first page of a TIFF in memory.
class TiffDecoder {
 public:
  explicit TiffDecoder(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_.reset(TIFFClientOpenExt(
        "image", "rm", this, read_bytes, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek,
        [](thandle_t) { return 0; }, [](thandle_t self) -> toff_t { return from(self).bytes_.size(); }, nullptr,
        nullptr, options.get()));
    check(tiff_ != nullptr);
  }

  StoredImage decode(bool indices) {
    const int photometric = field<uint16_t>(TIFFTAG_PHOTOMETRIC), bits = field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const int format = field<uint16_t>(TIFFTAG_SAMPLEFORMAT), orientation = field<uint16_t>(TIFFTAG_ORIENTATION);
    const bool direct = photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_RGB;
    const std::map<int, at::ScalarType> whole_numbers{
        {8, at::kByte}, {16, at::kUInt16}, {32, at::kInt}, {64, at::kLong}};
    if (indices && format != SAMPLEFORMAT_IEEEFP && whole_numbers.contains(bits))
      return {read_samples(whole_numbers.at(bits)), orientation};
    if (format == SAMPLEFORMAT_UINT && (bits < 8 || !direct)) return {read_as_rgba(orientation), orientation};
    if (format == SAMPLEFORMAT_UINT && bits == 8) return {read_samples(at::kByte), orientation};
    if (format == SAMPLEFORMAT_UINT && bits == 16) return {read_samples(at::kUInt16), orientation};
    if (format == SAMPLEFORMAT_IEEEFP && bits == 32) return {read_samples(at::kFloat), orientation};
    if (format == SAMPLEFORMAT_IEEEFP && bits == 64) return {read_samples(at::kDouble), orientation};
    throw InputError("a TIFF with {}-bit {}samples is not supported; save it as 8-bit, 16-bit or float", bits,
                     format == SAMPLEFORMAT_INT ? "signed " : "");
  }

  /// It moves on from the first page, so it comes last.
  [[nodiscard]] TiffFacts facts() {
    const char* text = field<const char*>(TIFFTAG_IMAGEDESCRIPTION);
    const std::string description = text == nullptr ? "" : text;
    TiffFacts found{1, microns_in_tags(field<float>(TIFFTAG_XRESOLUTION),
                                       field<uint16_t>(TIFFTAG_RESOLUTIONUNIT) == RESUNIT_CENTIMETER, description)};

    const auto size = [&] {
      return std::pair(field<uint32_t>(TIFFTAG_IMAGEWIDTH), field<uint32_t>(TIFFTAG_IMAGELENGTH));
    };
    for (const auto first = size(); TIFFLastDirectory(tiff_.get()) == 0 && TIFFReadDirectory(tiff_.get()) != 0;)
      found.pages += size() >= first ? 1 : 0;

    // ImageJ may put a whole stack behind one page, and count its images in the description.
    constexpr std::string_view kCount = "\nimages=";
    if (const size_t at = description.find(kCount); at != std::string::npos) {
      const size_t start = at + kCount.size();
      const auto images = parse_number<int64_t>(description.substr(start, description.find('\n', start) - start));
      found.pages = std::max(found.pages, images.value_or(1));
    }
    return found;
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
    if (whence != SEEK_CUR) self.cursor_ = whence == SEEK_END ? self.bytes_.size() : 0;
    return self.cursor_ += offset;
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

  [[nodiscard]] Tensor allocate(int64_t channels, at::ScalarType type) const {
    return allocate_pixels(field<uint32_t>(TIFFTAG_IMAGELENGTH), field<uint32_t>(TIFFTAG_IMAGEWIDTH), channels, type);
  }

  /// Palette, bilevel, CMYK and YCbCr images, converted by libtiff. Asking for the stored orientation turns nothing.
  Tensor read_as_rgba(int orientation) {
    Tensor pixels = allocate(4, at::kByte);
    check(TIFFReadRGBAImageOriented(tiff_.get(), pixels.size(1), pixels.size(0),
                                    static_cast<uint32_t*>(pixels.data_ptr()), orientation, 1) != 0);
    return pixels;
  }

  /// Grey and RGB values as they are, from strips or tiles, interleaved or in planes.
  Tensor read_samples(at::ScalarType type) {
    const int64_t channels = field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    if (channels > 4) throw InputError("it has {} channels; images may be grey or RGB", channels);
    Tensor pixels = allocate(channels, type);
    const int64_t height = pixels.size(0), width = pixels.size(1);
    const bool tiled = TIFFIsTiled(tiff_.get()) != 0;
    const Tensor block = allocate_pixels(
        tiled ? field<uint32_t>(TIFFTAG_TILELENGTH) : std::min<int64_t>(field<uint32_t>(TIFFTAG_ROWSPERSTRIP), height),
        tiled ? field<uint32_t>(TIFFTAG_TILEWIDTH) : width,
        field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? 1 : channels, type);
    const auto read_block = tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
    uint32_t number = 0;
    for (const Tensor& plane : pixels.split(block.size(2), 2)) {
      for (const Tensor& band : plane.split(block.size(0), 0)) {
        for (const Tensor& part : band.split(block.size(1), 1)) {
          check(read_block(tiff_.get(), number++, block.data_ptr(), static_cast<tmsize_t>(block.nbytes())) > 0);
          part.copy_(block.narrow(0, 0, part.size(0)).narrow(1, 0, part.size(1)));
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
  return bytes.starts_with("II") || bytes.starts_with("MM") ? TiffDecoder(bytes).facts() : TiffFacts{};
}

std::optional<double> microns_in_tags(double pixels_a_unit, bool in_centimetres, const std::string& description) {
  const auto after = [&](const std::string& key) {
    const size_t at = description.find(key), start = at + key.size();
    return at == std::string::npos ? "" : description.substr(start, description.find_first_of("\"\n", start) - start);
  };
  const auto is_micron = [](const std::string& unit) {
    return std::set<std::string>{"micron", "um", "\\u00B5m", "\xC2\xB5m", "\xB5m"}.contains(unit);
  };
  double microns = (in_centimetres ? 1e4 : 25400) / pixels_a_unit;
  if (is_micron(after("\nunit="))) microns = 1 / pixels_a_unit;
  if (const std::string unit = after(" PhysicalSizeXUnit=\""); unit.empty() || is_micron(unit))
    microns = parse_number<double>(after(" PhysicalSizeX=\"")).value_or(microns);
  constexpr double kCoarsestScan = 10;  // Past that it is a printer's setting, such as 72 dots an inch.
  return microns > 0 && microns < kCoarsestScan ? std::optional(microns) : std::nullopt;
}

StoredImage decode_tiff(std::string_view bytes, bool indices) {
  TiffDecoder decoder(bytes);
  StoredImage image = decoder.decode(indices);

  if (const int64_t channels = image.pixels.size(2); channels % 2 == 0 && !indices) {
    const Tensor last = image.pixels.select(2, -1).to(at::kFloat);
    const bool adds_nothing =
        at::equal(last.min(), last.max()) || (decoder.declares_alpha() && is_plain_alpha(image.pixels));
    if (!adds_nothing) image.surplus = counted(channels, "channel");
  }
  if (const int64_t pages = decoder.facts().pages; pages > 1)
    image.surplus = fmt::format("{} pages (a stack of channels, depths or times)", pages);
  return image;
}

}  // namespace lockstep
