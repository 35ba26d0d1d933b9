// Decodes the pages of a TIFF through libtiff. tiff_description.h says how they make up a stack.
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "core/error.h"
#include "core/text.h"
#include "formats/arrays.h"
#include "formats/image/decoders.h"
#include "formats/image/tiff_description.h"

namespace lockstep {
namespace {

/// Widens values of 10, 12 or 14 bits, which lie packed at the start of the 16-bit `block`. Each row starts on a byte.
Tensor unpack_bits(const Tensor& block, int bits) {
  const int64_t row_values = block[0].numel();
  const int64_t row_bytes = (row_values * bits + 7) / 8;
  const auto* packed = static_cast<const uint8_t*>(block.const_data_ptr());

  Tensor unpacked = at::empty_like(block);
  const std::span out(static_cast<uint16_t*>(unpacked.data_ptr()), unpacked.numel());
  for (int64_t row = 0; row < block.size(0); ++row) {
    const uint8_t* next = packed + row * row_bytes;
    uint32_t held = 0;
    int held_bits = 0;
    for (int64_t i = 0; i < row_values; ++i) {
      for (; held_bits < bits; held_bits += 8) held = held << 8U | *next++;
      held_bits -= bits;
      out[row * row_values + i] = (held >> held_bits) & ((1U << bits) - 1);
    }
  }
  return unpacked;
}

/// Reads a TIFF in memory, a page at a time.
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

    const char* text = field<const char*>(TIFFTAG_IMAGEDESCRIPTION);
    description_ = text == nullptr ? "" : text;
    find_pages();
  }

