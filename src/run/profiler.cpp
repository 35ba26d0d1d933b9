#include "run/profiler.h"

#include <torch/csrc/autograd/profiler_kineto.h>

#include "core/console.h"
#include "report/or_warn.h"

namespace lockstep {
namespace {

namespace kineto = torch::autograd::profiler;

/// Milliseconds by name: of kernels on a GPU, and else of operators without those that they call.
std::map<std::string, double> own_times(const std::vector<kineto::KinetoEvent>& all, bool on_gpu) {
  std::vector<const kineto::KinetoEvent*> events, open;
  for (const kineto::KinetoEvent& event : all) {
    if ((event.deviceType() == at::kCUDA) == on_gpu && !event.name().starts_with("lockstep ")) events.push_back(&event);
  }
  std::ranges::stable_sort(events, {},
                           [](const auto* event) { return std::pair(event->startThreadId(), event->startNs()); });
  std::map<std::string, double> times;
  for (const kineto::KinetoEvent* event : events) {
    const double time = static_cast<double>(event->durationNs()) / 1e6;
    std::erase_if(open, [&](const auto* outer) {
      return outer->startThreadId() != event->startThreadId() || outer->endNs() <= event->startNs();
    });
    if (!on_gpu && !open.empty()) times[open.back()->name()] -= time;
    times[event->name()] += time;
    open.push_back(event);
  }
  return times;
}

}  // namespace

void Profiler::next_step() {
  if (steps_ == kWarmUp + kTraced) finish();
  if (steps_++ != kWarmUp) return;
  const torch::profiler::impl::ProfilerConfig config(torch::profiler::impl::ProfilerState::KINETO,
                                                     /*report_input_shapes=*/true);
  std::set activities{torch::profiler::impl::ActivityType::CPU};
  if (on_gpu_) activities.insert(torch::profiler::impl::ActivityType::CUDA);
  kineto::prepareProfiler(config, activities);
  kineto::enableProfiler(config, activities);
}

void Profiler::finish() {
  constexpr size_t kShown = 12, kLongestName = 90;
  if (std::exchange(finished_, true)) return;
  if (steps_ <= kWarmUp) {
    warn("--profile needs more than {} steps", kWarmUp);
    return;
  }
  const auto result = kineto::disableProfiler();
  or_warn("the trace is lost", [&] { result->save(trace_); });
  std::vector<std::pair<std::string, double>> costs;
  std::ranges::copy(own_times(result->events(), on_gpu_), std::back_inserter(costs));
  std::ranges::sort(costs, std::greater(), &std::pair<std::string, double>::second);
  double total = 0;
  for (const auto& [name, time] : costs) total += time;
  say("profile {}; milliseconds a step:", trace_.string());
  for (const auto& [name, time] : costs | std::views::take(kShown))
    say("{:10.3f} {:3.0f}%  {}", time / static_cast<double>(steps_ - kWarmUp), 100 * time / total,
        name.substr(0, kLongestName));
}

}  // namespace lockstep
