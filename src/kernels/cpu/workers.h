// The threads and the temporary memory of the CPU kernels.
//
// A kernel cuts its work into tasks, and a worker is a thread that runs them. Any worker may take any task, so whatever
// decides the order of a sum must follow from the shapes alone. Everything else, such as the size of a block, may
// depend on `worker_count()`.
#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>
#include <memory>

namespace lockstep::cpu {

/// Lets the kernels that this thread calls use `count` threads, if LibTorch has fewer.
void use_workers(int64_t count);

int64_t worker_count();

/// Calls `run(task, worker)` for each task below `tasks`, on all workers. `run` must not throw.
void for_each_task(int64_t tasks, c10::function_ref<void(int64_t task, int64_t worker)> run);

constexpr int64_t divide_up(int64_t count, int64_t part) { return (count + part - 1) / part; }
constexpr int64_t round_up(int64_t count, int64_t multiple) { return divide_up(count, multiple) * multiple; }

struct Range {
  int64_t first, count;

  [[nodiscard]] int64_t end() const { return first + count; }
};

/// Cuts a length into nearly equal blocks of at most about `longest`, each of which starts at a multiple of `unit`.
class Blocks {
 public:
  Blocks(int64_t length, int64_t longest, int64_t unit = 1)
      : length_(length),
        unit_(unit),
        units_(divide_up(length, unit)),
        count_(divide_up(units_, divide_up(longest > 0 ? longest : 1, unit))) {}

  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] int64_t longest() const { return count_ > 0 ? divide_up(units_, count_) * unit_ : 0; }

  Range operator[](int64_t block) const {
    const int64_t first = block * units_ / count_ * unit_;
    const int64_t end = (block + 1) * units_ / count_ * unit_;
    return {first, (end < length_ ? end : length_) - first};
  }

 private:
  int64_t length_, unit_, units_, count_;
};

/// A matrix of results cut into tasks, each of which prepares its own rows' and columns' operands.
struct TaskGrid {
  Blocks rows, columns;

  [[nodiscard]] int64_t count() const { return rows.count() * columns.count(); }
  [[nodiscard]] Range rows_of(int64_t task) const { return rows[task / columns.count() % rows.count()]; }
  [[nodiscard]] Range columns_of(int64_t task) const { return columns[task % columns.count()]; }
};

/// One axis of the matrix that `cut_into_tasks` cuts.
struct Axis {
  int64_t length, longest, unit;  ///< These mean the same as for `Blocks`.
  int64_t preparation;            ///< The work to prepare one row or column, in units of one result's work.
};

/// Returns the cut that the workers finish soonest, when `copies` such matrices are to be computed. Small blocks
/// balance the work well, but prepare the same operands many times.
TaskGrid cut_into_tasks(const Axis& rows, const Axis& columns, int64_t copies = 1);

/// Uninitialised scratch memory for the length of one call: `parts` arrays of `floats` each. Every part starts on a
/// cache line.
class Workspace {
 public:
  explicit Workspace(int64_t floats, int64_t parts = 1);

  float* operator[](int64_t part) const { return data_ + part * part_size_; }

 private:
  int64_t part_size_;
  std::shared_ptr<void> owner_;
  float* data_;
};

}  // namespace lockstep::cpu
