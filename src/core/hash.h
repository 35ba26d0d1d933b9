// Fast, non-cryptographic hashes, for checksums, cache keys and the identity of samples.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lockstep {

/// XXH3 of `bytes`. Pass an earlier hash as `seed` to chain them.
uint64_t hash_bytes(std::string_view bytes, uint64_t seed = 0);

/// The hash as sixteen hexadecimal digits.
std::string to_hex(uint64_t hash);

}  // namespace lockstep
