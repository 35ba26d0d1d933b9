// Decodes DICOM through GDCM. The stored values then go through the stages of the standard's part 3, section C.11: the
// rescale to the modality's units, the window, and the inversion of MONOCHROME1.
#include <fmt/ranges.h>
#include <gdcmPixmapReader.h>
#include <gdcmSequenceOfItems.h>
#include <gdcmTrace.h>

#include <mutex>
#include <sstream>

#include "core/error.h"
#include "core/text.h"
#include "formats/arrays.h"
#include "formats/image/assertions.h"
#include "formats/image/decoders.h"
#include "formats/image/dicom_lengths.h"
#include "formats/image/tiff_description.h"

namespace lockstep {
namespace {

/// The elements of a file, or of one item of a sequence in it.
class DicomTags {
 public:
  explicit DicomTags(const gdcm::DataSet& set) : set_(set) {}

  /// Empty if the element is not there.
  [[nodiscard]] std::string_view bytes(uint16_t group, uint16_t element) const {
    const gdcm::ByteValue* value = set_.GetDataElement(gdcm::Tag(group, element)).GetByteValue();
    return value == nullptr ? std::string_view() : std::string_view(value->GetPointer(), value->GetLength());
  }

  /// The values of an element of text, without their padding.
  [[nodiscard]] std::vector<std::string> words(uint16_t group, uint16_t element) const {
    return split_words(bytes(group, element), std::string_view("\\ \0", 3));
  }

  [[nodiscard]] std::string word(uint16_t group, uint16_t element, size_t place = 0) const {
    const std::vector<std::string> all = words(group, element);
    return place < all.size() ? all[place] : "";
  }

  [[nodiscard]] std::optional<double> number(uint16_t group, uint16_t element, size_t place = 0) const {
    return parse_number<double>(word(group, element, place));
  }

  /// An item of a sequence, if there is one with this number from 0.
  [[nodiscard]] std::optional<DicomTags> item(uint16_t group, uint16_t element, size_t number = 0) const {
    if (!set_.FindDataElement(gdcm::Tag(group, element))) return std::nullopt;
    const auto sequence = set_.GetDataElement(gdcm::Tag(group, element)).GetValueAsSQ();
    if (sequence == nullptr || number >= sequence->GetNumberOfItems()) return std::nullopt;
    return DicomTags(sequence->GetItem(number + 1).GetNestedDataSet());
  }

  /// An enhanced file keeps some elements in a sequence of their own, for one frame or for all. Other files have them
  /// at the top.
  [[nodiscard]] DicomTags of_frame(int64_t frame, uint16_t group, uint16_t element) const {
    constexpr uint16_t kFunctionalGroups = 0x5200, kPerFrame = 0x9230, kShared = 0x9229;
    for (const auto& holder : {item(kFunctionalGroups, kPerFrame, frame), item(kFunctionalGroups, kShared)}) {
      if (auto found = holder ? holder->item(group, element) : std::nullopt) return *found;
    }
    return *this;
  }

 private:
  gdcm::DataSet set_;
};

constexpr uint16_t kImageGroup = 0x0028;

/// Grey values, with the range that they could have had.
struct Greys {
  Tensor values;
  double least, most;
};

Greys through_table(const Greys& greys, const DicomTags& table) {
  const auto as_numbers = [&](uint16_t element) {
    const std::string_view bytes = table.bytes(kImageGroup, element);
    return tensor_from_bytes(bytes, {std::ssize(bytes) / 2}, at::kUInt16).to(at::kLong);
  };

  // The descriptor gives the number of entries, the first value that is mapped, and the bits of an entry.
  const Tensor descriptor = as_numbers(0x3002);
  const Tensor entries = as_numbers(0x3006);
  if (descriptor.numel() != 3 || entries.numel() == 0 || entries.numel() % 0x10000 != descriptor[0].item<int64_t>())
    throw InputError("its lookup table of grey values is damaged or unsupported");

  int64_t first = descriptor[1].item<int64_t>();
  if (greys.least < 0) first = static_cast<int16_t>(first);
  const Tensor places = (greys.values.round().to(at::kLong) - first).clamp(0, entries.numel() - 1);
  return {entries.take(places).to(at::kDouble), 0, std::exp2(descriptor[2].item<double>()) - 1};
}

Greys rescaled(const Greys& greys, const DicomTags& tags) {
  if (const auto table = tags.item(kImageGroup, 0x3000)) return through_table(greys, *table);

  const double intercept = tags.number(kImageGroup, 0x1052).value_or(0);
  const double slope = tags.number(kImageGroup, 0x1053).value_or(1);
  const auto [least, most] = std::minmax({greys.least * slope + intercept, greys.most * slope + intercept});
  return {greys.values * slope + intercept, least, most};
}

/// From 0 to 1. A file that has no window is shown over all the values that it could have.
Tensor windowed(const Greys& greys, const DicomTags& tags) {
  const auto over_range = [](const Greys& all) { return (all.values - all.least) / (all.most - all.least); };
  if (const auto table = tags.item(kImageGroup, 0x3010)) return over_range(through_table(greys, *table));

  const std::optional<double> centre = tags.number(kImageGroup, 0x1050);
  const std::optional<double> width = tags.number(kImageGroup, 0x1051);
  if (!centre || !width || *width <= 0) return over_range(greys);

  const std::string function = tags.word(kImageGroup, 0x1056);
  if (function == "SIGMOID") return (4 * (greys.values - *centre) / *width).sigmoid();
  if (function == "LINEAR_EXACT" || *width <= 1) return ((greys.values - *centre) / *width + 0.5).clamp(0, 1);
  return ((greys.values - (*centre - 0.5)) / (*width - 1) + 0.5).clamp(0, 1);
}

class DicomDecoder {
 public:
  DicomDecoder(std::string_view bytes, DicomWindow window) : tags_(read(bytes)) {
    // The values of CT and PET mean the same in every file, and a window would hide most of them.
    const std::string modality = tags_.word(0x0008, 0x0060);
    const bool is_calibrated = modality == "CT" || modality == "PT";
    uses_window_ = window == DicomWindow::kAlways || (window == DicomWindow::kUnlessCalibrated && !is_calibrated);
    decode_frames();
  }

