// The version of what lockstep stores, and the refusal of versions that are newer than this program.
#pragma once

#include <cstdint>
#include <string>

#include "core/error.h"

namespace lockstep {

/// The version of run folders, checkpoints and weights files; docs/formats.md describes it.
inline constexpr int64_t kStorageFormat = 2;

/// A newer format is not damage: nothing may fall back from it or write over it.
struct NewerFormatError : InputError {
  using InputError::InputError;
};

inline void require_known_format(int64_t format, const std::string& file) {
  if (format > kStorageFormat) {
    throw NewerFormatError("{} has format {}, and this lockstep reads up to {}; upgrade lockstep", file, format,
                           kStorageFormat);
  }
}

}  // namespace lockstep
