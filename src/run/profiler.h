// `lockstep train --profile`, which traces a few training steps with PyTorch's profiler.
#pragma once

#include "core/files.h"

namespace lockstep {

/// Traces a few steps of this thread, once the first ones have warmed up.
class Profiler {
 public:
  Profiler(fs::path trace, bool on_gpu) : trace_(std::move(trace)), on_gpu_(on_gpu) {}

  /// Whether `next_step` is about to start or end the trace, so that all queued steps should be waited for.
  [[nodiscard]] bool is_at_an_edge() const { return steps_ == kWarmUp || steps_ == kWarmUp + kTraced; }

  /// Call it before each step.
  void next_step();

  /// Writes the Chrome trace, and prints the costliest operations. Does nothing a second time.
  void finish();

 private:
  static constexpr int64_t kWarmUp = 3;  // The steps before the trace starts.
  static constexpr int64_t kTraced = 5;

  fs::path trace_;
  bool on_gpu_;
  bool finished_ = false;
  int64_t steps_ = 0;
};

}  // namespace lockstep