  [[nodiscard]] int64_t frames() const { return stored_.size(0); }
  [[nodiscard]] bool is_a_film() const { return !tags_.bytes(0x0018, 0x1063).empty(); }
  [[nodiscard]] std::string patient() const { return fmt::to_string(fmt::join(tags_.words(0x0010, 0x0020), " ")); }

  [[nodiscard]] std::optional<double> microns_per_pixel() const {
    const DicomTags measures = tags_.of_frame(0, kImageGroup, 0x9110);
    const std::optional<double> down = measures.number(kImageGroup, 0x0030, 0);
    const std::optional<double> across = measures.number(kImageGroup, 0x0030, 1);
    if (!down || !across || *across <= 0 || *down <= 0) return std::nullopt;
    return 1000 * mean_side(*across, *down);
  }

  [[nodiscard]] Tensor frame(int64_t number) const {
    using Photometric = gdcm::PhotometricInterpretation;
    Tensor stored = in_common_type(stored_[number]);
    switch (image().GetPhotometricInterpretation()) {
      case Photometric::MONOCHROME1:
        return grey_frame(stored, number, /*inverted=*/true);
      case Photometric::MONOCHROME2:
        return grey_frame(stored, number, /*inverted=*/false);
      case Photometric::PALETTE_COLOR:
        return through_palette(stored);
      case Photometric::YBR_FULL:
      case Photometric::YBR_FULL_422:
        return from_luma_and_chroma(stored);
      case Photometric::RGB:
      case Photometric::YBR_ICT:  // JPEG 2000's decoder has undone these two.
      case Photometric::YBR_RCT:
        return stored;
      default:
        throw InputError("DICOM of the colour model {} is not supported", tags_.word(kImageGroup, 0x0004));
    }
  }

 private:
  [[nodiscard]] const gdcm::Pixmap& image() const { return reader_.GetPixmap(); }

  const gdcm::DataSet& read(std::string_view bytes) {
    static std::once_flag silenced;
    std::call_once(silenced, [] {
      gdcm::Trace::WarningOff();
      gdcm::Trace::ErrorOff();
    });

    require_sound_dicom_lengths(bytes);
    std::istringstream stream{std::string(bytes)};
    reader_.SetStream(stream);
    if (!reader_.Read()) throw InputError("it is a DICOM file with no image, or a damaged one");
    return reader_.GetFile().GetDataSet();
  }

