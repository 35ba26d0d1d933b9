// Bounds-checked reading of binary data, for the parsers in this folder.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/error.h"

namespace lockstep {

/// Takes bytes from the front of a buffer, and refuses to go past its end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) throw InputError("it is cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  /// Takes an unsigned number of 1 to 8 bytes.
  uint64_t big_endian(int bytes) {
    uint64_t value = 0;
    for (const unsigned char byte : take(bytes)) value = value << 8 | byte;
    return value;
  }

  uint64_t little_endian(int bytes) { return __builtin_bswap64(big_endian(bytes)) >> (64 - 8 * bytes); }

 private:
  std::string_view rest_;
};

}  // namespace lockstep
