#include "data/loader.h"

namespace lockstep {

Loader::Loader(const Dataset& dataset, const Device& device, int64_t workers, Plan plan)
    : dataset_(dataset), device_(device), plan_(std::move(plan)) {
  for (int64_t i = 0; i < workers; ++i) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  for (int64_t i = 0; i <= workers; ++i) request_batch();
}

TensorMap Loader::next() {
  TensorMap batch = results_.at(0).get();
  results_.pop_front();
  request_batch();
  return batch;
}

void Loader::request_batch() {
  auto pick = plan_();
  if (!pick) return;

  std::packaged_task<TensorMap()> job([this, pick = std::move(*pick)] { return device_.upload(dataset_.load(pick)); });
  results_.push_back(job.get_future());

  const std::scoped_lock lock(mutex_);
  jobs_.push_back(std::move(job));
  wake_.notify_one();
}

void Loader::work(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const bool has_job = wake_.wait(lock, stop, [&] { return !jobs_.empty(); });
    if (!has_job) return;  // The loader is being destroyed.

    auto job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
  }
}

}  // namespace lockstep
