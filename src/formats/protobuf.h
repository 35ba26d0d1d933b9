// Protocol Buffers' wire format, with no schema: the caller knows the field numbers.
#pragma once

#include <vector>

#include "formats/byte_reader.h"

namespace lockstep {

/// One field, encoded.
std::string proto_number(uint64_t field, uint64_t value);
std::string proto_bytes(uint64_t field, const std::string& bytes);

/// The fields of one message. It refers to the bytes that it was made from.
class ProtoMessage {
 public:
  explicit ProtoMessage(std::string_view bytes);

  /// Each value of a field of bytes, text or messages.
  [[nodiscard]] std::vector<std::string_view> strings(int field) const;

  /// The first of those; empty if there is none.
  [[nodiscard]] std::string_view string(int field) const;

  /// Each value of a field of whole numbers, packed or not.
  [[nodiscard]] std::vector<int64_t> numbers(int field) const;

 private:
  struct Field {
    uint64_t number, wire_type;
    std::string_view bytes;
  };

  std::vector<Field> fields_;
};

}  // namespace lockstep
