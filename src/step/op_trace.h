// Records the ATen calls that some code makes, to tell whether it can be captured as a CUDA graph.
#pragma once

#include <ATen/record_function.h>

#include <mutex>
#include <string>
#include <vector>

namespace lockstep {

/// While it lives, this records the ATen calls of its thread and of that thread's backward passes. Only one may live at
/// a time. It needs no GPU: work can be captured if two runs give equal `calls()` and no `obstacle()`.
class OpTrace {
 public:
  OpTrace();
  OpTrace(const OpTrace&) = delete;
  OpTrace& operator=(const OpTrace&) = delete;
  ~OpTrace();

  /// The outermost calls, with the types and shapes of tensor arguments and the values of all others.
  [[nodiscard]] const std::vector<std::string>& calls() const { return calls_; }

  /// The first call that makes the host wait for the device unexpectedly, in words; empty if none does.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }

  /// Whether the ATen fallback of a skipped kernel made the host wait. That too rules a capture out.
  [[nodiscard]] bool has_expected_wait() const { return has_expected_wait_; }

 private:
  void note(const at::RecordFunction& call, bool outermost);

  at::CallbackHandle handle_;
  std::mutex mutex_;
  std::vector<std::string> calls_;
  std::string obstacle_;
  bool has_expected_wait_ = false;
};

}  // namespace lockstep