  [[nodiscard]] const std::string& description() const { return description_; }
  [[nodiscard]] int orientation() const { return field<uint16_t>(TIFFTAG_ORIENTATION); }
  [[nodiscard]] bool has_palette() const { return field<uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_PALETTE; }
  [[nodiscard]] int64_t samples() const { return field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL); }

  /// tifffile stores an array of booleans as a fax, in which a set bit is black. Other programs make true white.
  [[nodiscard]] bool shows_true_as_black() const {
    const char* software = field<const char*>(TIFFTAG_SOFTWARE);
    return software != nullptr && std::string_view(software).starts_with("tifffile") &&
           field<uint16_t>(TIFFTAG_BITSPERSAMPLE) == 1 &&
           field<uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_MINISWHITE;
  }

  /// Refuses a file whose pages are not the whole of one stack.
  void require_one_stack() const {
    if (has_larger_page_) throw InputError("it has pages of different sizes; save each image as a file of its own");
    if (is_cut_short_) throw InputError("it is cut short or damaged after page {}", pages_.size());
  }

  /// Thumbnails and the smaller levels of a pyramid do not count.
  [[nodiscard]] int64_t pages() const { return std::max(std::ssize(pages_), hidden_pages(description_)); }

  [[nodiscard]] std::optional<double> microns_per_pixel() const {
    const auto across = field<float>(TIFFTAG_XRESOLUTION);
    const auto down = field<float>(TIFFTAG_YRESOLUTION);
    return microns_in_tags(mean_side(across, down > 0 ? down : across),
                           field<uint16_t>(TIFFTAG_RESOLUTIONUNIT) == RESUNIT_CENTIMETER, description_);
  }

  /// [height, width, channels]. With `indices`, a palette is not applied.
  Tensor read_page(int64_t number, bool indices, const ImageReading& reading) {
    if (number >= std::ssize(pages_)) return read_hidden_page(number, indices, reading);
    if (TIFFCurrentDirOffset(tiff_.get()) != pages_[number])
      check(TIFFSetSubDirectory(tiff_.get(), pages_[number]) != 0);
    return read_pixels(indices, reading);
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

  void find_pages() {
    const auto first_size = page_size();
    pages_ = {TIFFCurrentDirOffset(tiff_.get())};
    if (TIFFLastDirectory(tiff_.get()) != 0) return;

    while (TIFFLastDirectory(tiff_.get()) == 0) {
      is_cut_short_ = TIFFReadDirectory(tiff_.get()) == 0;
      if (is_cut_short_) break;

      if (page_size() >= first_size) pages_.push_back(TIFFCurrentDirOffset(tiff_.get()));
      has_larger_page_ = has_larger_page_ || page_size() > first_size;
    }
    check(TIFFSetDirectory(tiff_.get(), 0) != 0);
  }

  /// ImageJ and tifffile may put a whole stack behind one page, with the planes end to end.
  Tensor read_hidden_page(int64_t number, bool indices, const ImageReading& reading) {
    const Tensor first = read_page(0, indices, reading);
    const uint64_t start = TIFFGetStrileOffset(tiff_.get(), 0) + number * first.nbytes();
    const bool is_plain = pages_.size() == 1 && field<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_NONE &&
                          first.nbytes() == static_cast<size_t>(TIFFScanlineSize(tiff_.get()) * first.size(0)) &&
                          field<uint16_t>(TIFFTAG_PHOTOMETRIC) != PHOTOMETRIC_MINISWHITE;
    if (!is_plain || start + first.nbytes() > bytes_.size())
      throw InputError("it should have {} pages, but page {} is missing; it may be cut short", pages(), number + 1);

    const Tensor plane = tensor_from_bytes(bytes_.substr(start, first.nbytes()), first.sizes(), first.scalar_type());
    return TIFFIsByteSwapped(tiff_.get()) != 0 ? from_big_endian(plane) : plane;
  }

  Tensor read_pixels(bool indices, const ImageReading& reading) {
    const int photometric = field<uint16_t>(TIFFTAG_PHOTOMETRIC);
    const int bits = field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const int format = field<uint16_t>(TIFFTAG_SAMPLEFORMAT);

    const bool is_grey_or_rgb = photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_RGB;
    const bool is_negative = photometric == PHOTOMETRIC_MINISWHITE && bits > 8 && !reading.for_bytes;
    const bool is_plain = bits >= 8 && (indices || is_grey_or_rgb || is_negative);
    if (format == SAMPLEFORMAT_UINT && !is_plain) {
      const Tensor rgba = read_as_rgba(orientation());
      const bool is_grey = photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_MINISWHITE;
      return pages_.size() == 1 || reading.legacy ? rgba : rgba.narrow(2, 0, is_grey ? 1 : 3);
    }

    Tensor values = read_samples(sample_type(format, bits, indices || !reading.legacy), bits);
    if (!is_negative || indices || format != SAMPLEFORMAT_UINT) return values;
    return ((int64_t{1} << bits) - 1) - in_common_type(values);
  }

  /// Storage format 1 could not read the `rarer` types.
  static at::ScalarType sample_type(int format, int bits, bool rarer) {
    using Types = std::map<std::pair<int, int>, at::ScalarType>;
    static const Types kCommon{{{SAMPLEFORMAT_UINT, 8}, at::kByte},
                               {{SAMPLEFORMAT_UINT, 16}, at::kUInt16},
                               {{SAMPLEFORMAT_IEEEFP, 32}, at::kFloat},
                               {{SAMPLEFORMAT_IEEEFP, 64}, at::kDouble}};
    static const Types kRarer{{{SAMPLEFORMAT_UINT, 10}, at::kUInt16}, {{SAMPLEFORMAT_UINT, 12}, at::kUInt16},
                              {{SAMPLEFORMAT_UINT, 14}, at::kUInt16}, {{SAMPLEFORMAT_UINT, 32}, at::kUInt32},
                              {{SAMPLEFORMAT_UINT, 64}, at::kLong},   {{SAMPLEFORMAT_INT, 8}, at::kChar},
                              {{SAMPLEFORMAT_INT, 16}, at::kShort},   {{SAMPLEFORMAT_INT, 32}, at::kInt},
                              {{SAMPLEFORMAT_INT, 64}, at::kLong},    {{SAMPLEFORMAT_IEEEFP, 16}, at::kHalf}};

    if (const auto common = kCommon.find({format, bits}); common != kCommon.end()) return common->second;
    if (const auto other = kRarer.find({format, bits}); rarer && other != kRarer.end()) return other->second;
    throw InputError("a TIFF with such {}-bit samples is not supported; save it as 8-bit, 16-bit or float", bits);
  }

  /// Has libtiff convert a palette, bilevel, CMYK or YCbCr image. Asking for the stored orientation turns nothing.
  Tensor read_as_rgba(int orientation) {
    Tensor pixels = allocate(4, at::kByte);
    check(TIFFReadRGBAImageOriented(tiff_.get(), pixels.size(1), pixels.size(0),
                                    static_cast<uint32_t*>(pixels.data_ptr()), orientation, /*stop=*/1) != 0);
    return pixels;
  }

  /// Reads the values as they are, from strips or tiles, interleaved or in planes.
  Tensor read_samples(at::ScalarType type, int bits) {
    const int64_t channels = samples();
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
          const Tensor values = bits % 8 == 0 ? block : unpack_bits(block, bits);
          part.copy_(values.narrow(0, 0, part.size(0)).narrow(1, 0, part.size(1)));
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
  std::string description_;
  std::vector<uint64_t> pages_;  // Where the tags of each page start.
  bool has_larger_page_ = false, is_cut_short_ = false;
};

/// tifffile cuts an array such as [height, width, 5] into pages along its first axes, whatever those mean.
Stack stack_of_cut_array(TiffDecoder& decoder, const TiffLayout& layout, const ImageReading& reading) {
  std::vector<Tensor> pages;
  for (int64_t number = 0; number < decoder.pages(); ++number) {
    pages.push_back(in_common_type(decoder.read_page(number, /*indices=*/false, reading)));
    require_image_size(pages[0].size(0) * std::ssize(pages), pages[0].size(1), pages[0].size(2));
  }

  const Tensor values = at::stack(pages);
  if (values.numel() != c10::multiply_integers(layout.array_shape))
    throw InputError("its pages do not fit the shape {} that its description gives", layout.array_shape);
  return stack_of_array(values.view(layout.array_shape), layout.array_axes);
}

}  // namespace

