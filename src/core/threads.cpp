#include "core/threads.h"

#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <future>
#include <vector>

namespace lockstep {
namespace {

cpu_set_t affinity_mask() {
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);
  return cores;
}

}  // namespace

std::optional<int64_t> core_quota(const std::filesystem::path& groups) {
  // Either version of control groups gives the microseconds that may be used in each period, or "max" or -1.
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream version_2(groups / "cpu.max");
  version_2 >> quota >> period;
  if (!version_2) {
    std::ifstream(groups / "cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream(groups / "cpu/cpu.cfs_period_us") >> period;
  }

  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota + period - 1) / period;
}

int64_t usable_cores() {
  static const std::optional<int64_t> kQuota = core_quota("/sys/fs/cgroup");
  const cpu_set_t cores = affinity_mask();
  return std::clamp<int64_t>(CPU_COUNT(&cores), 1, kQuota.value_or(INT64_MAX));
}

std::string describe_cores() {
  const cpu_set_t cores = affinity_mask();
  utsname machine{};
  ::uname(&machine);
  return machine.nodename + std::string(reinterpret_cast<const char*>(&cores), sizeof cores);
}

void parallel_each(int64_t count, int64_t threads, const std::function<void(int64_t)>& work) {
  std::atomic<int64_t> next = 0;
  std::vector<std::future<void>> workers(std::min(threads, count));
  for (auto& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (int64_t i = next++; i < count; i = next++) work(i);
    });
  }
  for (auto& worker : workers) worker.get();
}

}  // namespace lockstep
