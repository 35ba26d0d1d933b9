#include "run/profiler.h"

#include <torch/csrc/autograd/profiler_kineto.h>

#include "core/console.h"
#include "report/or_warn.h"

namespace lockstep {
namespace {

namespace kineto = torch::autograd::profiler;

/// The milliseconds spent under each name. On a GPU these are the kernels' times. On the CPU they are the operators'
/// self times, which leave out the operators that they call.
std::map<std::string, double> self_times(const std::vector<kineto::KinetoEvent>& all, bool on_gpu) {
  std::vector<const kineto::KinetoEvent*> events;
  for (const kineto::KinetoEvent& event : all) {
    if ((event.deviceType() == at::kCUDA) == on_gpu && !event.name().starts_with("lockstep ")) events.push_back(&event);
  }
  std::ranges::stable_sort(events, {},
                           [](const auto* event) { return std::pair(event->startThreadId(), event->startNs()); });

  std::map<std::string, double> times;
  std::vector<const kineto::KinetoEvent*> enclosing;  // The calls that have not ended yet, outermost first.
  for (const kineto::KinetoEvent* event : events) {
    const double time = static_cast<double>(event->durationNs()) / 1e6;
    std::erase_if(enclosing, [&](const auto* outer) {
      return outer->startThreadId() != event->startThreadId() || outer->endNs() <= event->startNs();
    });
    if (!on_gpu && !enclosing.empty()) times[enclosing.back()->name()] -= time;
    times[event->name()] += time;
    enclosing.push_back(event);
  }
  return times;
}

void start_tracing(bool on_gpu) {
  const torch::profiler::impl::ProfilerConfig config(torch::profiler::impl::ProfilerState::KINETO,
                                                     /*report_input_shapes=*/true);
  std::set activities{torch::profiler::impl::ActivityType::CPU};
  if (on_gpu) activities.insert(torch::profiler::impl::ActivityType::CUDA);
  kineto::prepareProfiler(config, activities);
  kineto::enableProfiler(config, activities);
}

/// Prints the longest of `times` in milliseconds per step, each with its share of the total.
void print_costliest(const std::map<std::string, double>& times, int64_t steps) {
  constexpr size_t kShown = 12;
  constexpr size_t kLongestName = 90;

  std::vector<std::pair<std::string, double>> costs(times.begin(), times.end());
  std::ranges::sort(costs, std::greater(), &std::pair<std::string, double>::second);
  double total = 0;
  for (const auto& [name, time] : costs) total += time;

  for (const auto& [name, time] : costs | std::views::take(kShown)) {
    say("{:10.3f} {:3.0f}%  {}", time / static_cast<double>(steps), 100 * time / total, name.substr(0, kLongestName));
  }
}

}  // namespace

void Profiler::next_step() {
  if (steps_ == kWarmUp + kTraced) finish();
  if (steps_ == kWarmUp) start_tracing(on_gpu_);
  ++steps_;
}

void Profiler::finish() {
  if (finished_) return;
  finished_ = true;
  if (steps_ <= kWarmUp) {
    warn("--profile needs more than {} steps", kWarmUp);
    return;
  }

  const auto result = kineto::disableProfiler();
  or_warn("the trace is lost", [&] { result->save(trace_); });
  say("profile {}; milliseconds per step:", trace_.string());
  print_costliest(self_times(result->events(), on_gpu_), steps_ - kWarmUp);
}

}  // namespace lockstep
