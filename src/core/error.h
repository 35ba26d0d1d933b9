// The kinds of error, and the exit codes. All code throws, and only `main` turns an error into an exit code.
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

/// The user's config, data or arguments are wrong.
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

/// Calls `read`. If that throws an InputError, puts the name of the file before its message.
template <class Read>
auto naming(const std::string& file, const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw InputError("cannot read {}: {}", file, error.what());
  }
}

/// The program's exit codes. `kStopped` is EX_TEMPFAIL: the run was interrupted, and the same command resumes it.
enum ExitCode : uint8_t { kDone = 0, kCrashed = 1, kBadInput = 2, kDiverged = 3, kStopped = 75 };

}  // namespace lockstep
