#pragma once

#include <c10/util/Exception.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include "core/error.h"

namespace lockstep {

/// Whether this was thrown because a GPU has no memory left. CUDA's libraries each say that in their own way, and
/// TorchScript keeps only the words. LibTorch drops cuDNN's plans that do not fit, and then finds none.
inline bool is_out_of_gpu_memory(const std::exception& error) {
  static constexpr std::array kSigns{"CUDA out of memory",
                                     "CUDA error: out of memory",
                                     "a kernel did not start: out of memory",
                                     "_ALLOC_FAILED",
                                     "DEVICE_ALLOCATION_FAILED",
                                     "unable to find an engine to execute",
                                     "Unable to find a valid cuDNN algorithm"};
  const auto is_said = [&](const char* sign) { return std::strstr(error.what(), sign) != nullptr; };
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr || std::ranges::any_of(kSigns, is_said);
}

/// Whether LibTorch threw this because the host or a GPU has no memory left.
inline bool is_out_of_memory(const std::exception& error) {
  return is_out_of_gpu_memory(error) || std::strstr(error.what(), "can't allocate memory") != nullptr;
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
