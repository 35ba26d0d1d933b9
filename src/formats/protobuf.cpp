#include "formats/protobuf.h"

namespace lockstep {
namespace {

enum WireType : uint8_t { kVarint = 0, kEightBytes = 1, kCounted = 2, kFourBytes = 5 };

uint64_t take_varint(ByteReader& reader) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const uint64_t byte = reader.big_endian(1);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  throw InputError("a record is not a protocol buffer");
}

std::string varint(uint64_t value) {
  return value < 0x80 ? std::string(1, static_cast<char>(value)) : static_cast<char>(value | 0x80) + varint(value >> 7);
}

}  // namespace

std::string proto_number(uint64_t field, uint64_t value) { return varint(field << 3 | kVarint) + varint(value); }

std::string proto_bytes(uint64_t field, const std::string& bytes) {
  return varint(field << 3 | kCounted) + varint(bytes.size()) + bytes;
}

ProtoMessage::ProtoMessage(std::string_view bytes) {
  for (ByteReader reader(bytes); !reader.rest().empty();) {
    const uint64_t tag = take_varint(reader), type = tag & 7;
    std::string_view value = reader.rest();
    if (type == kVarint) {
      take_varint(reader);
      value.remove_suffix(reader.rest().size());
    } else if (type == kCounted) {
      value = reader.take(take_varint(reader));
    } else if (type == kEightBytes || type == kFourBytes) {
      value = reader.take(type == kEightBytes ? 8 : 4);
    } else {
      throw InputError("a record is not a protocol buffer");
    }
    fields_.push_back({tag >> 3, type, value});
  }
}

std::vector<std::string_view> ProtoMessage::strings(int field) const {
  std::vector<std::string_view> values;
  for (const auto& [number, type, bytes] : fields_) {
    if (std::cmp_equal(number, field) && type == kCounted) values.push_back(bytes);
  }
  return values;
}

std::string_view ProtoMessage::string(int field) const {
  const auto values = strings(field);
  return values.empty() ? std::string_view() : values[0];
}

std::vector<int64_t> ProtoMessage::numbers(int field) const {
  std::vector<int64_t> values;
  for (const auto& [number, type, bytes] : fields_) {
    if (std::cmp_not_equal(number, field) || (type != kVarint && type != kCounted)) continue;
    for (ByteReader reader(bytes); !reader.rest().empty();) values.push_back(static_cast<int64_t>(take_varint(reader)));
  }
  return values;
}

}  // namespace lockstep
