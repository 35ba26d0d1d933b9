#include "core/threads.h"

#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace lockstep {

int64_t usable_cores() {
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);
  return std::max(1, CPU_COUNT(&cores));
}

std::string describe_cores() {
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);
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
