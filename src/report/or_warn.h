#pragma once

#include <functional>

#include "core/console.h"

namespace lockstep {

/// For work whose failure must not end a run or a sweep.
inline void or_warn(const char* consequence, const std::function<void()>& work) try {
  work();
} catch (const std::exception& error) {
  const std::string_view message = error.what();
  warn("{}: {}", consequence, message.substr(0, message.find('\n')));
}

}  // namespace lockstep
