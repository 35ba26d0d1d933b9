// The encoding of elements is in part 5 of the standard, section 7.
#include "formats/image/dicom_lengths.h"

#include <set>

#include "core/error.h"
#include "formats/byte_reader.h"
#include "formats/image/image.h"

namespace lockstep {
namespace {

constexpr uint64_t kDicomMetaGroup = 0x0002, kDicomItemGroup = 0xFFFE, kUndefinedLength = 0xFFFF'FFFF;
constexpr uint64_t kTransferSyntaxTag = 0x0002'0010, kPixelDataTag = 0x7FE0'0010;
constexpr size_t kShortestElement = 8;

/// What comes before an element's value.
struct DicomElement {
  uint64_t tag = 0, length = 0;
  std::string_view type;  ///< Its value representation, if the file states those.
};

/// Whether the element at the start of `bytes` has a value representation, which is two capitals after the tag.
bool states_its_type(std::string_view bytes) {
  return std::ranges::all_of(bytes.substr(4, 2), [](char letter) { return letter >= 'A' && letter <= 'Z'; });
}

DicomElement take_dicom_element(ByteReader& reader, bool may_state_type, bool big_endian) {
  static const std::set<std::string_view> kLongTypes{"OB", "OD", "OF", "OL", "OV", "OW", "SQ",
                                                     "SV", "UC", "UN", "UR", "UT", "UV"};
  const auto take_number = [&](int size) { return big_endian ? reader.big_endian(size) : reader.little_endian(size); };

  const bool has_type = may_state_type && states_its_type(reader.rest());
  const uint64_t group = take_number(2);
  DicomElement element{.tag = group << 16U | take_number(2)};
  if (has_type && group != kDicomItemGroup) element.type = reader.take(2);

  const bool is_long = kLongTypes.contains(element.type);
  if (is_long) reader.take(2);
  element.length = take_number(is_long || element.type.empty() ? 4 : 2);

  if (element.length != kUndefinedLength && element.length > reader.rest().size()) {
    throw InputError("the DICOM file is cut short or damaged, at the element ({:04X},{:04X})", group,
                     element.tag & 0xFFFFU);
  }
  return element;
}

}  // namespace

void require_sound_dicom_lengths(std::string_view bytes) {
  ByteReader reader(bytes.substr(kDicomMarkEnd));
  const auto has_more = [&] { return reader.rest().size() >= kShortestElement; };

  // The first group says how the others are encoded.
  std::string_view syntax;
  while (has_more() && ByteReader(reader.rest()).little_endian(2) == kDicomMetaGroup) {
    const DicomElement element = take_dicom_element(reader, /*may_state_type=*/true, /*big_endian=*/false);
    const std::string_view value = reader.take(element.length);
    if (element.tag == kTransferSyntaxTag) syntax = value;
  }
  if (!has_more() || syntax.starts_with("1.2.840.10008.1.2.1.99")) return;
  const bool big_endian = syntax.starts_with("1.2.840.10008.1.2.2");
  const bool may_state_types = states_its_type(reader.rest());

  // The elements within a sequence follow its start, so they are met in turn. The items of compressed pixels hold none.
  bool in_pixels = false;
  while (has_more()) {
    const DicomElement element = take_dicom_element(reader, may_state_types, big_endian);
    const bool is_item = element.tag >> 16U == kDicomItemGroup;
    if (!is_item) in_pixels = element.tag == kPixelDataTag;

    const bool holds_elements = element.type == "SQ" || (is_item && !in_pixels);
    if (element.length != kUndefinedLength && !holds_elements) reader.take(element.length);
  }
}

}  // namespace lockstep
