#include "formats/arrays.h"

#include <c10/util/safe_numerics.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <regex>

#include "core/files.h"
#include "core/text.h"
#include "formats/byte_reader.h"

namespace lockstep {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr uint64_t kLongestNpyHeader = 4096;

/// Decodes fixed-width text that is padded with zeros: bytes (kind 'S') or UTF-32 (kind 'U').
std::vector<std::string> decode_npy_texts(std::string_view bytes, char kind, size_t letters) {
  const int bytes_per_letter = kind == 'U' ? 4 : 1;

  std::vector<std::string> texts;
  ByteReader reader(bytes);
  while (!reader.rest().empty()) {
    std::u32string wide;
    for (size_t i = 0; i < letters; ++i) wide += static_cast<char32_t>(reader.little_endian(bytes_per_letter));
    wide.resize(wide.find_last_not_of(U'\0') + 1);

    // A path is the standard library's one way from UTF-32 to UTF-8 that is not deprecated.
    texts.push_back(kind == 'U' ? fs::path(wide).string() : std::string(wide.begin(), wide.end()));
  }
  return texts;
}

/// The element types, by NumPy's letter and their width.
const std::map<std::string, at::ScalarType>& npy_types() {
  static const std::map<std::string, at::ScalarType> kTypes{
      {"b1", at::kBool},   {"u1", at::kByte}, {"u2", at::kUInt16}, {"u4", at::kUInt32},
      {"u8", at::kUInt64}, {"i1", at::kChar}, {"i2", at::kShort},  {"i4", at::kInt},
      {"i8", at::kLong},   {"f2", at::kHalf}, {"f4", at::kFloat},  {"f8", at::kDouble}};
  return kTypes;
}

/// What the start of a .npy file says of its array. numpy.lib.format describes it.
struct NpyHeader {
  char kind = 0;  ///< NumPy's letter for the type, such as 'f'.
  int width = 0;  ///< Bytes per number, or letters per text.
  bool big_endian = false;
  bool column_major = false;
  std::vector<int64_t> shape;
  int64_t length = 0;  ///< The bytes before the data.

  [[nodiscard]] at::ScalarType type() const {
    const auto found = npy_types().find(kind + std::to_string(width));
    if (found == npy_types().end()) throw InputError("its element type '{}{}' is not supported", kind, width);
    return found->second;
  }
};

NpyHeader parse_npy_header(std::string_view bytes) {
  if (!starts_like_npy(bytes)) throw InputError("it is not a NumPy .npy file");

  ByteReader reader(bytes.substr(kNpyMagic.size()));
  const char major_version = reader.take(2)[0];
  const uint64_t text_length = reader.little_endian(major_version == 1 ? 2 : 4);
  const std::string text(reader.take(std::min(text_length, kLongestNpyHeader)));

  // The text is a Python dict, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
  static const std::regex kDict(
      R"('descr': *'([<>|=])([a-zA-Z])(\d{0,4})', *'fortran_order': *(\w+), *'shape': *\((.*)\))");
  std::smatch match;
  if (!std::regex_search(text, match, kDict)) throw InputError("it is not a plain array of numbers or text");

  NpyHeader header{.kind = match.str(2)[0],
                   .width = parse_number<int>(match.str(3)).value_or(0),
                   .big_endian = match[1] == ">",
                   .column_major = match[4] == "True",
                   .length = std::ssize(bytes) - std::ssize(reader.rest())};
  if (header.kind == 'O') throw InputError("it holds Python objects; save an array of numbers or of str instead");
  for (const std::string& extent : split_words(match.str(5), ", L")) {  // Python 2 wrote an L after each number.
    header.shape.push_back(parse_number<int64_t>(extent).value_or(-1));
  }
  return header;
}

NpyHeader read_npy_header(File file) {
  file.size = std::min<int64_t>(file.size, 2 * kLongestNpyHeader);
  return parse_npy_header(file.read());
}

}  // namespace

std::vector<int64_t> npy_shape(const File& file) { return read_npy_header(file).shape; }

Tensor from_big_endian(const Tensor& tensor) {
  const Tensor bytes = tensor.reshape({-1, 1}).view(at::kByte);
  return bytes.size(1) == 1 ? tensor : bytes.flip(1).view(tensor.scalar_type()).reshape(tensor.sizes());
}

