// A guard around work whose failure must not end a run or a sweep, such as writing a report.
#pragma once

#include <functional>

#include "core/console.h"

namespace lockstep {

/// Calls `work`. If that throws, this warns of the `consequence`, with the first line of the error.
inline void or_warn(const char* consequence, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    warn("{}: {}", consequence, message.substr(0, message.find('\n')));
  }
}

}  // namespace lockstep