int64_t count_pages(std::string_view bytes) { return starts_like_tiff(bytes) ? TiffDecoder(bytes).pages() : 1; }

StoredImage decode_tiff_labels(std::string_view bytes, bool legacy) {
  TiffDecoder decoder(bytes);
  const Tensor labels = decoder.read_page(0, /*indices=*/true, {});
  return {.pixels = decoder.shows_true_as_black() && !legacy ? 255 - labels : labels,
          .orientation = decoder.orientation()};
}

StoredStack open_tiff(std::string_view bytes, const ImageReading& reading) {
  using enum StoredStack::LastChannel;
  const auto decoder = std::make_shared<TiffDecoder>(bytes);
  if (reading.legacy && decoder->samples() > 4) throw InputError("it has {} channels", decoder->samples());
  if (!reading.legacy) decoder->require_one_stack();

  const int64_t pages = reading.legacy ? 1 : decoder->pages();
  const TiffLayout layout = describe_tiff(decoder->description(), pages, decoder->samples(), reading.planes);
  StoredStack stored{.orientation = decoder->orientation(), .microns_per_pixel = decoder->microns_per_pixel()};
  if (!layout.array_shape.empty()) {
    stored.stack = stack_of_cut_array(*decoder, layout, reading);
    return stored;
  }

  // In a stack, a palette only says how ImageJ shows the values.
  const bool indices = pages > 1 && decoder->has_palette() && decoder->description().starts_with("ImageJ");
  const auto plane = [decoder, indices, reading, order = layout.page_of_plane](int64_t number) {
    return decoder->read_page(order.empty() ? number : order[number], indices, reading);
  };
  stored.stack = {.axes = layout.axes, .plane = plane, .channel_names = layout.channel_names};

  if (pages == 1 || decoder->samples() % 2 == 0)
    stored.last_channel = decoder->declares_alpha() ? kMayBeAlpha : kMayBePadding;
  return stored;
}

}  // namespace lockstep