  /// Fills in `stored_`, as [frames, height, width, samples].
  void decode_frames() {
    static const std::map<int, at::ScalarType> kUnsigned{{8, at::kByte}, {16, at::kUInt16}, {32, at::kUInt32}};
    static const std::map<int, at::ScalarType> kSigned{{8, at::kChar}, {16, at::kShort}, {32, at::kInt}};
    const gdcm::PixelFormat& format = image().GetPixelFormat();
    const auto& types = format.GetPixelRepresentation() == 0 ? kUnsigned : kSigned;
    if (!types.contains(format.GetBitsAllocated()))
      throw InputError("DICOM with {}-bit pixels is not supported", format.GetBitsAllocated());

    const int64_t frames = image().GetNumberOfDimensions() > 2 ? image().GetDimension(2) : 1;
    const int64_t height = image().GetRows();
    const int64_t width = image().GetColumns();
    const int64_t samples = format.GetSamplesPerPixel();
    const Tensor buffer = allocate_pixels(frames * height, width, samples, types.at(format.GetBitsAllocated()));

    if (buffer.nbytes() != image().GetBufferLength() || !image().GetBuffer(static_cast<char*>(buffer.data_ptr())))
      throw InputError("its DICOM pixels are cut short, damaged, or compressed in a way that is not supported");

    const bool in_planes = image().GetPlanarConfiguration() == 1;
    stored_ = in_planes ? buffer.view({frames, samples, height, width}).permute({0, 2, 3, 1})
                        : buffer.view({frames, height, width, samples});
  }

  [[nodiscard]] Tensor grey_frame(const Tensor& stored, int64_t number, bool inverted) const {
    const gdcm::PixelFormat& format = image().GetPixelFormat();
    const Greys all{stored.to(at::kDouble), static_cast<double>(format.GetMin()), static_cast<double>(format.GetMax())};
    const Greys greys = rescaled(all, tags_.of_frame(number, kImageGroup, 0x9145));

    // An 8-bit picture, such as a screen capture, stays one.
    const bool is_picture = stored.scalar_type() == at::kByte && greys.least == all.least && greys.most == all.most;
    if (!uses_window_ && !is_picture)
      return (inverted ? greys.least + greys.most - greys.values : greys.values).to(at::kFloat);

    const Tensor shares = windowed(greys, tags_.of_frame(number, kImageGroup, 0x9132));
    const Tensor shown = inverted ? 1 - shares : shares;
    return is_picture ? (255 * shown).round().to(at::kByte) : shown.to(at::kFloat);
  }

  [[nodiscard]] Tensor through_palette(const Tensor& indices) const {
    const Tensor first = tensor_from_bytes(tags_.bytes(kImageGroup, 0x1101), {3}, at::kUInt16).to(at::kLong)[1];
    std::vector<Tensor> colours;
    for (const uint16_t element : {0x1201, 0x1202, 0x1203}) {
      const std::string_view bytes = tags_.bytes(kImageGroup, element);
      if (bytes.empty()) throw InputError("DICOM with a segmented palette is not supported");

      const Tensor entries = tensor_from_bytes(bytes, {std::ssize(bytes) / 2}, at::kUInt16).to(at::kInt);
      colours.push_back(entries.take((indices.to(at::kLong) - first).clamp(0, entries.numel() - 1)));
    }
    return to_bytes(at::cat(colours, /*dim=*/2), kFullWhite);
  }

  /// The formula of JPEG, which DICOM takes over.
  static Tensor from_luma_and_chroma(const Tensor& stored) {
    if (stored.scalar_type() != at::kByte || stored.size(2) != 3)
      throw InputError("DICOM in YBR is supported only with 8 bits");
    const std::vector<Tensor> parts = stored.to(at::kFloat).unbind(2);
    const Tensor blue = parts[1] - 128;
    const Tensor red = parts[2] - 128;
    const Tensor rgb =
        at::stack({parts[0] + 1.402 * red, parts[0] - 0.344136 * blue - 0.714136 * red, parts[0] + 1.772 * blue}, 2);
    return rgb.round().clamp(0, 255).to(at::kByte);
  }

  gdcm::PixmapReader reader_;
  DicomTags tags_;
  bool uses_window_ = false;
  Tensor stored_;
};

/// Runs code that calls GDCM, which reports damage by exceptions of many types and by assertions.
void with_gdcm(const std::function<void()>& read) try {
  if (!passes_assertions(read)) throw InputError("damaged or unsupported DICOM");
} catch (const InputError&) {
  throw;
} catch (const std::exception& error) {
  throw InputError("damaged or unsupported DICOM: {}", first_line(fmt::format("{}.", error.what())));
}

}  // namespace

StoredStack open_dicom(std::string_view bytes, DicomWindow window) {
  StoredStack stored;
  with_gdcm([&] {
    const auto decoder = std::make_shared<const DicomDecoder>(bytes, window);
    const auto plane = [decoder](int64_t number) {
      Tensor frame;
      with_gdcm([&] { frame = decoder->frame(number); });
      return frame;
    };
    stored = {.stack = {.axes = {{decoder->is_a_film() ? 'T' : Stack::kUnnamed, decoder->frames()}}, .plane = plane},
              .microns_per_pixel = decoder->microns_per_pixel(),
              .patient = decoder->patient()};
  });
  return stored;
}

}  // namespace lockstep
