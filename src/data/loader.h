// Prefetches batches on background threads, as PyTorch's DataLoader does with worker processes.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "data/dataset.h"

namespace lockstep {

/// Loads batches ahead on threads and delivers them in order, on the device. At most `workers` + 1 are in flight.
class Loader {
 public:
  /// Gives the next batch to load, or nothing at the end. It is called on the consumer's thread.
  using Plan = std::function<std::optional<Pick>()>;

  Loader(const Dataset& dataset, const Device& device, int64_t workers, Plan plan);

  /// Waits for the next batch and returns it. If loading it threw, the exception is rethrown here.
  TensorMap next();

 private:
  void request_batch();
  void work(const std::stop_token& stop);

  const Dataset& dataset_;
  const Device& device_;
  Plan plan_;
  std::deque<std::future<TensorMap>> results_;  // In the order of the plan. Only the consumer's thread uses them.

  std::mutex mutex_;  // Guards `jobs_`.
  std::condition_variable_any wake_;
  std::deque<std::packaged_task<TensorMap()>> jobs_;
  std::vector<std::jthread> threads_;  // Last, so that the threads are joined before what they use is destroyed.
};

}  // namespace lockstep
