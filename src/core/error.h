// The library throws; only `main` turns an error into an exit code.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>  // Messages list things.

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace lockstep {

/// A failure with a message for the user: where, what was found and what to do.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// Bad config, data or arguments.
struct InputError : Error {
  using Error::Error;
};

/// More steps were non-finite than the run allows.
struct DivergedError : Error {
  using Error::Error;
};

/// Another rank stopped answering. That rank knows the real cause.
struct PeerError : Error {
  using Error::Error;
};

/// Calls `read`, whose InputErrors give only a cause, and adds the name of the file to them.
template <class Read>
auto naming(const std::string& file, const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw InputError("cannot read {}: {}", file, error.what());
  }
}

enum ExitCode : uint8_t { kDone = 0, kCrashed = 1, kBadInput = 2, kDiverged = 3, kStopped = 75 };

}  // namespace lockstep
