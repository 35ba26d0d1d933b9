// Recognises the exceptions that mean that memory has run out, so that they can be turned into advice.
#pragma once

#include <c10/util/Exception.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include "core/error.h"

namespace lockstep {

/// Whether `error` was thrown because a GPU has no memory left. This goes by the message, because each CUDA library
/// reports it in its own way and TorchScript keeps only the text. The last two messages arise when LibTorch has dropped
/// all of cuDNN's plans because none fits.
inline bool is_out_of_gpu_memory(const std::exception& error) {
  static constexpr std::array kMessages{"CUDA out of memory",
                                        "CUDA error: out of memory",
                                        "a kernel did not start: out of memory",
                                        "_ALLOC_FAILED",
                                        "DEVICE_ALLOCATION_FAILED",
                                        "unable to find an engine to execute",
                                        "Unable to find a valid cuDNN algorithm"};

  const auto is_in_error = [&](const char* message) { return std::strstr(error.what(), message) != nullptr; };
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr || std::ranges::any_of(kMessages, is_in_error);
}

/// Whether LibTorch threw this because the host or a GPU has no memory left.
inline bool is_out_of_memory(const std::exception& error) {
  return is_out_of_gpu_memory(error) || std::strstr(error.what(), "can't allocate memory") != nullptr;
}

inline constexpr const char* kModelTooLarge =
    "the model itself does not fit in memory, whatever the batch; choose a smaller one, or lower model.width";

/// Calls `work`. If that runs out of memory, `message` takes the place of the default advice to lower the batch.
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
