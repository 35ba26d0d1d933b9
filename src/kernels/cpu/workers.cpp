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
class ExtraThreads {
 public:
  explicit ExtraThreads(int64_t count) {
    for (int64_t number = 0; number < count; ++number) threads_.emplace_back([this, number] { serve(number); });
  }
  ExtraThreads(const ExtraThreads&) = delete;
  ExtraThreads& operator=(const ExtraThreads&) = delete;
  ~ExtraThreads() { start(nullptr); }

  [[nodiscard]] int64_t count() const { return std::ssize(threads_); }

  /// Makes each thread call `job` with its number. A null job ends the threads.
  void start(const c10::function_ref<void(int64_t)>* job) {
    job_ = job;
    busy_ = static_cast<int>(count());
    ++round_;
    round_.notify_all();
  }

  /// Waits until all threads have finished the job.
  void wait() const {
    int left = busy_;
    while (left > 0) {
      busy_.wait(left);
      left = busy_;
    }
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

thread_local std::unique_ptr<ExtraThreads> extra_threads;

/// The range of tasks that one worker takes first. A worker gets the same range in successive passes, and so finds its
/// rows in its own core's cache.
struct alignas(64) TaskQueue {
  std::atomic<int64_t> next;
  int64_t end;
};

}  // namespace

void use_workers(int64_t count) {
  const int64_t more = count - omp_get_max_threads();
  extra_threads = more > 0 ? std::make_unique<ExtraThreads>(more) : nullptr;
}

int64_t worker_count() { return omp_get_max_threads() + (extra_threads ? extra_threads->count() : 0); }

void for_each_task(int64_t tasks, c10::function_ref<void(int64_t task, int64_t worker)> run) {
  const int64_t workers = worker_count();
  if (tasks <= 1 || workers == 1) {
    for (int64_t task = 0; task < tasks; ++task) run(task, 0);
    return;
  }

  std::vector<TaskQueue> queues(workers);
  for (int64_t worker = 0; worker < workers; ++worker) {
    queues[worker].next = divide_up(worker * tasks, workers);
    queues[worker].end = divide_up((worker + 1) * tasks, workers);
  }

  // Each worker empties its own queue, and then takes what the others have left.
  const auto work = [&](int64_t worker) {
    for (int64_t offset = 0; offset < workers; ++offset) {
      TaskQueue& queue = queues[(worker + offset) % workers];
      while (queue.next < queue.end) {
        const int64_t task = queue.next++;
        if (task < queue.end) run(task, worker);
      }
    }
  };

  // The OpenMP team has the first worker numbers, and the extra threads have the last ones.
  const auto work_as_extra_thread = [&](int64_t number) { work(workers - 1 - number); };
  const c10::function_ref<void(int64_t)> job = work_as_extra_thread;
  if (extra_threads) extra_threads->start(&job);
#pragma omp parallel
  work(omp_get_thread_num());
  if (extra_threads) extra_threads->wait();
}

TaskGrid cut_into_tasks(const Axis& rows, const Axis& columns, int64_t copies) {
  const int64_t workers = worker_count();
  const int64_t min_down = divide_up(rows.length, rows.longest);
  const int64_t min_across = divide_up(columns.length, columns.longest);

  const auto cut = [&](int64_t down, int64_t across) {
    return TaskGrid{{rows.length, divide_up(rows.length, down), rows.unit},
                    {columns.length, divide_up(columns.length, across), columns.unit}};
  };

  // Estimates the time that a cut takes: the rounds of tasks, times the work of the largest task.
  const auto duration = [&](const TaskGrid& grid) {
    const int64_t height = grid.rows.longest();
    const int64_t width = grid.columns.longest();
    return divide_up(grid.count() * copies, workers) *
           (height * width + height * rows.preparation + width * columns.preparation);
  };

  // Start with the fewest blocks that are allowed.
  TaskGrid best = cut(min_down, min_across);
  int64_t best_duration = duration(best);
  const auto consider = [&](int64_t down, int64_t across) {
    const TaskGrid grid = cut(std::max(down, min_down), std::max(across, min_across));
    const int64_t taken = duration(grid);
    if (taken < best_duration) {
      best = grid;
      best_duration = taken;
    }
  };

  // Then try each arrangement of as many blocks as keep every worker busy to the end.
  const int64_t wanted = divide_up(round_up(min_down * min_across * copies, workers), copies);
  for (int64_t side = 1; side * side <= wanted; ++side) {
    consider(side, wanted / side);
    consider(wanted / side, side);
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