bool starts_like_npy(std::string_view bytes) { return bytes.starts_with(kNpyMagic); }

void require_size(uint64_t bytes, at::IntArrayRef shape, at::ScalarType type) {
  uint64_t size = at::elementSize(type);
  bool possible = true;
  for (const int64_t extent : shape) possible = possible && extent >= 0 && !c10::mul_overflows(size, extent, &size);
  if (possible && size == bytes) return;

  throw InputError("it has {} bytes of data, which does not fit its shape [{}]; it may be cut short", bytes,
                   fmt::join(shape, ", "));
}

Tensor tensor_from_bytes(std::string_view bytes, at::IntArrayRef shape, at::ScalarType type) {
  require_size(bytes.size(), shape, type);
  Tensor tensor = at::empty(shape, type);
  std::ranges::copy(bytes, static_cast<char*>(tensor.data_ptr()));
  return tensor;
}

Array parse_npy(std::string_view bytes, const MakeTensor& make) {
  const NpyHeader header = parse_npy_header(bytes);
  const std::string_view data = bytes.substr(header.length);

  const bool is_text = header.kind == 'U' || header.kind == 'S';
  if (is_text && !header.big_endian && header.width > 0) {
    return {.texts = decode_npy_texts(data, header.kind, header.width)};
  }

  // An array in column-major order is stored as its transpose.
  std::vector<int64_t> stored_shape = header.shape;
  if (header.column_major) std::ranges::reverse(stored_shape);
  Tensor numbers = make(data, stored_shape, header.type());
  if (header.big_endian) numbers = from_big_endian(numbers);
  if (!header.column_major) return {.numbers = numbers};

  std::vector<int64_t> reversed_axes(header.shape.size());
  std::iota(reversed_axes.rbegin(), reversed_axes.rend(), 0);
  return {.numbers = numbers.permute(reversed_axes)};
}

std::string npy_header(at::IntArrayRef shape, at::ScalarType type) {
  const auto named = std::ranges::find(npy_types(), type, [](const auto& entry) { return entry.second; });
  if (named == npy_types().end()) throw InputError("NumPy has no type for {}", c10::toString(type));

  // The magic, version 1.0, and a length of 246 for the padded text, so that the data starts at byte 256.
  const std::string start("\x93NUMPY\x01\x00\xf6\x00", 10);
  const std::string text =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({},)}}", named->first, fmt::join(shape, ", "));
  return start + fmt::format("{:<245}\n", text);
}

NpyRows::NpyRows(File file) : file_(std::move(file)) {
  const NpyHeader header = read_npy_header(file_);

  shape_ = header.shape;
  type_ = header.type();
  big_endian_ = header.big_endian;
  first_byte_ = header.length;

  if (header.column_major) throw InputError("it is in Fortran order; save numpy.ascontiguousarray of it");
  if (shape_.empty() || shape_[0] <= 0) throw InputError("it has no rows");
  require_size(file_.size - first_byte_, shape_, type_);
  row_bytes_ = (file_.size - first_byte_) / shape_[0];
}

Tensor NpyRows::operator[](int64_t row) const {
  const File part{.name = file_.name,
                  .holder = file_.holder,
                  .offset = file_.offset + first_byte_ + row * row_bytes_,
                  .size = row_bytes_};
  const Tensor numbers = tensor_from_bytes(part.read(), at::IntArrayRef(shape_).slice(1), type_);
  return big_endian_ ? from_big_endian(numbers) : numbers;
}

Array parse_idx(std::string_view bytes) {
  static const std::map<uint64_t, at::ScalarType> kTypes{{0x08, at::kByte}, {0x09, at::kChar},  {0x0b, at::kShort},
                                                         {0x0c, at::kInt},  {0x0d, at::kFloat}, {0x0e, at::kDouble}};

  // The header is two zeros, the type, the number of axes and then each extent.
  ByteReader reader(bytes);
  const auto type = kTypes.find(reader.big_endian(3));
  if (type == kTypes.end()) throw InputError("it is not an IDX file");
  std::vector<int64_t> shape(reader.big_endian(1));
  for (int64_t& extent : shape) extent = static_cast<int64_t>(reader.big_endian(4));

  return {.numbers = from_big_endian(tensor_from_bytes(reader.rest(), shape, type->second))};
}

}  // namespace lockstep
