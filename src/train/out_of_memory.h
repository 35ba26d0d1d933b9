#pragma once

#include <c10/util/Exception.h>

#include <new>

#include "core/error.h"

namespace lockstep {

/// Whether LibTorch threw this because the host or a GPU has no memory left.
inline bool is_out_of_memory(const c10::Error& error) {
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         std::string_view(error.what_without_backtrace()).find("can't allocate memory") != std::string_view::npos;
}

inline constexpr const char* kModelTooLarge =
    "the model itself does not fit in memory, whatever the batch; choose a smaller one, or lower model.width";

/// Calls `work`. If that runs out of memory, `message` takes the place of the usual advice to lower the batch.
template <class Work>
auto explaining_no_memory(const char* message, const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw InputError("{}", message);
  } catch (const c10::Error& error) {
    if (is_out_of_memory(error)) throw InputError("{}", message);
    throw;
  }
}

}  // namespace lockstep
