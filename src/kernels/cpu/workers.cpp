#include "kernels/cpu/workers.h"

#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

extern "C" {
int omp_get_max_threads();  // clang-tidy cannot read GCC's omp.h.
int omp_get_thread_num();
}

namespace lockstep::cpu {
namespace {

/// Threads that work beside LibTorch's OpenMP team. That team cannot simply grow for our kernels: OpenMP would end and
/// start its threads at every change of size.
class Helpers {
 public:
  explicit Helpers(int64_t count) {
    for (int64_t number = 0; number < count; ++number) threads_.emplace_back([this, number] { serve(number); });
  }
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;
  ~Helpers() { start(nullptr); }

  [[nodiscard]] int64_t count() const { return std::ssize(threads_); }

  /// Has each helper call `job` with its number. Null ends them.
  void start(const c10::function_ref<void(int64_t)>* job) {
    job_ = job;
    busy_ = static_cast<int>(count());
    ++round_;
    round_.notify_all();
  }

  void wait() const {
    for (int left = busy_; left > 0; left = busy_) busy_.wait(left);
  }

 private:
  void serve(int64_t number) {
    for (unsigned seen = 0;; ++seen) {
      round_.wait(seen);
      if (job_ == nullptr) return;
      (*job_)(number);
      if (--busy_ == 0) busy_.notify_one();
    }
  }

  const c10::function_ref<void(int64_t)>* job_ = nullptr;
  std::atomic<unsigned> round_ = 0;
  std::atomic<int> busy_ = 0;
  std::vector<std::jthread> threads_;
};

thread_local std::unique_ptr<Helpers> helpers;

/// The tasks that a worker takes first. Neighbouring passes then find their rows in the same core's cache.
struct alignas(64) Share {
  std::atomic<int64_t> next;
  int64_t end;
};

}  // namespace

void use_workers(int64_t count) {
  const int64_t more = count - omp_get_max_threads();
  helpers = more > 0 ? std::make_unique<Helpers>(more) : nullptr;
}

int64_t worker_count() { return omp_get_max_threads() + (helpers ? helpers->count() : 0); }

void for_each_task(int64_t tasks, c10::function_ref<void(int64_t task, int64_t worker)> run) {
  const int64_t workers = worker_count();
  if (tasks <= 1 || workers == 1) {
    for (int64_t task = 0; task < tasks; ++task) run(task, 0);
    return;
  }

  std::vector<Share> shares(workers);
  for (int64_t worker = 0; worker < workers; ++worker) {
    shares[worker].next = divide_up(worker * tasks, workers);
    shares[worker].end = divide_up((worker + 1) * tasks, workers);
  }
  const auto work = [&](int64_t worker) {
    for (int64_t offset = 0; offset < workers; ++offset) {  // Its own share, and then what the others have left.
      Share& share = shares[(worker + offset) % workers];
      while (share.next < share.end) {
        if (const int64_t task = share.next++; task < share.end) run(task, worker);
      }
    }
  };

  const auto help = [&](int64_t number) { work(workers - 1 - number); };
  const c10::function_ref<void(int64_t)> job = help;
  if (helpers) helpers->start(&job);
#pragma omp parallel
  work(omp_get_thread_num());
  if (helpers) helpers->wait();
}

TaskGrid cut_into_tasks(const Axis& rows, const Axis& columns, int64_t copies) {
  const int64_t workers = worker_count();
  const int64_t least_down = divide_up(rows.length, rows.longest),
                least_across = divide_up(columns.length, columns.longest);
  const auto cut = [&](int64_t down, int64_t across) {
    return TaskGrid{{rows.length, divide_up(rows.length, down), rows.unit},
                    {columns.length, divide_up(columns.length, across), columns.unit}};
  };
  const auto duration = [&](const TaskGrid& grid) {
    const int64_t height = grid.rows.longest(), width = grid.columns.longest();
    return divide_up(grid.count() * copies, workers) *
           (height * width + height * rows.preparation + width * columns.preparation);
  };

  // The fewest blocks, or else one of the shapes of as many as keep every worker busy to the end.
  TaskGrid best = cut(least_down, least_across);
  int64_t soonest = duration(best);
  const int64_t wanted = divide_up(round_up(least_down * least_across * copies, workers), copies);
  for (int64_t few = 1; few * few <= wanted; ++few) {
    for (const auto& [down, across] : {std::pair(few, wanted / few), std::pair(wanted / few, few)}) {
      const TaskGrid grid = cut(std::max(down, least_down), std::max(across, least_across));
      if (const int64_t taken = duration(grid); taken < soonest) {
        best = grid;
        soonest = taken;
      }
    }
  }
  return best;
}

Workspace::Workspace(int64_t floats, int64_t parts) : part_size_(round_up(floats, 64 / sizeof(float))) {
  const auto block =
      std::make_shared<c10::DataPtr>(c10::GetCPUAllocator()->allocate(part_size_ * parts * sizeof(float)));
  data_ = static_cast<float*>(block->get());
  owner_ = block;
}

}  // namespace lockstep::cpu
