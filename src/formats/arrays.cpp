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

constexpr uint64_t kLongestNpyHeader = 4096;

Tensor from_big_endian(const Tensor& tensor) {
  const Tensor bytes = tensor.reshape({-1, 1}).view(at::kByte);
  return bytes.size(1) == 1 ? tensor : bytes.flip(1).view(tensor.scalar_type()).reshape(tensor.sizes());
}

/// Fixed-width text: bytes ('S') or UTF-32 ('U'), padded with zeros.
std::vector<std::string> npy_texts(std::string_view bytes, char kind, size_t letters) {
  const int width = kind == 'U' ? 4 : 1;
  std::vector<std::string> texts;
  for (ByteReader reader(bytes); !reader.rest().empty();) {
    std::u32string wide;
    for (size_t i = 0; i < letters; ++i) wide += static_cast<char32_t>(reader.little_endian(width));
    wide.resize(wide.find_last_not_of(U'\0') + 1);
    texts.push_back(kind == 'U' ? fs::path(wide).string() : std::string(wide.begin(), wide.end()));
  }
  return texts;
}

struct NpyHeader {
  explicit NpyHeader(std::string_view bytes) {
    if (!bytes.starts_with("\x93NUMPY")) throw InputError("it is not a NumPy .npy file");
    ByteReader reader(bytes.substr(6));
    const int length_bytes = reader.take(2)[0] == 1 ? 2 : 4;
    const std::string text(reader.take(std::min(reader.little_endian(length_bytes), kLongestNpyHeader)));
    static const std::regex kHeader(
        R"('descr': *'([<>|=])([a-zA-Z])(\d{0,4})', *'fortran_order': *(\w+), *'shape': *\((.*)\))");
    std::smatch match;
    if (!std::regex_search(text, match, kHeader)) throw InputError("it is not a plain array of numbers or text");
    kind = match.str(2)[0];
    if (kind == 'O') throw InputError("it holds Python objects; save an array of numbers or of str instead");
    width = parse_number<int>(match.str(3)).value_or(0);
    big_endian = match[1] == ">";
    column_major = match[4] == "True";
    for (const std::string& extent : split_words(match.str(5), ", L"))
      shape.push_back(parse_number<int64_t>(extent).value_or(-1));
    length = std::ssize(bytes) - std::ssize(reader.rest());
  }

  [[nodiscard]] at::ScalarType type() const {
    static const std::map<std::string, at::ScalarType> kTypes{
        {"b1", at::kBool},   {"u1", at::kByte}, {"u2", at::kUInt16}, {"u4", at::kUInt32},
        {"u8", at::kUInt64}, {"i1", at::kChar}, {"i2", at::kShort},  {"i4", at::kInt},
        {"i8", at::kLong},   {"f2", at::kHalf}, {"f4", at::kFloat},  {"f8", at::kDouble}};
    const auto found = kTypes.find(kind + std::to_string(width));
    if (found == kTypes.end()) throw InputError("its element type '{}{}' is not supported", kind, width);
    return found->second;
  }

  char kind;
  int width;
  bool big_endian, column_major;
  std::vector<int64_t> shape;
  int64_t length;
};

void require_size(uint64_t bytes, at::IntArrayRef shape, at::ScalarType type) {
  uint64_t size = at::elementSize(type);
  bool possible = true;
  for (const int64_t extent : shape) possible = possible && extent >= 0 && !c10::mul_overflows(size, extent, &size);
  if (possible && size == bytes) return;
  throw InputError("it has {} bytes of data, which does not fit its shape [{}]; it may be cut short", bytes,
                   fmt::join(shape, ", "));
}

}  // namespace

Tensor tensor_from_bytes(std::string_view bytes, at::IntArrayRef shape, at::ScalarType type) {
  require_size(bytes.size(), shape, type);
  Tensor tensor = at::empty(shape, type);
  std::ranges::copy(bytes, static_cast<char*>(tensor.data_ptr()));
  return tensor;
}

Array parse_npy(std::string_view bytes) {
  NpyHeader header(bytes);
  bytes.remove_prefix(header.length);
  if ((header.kind == 'U' || header.kind == 'S') && !header.big_endian && header.width > 0)
    return {{}, npy_texts(bytes, header.kind, header.width)};
  std::vector<int64_t> reversed_axes(header.shape.size());
  std::iota(reversed_axes.rbegin(), reversed_axes.rend(), 0);
  if (header.column_major) std::ranges::reverse(header.shape);
  Tensor numbers = tensor_from_bytes(bytes, header.shape, header.type());
  if (header.big_endian) numbers = from_big_endian(numbers);
  return {header.column_major ? numbers.permute(reversed_axes) : numbers};
}

std::string npy_header_for_int32(at::IntArrayRef shape) {
  const std::string text =
      fmt::format("{{'descr': '<i4', 'fortran_order': False, 'shape': ({},)}}", fmt::join(shape, ", "));
  return std::string("\x93NUMPY\x01\x00\xf6\x00", 10) + fmt::format("{:<245}\n", text);
}

NpyRows::NpyRows(File file) : file_(std::move(file)) {
  File start = file_;
  start.size = std::min<int64_t>(start.size, 2 * kLongestNpyHeader);
  const NpyHeader header(start.read());
  std::tie(shape_, type_, big_endian_, first_byte_) =
      std::tuple(header.shape, header.type(), header.big_endian, header.length);
  if (header.column_major) throw InputError("it is in Fortran order; save numpy.ascontiguousarray of it");
  if (shape_.empty() || shape_[0] <= 0) throw InputError("it has no rows");
  row_bytes_ = (file_.size - first_byte_) / shape_[0];
  require_size(file_.size - first_byte_, shape_, type_);
}

Tensor NpyRows::operator[](int64_t row) const {
  const File part{file_.name, file_.holder, file_.offset + first_byte_ + row * row_bytes_, row_bytes_};
  const Tensor numbers = tensor_from_bytes(part.read(), at::IntArrayRef(shape_).slice(1), type_);
  return big_endian_ ? from_big_endian(numbers) : numbers;
}

Array parse_idx(std::string_view bytes) {
  static const std::map<uint64_t, at::ScalarType> kTypes{{0x08, at::kByte}, {0x09, at::kChar},  {0x0b, at::kShort},
                                                         {0x0c, at::kInt},  {0x0d, at::kFloat}, {0x0e, at::kDouble}};
  ByteReader reader(bytes);
  const auto type = kTypes.find(reader.big_endian(3));
  if (type == kTypes.end()) throw InputError("it is not an IDX file");
  std::vector<int64_t> shape(reader.big_endian(1));
  for (int64_t& extent : shape) extent = static_cast<int64_t>(reader.big_endian(4));
  return {from_big_endian(tensor_from_bytes(reader.rest(), shape, type->second))};
}

}  // namespace lockstep
