#include "formats/image/assertions.h"

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace lockstep {
namespace {

std::jmp_buf*& way_back() {
  thread_local std::jmp_buf* place = nullptr;
  return place;
}

}  // namespace

// An exception cannot do this: the C library declares that a failed assertion throws none, so its callers cannot
// unwind.
bool passes_assertions(const std::function<void()>& read) {
  std::jmp_buf place;
  if (setjmp(place) != 0) return false;  // NOLINT(modernize-avoid-setjmp-longjmp)

  way_back() = &place;
  try {
    read();
  } catch (...) {
    way_back() = nullptr;
    throw;
  }
  way_back() = nullptr;
  return true;
}

}  // namespace lockstep

/// This takes the place of the C library's function, which `assert` calls.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void __assert_fail(const char* assertion, const char* file, unsigned line, const char*) noexcept {
  if (std::jmp_buf* place = std::exchange(lockstep::way_back(), nullptr))
    std::longjmp(*place, 1);  // NOLINT(modernize-avoid-setjmp-longjmp)

  std::fprintf(stderr, "%s:%u: the assertion `%s' failed\n", file, line, assertion);
  std::abort();
}
