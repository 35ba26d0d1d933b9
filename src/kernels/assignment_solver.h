// Solves the least-cost assignment by shortest augmenting paths (Jonker and Volgenant, 1987; for rectangles, Crouse,
// 2016). A CUDA warp and a CPU thread run this same code, in doubles and with the same rule for ties, so they give the
// same answer.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/host_device.h"

namespace lockstep::kernels {

/// A batch of assignment problems. Each one pairs its queries with as many of its targets as `counts` gives.
struct Assignments {
  const float* costs;     ///< [problems, targets, queries]
  const int64_t* counts;  ///< Problem p uses counts[p % images] targets.
  int64_t problems, images;
  int targets, queries;
  double* reals;     ///< Workspace, [problems, 3, longer side].
  int32_t* indices;  ///< Workspace, [problems, 4, longer side].
  int64_t* match;    ///< Out, [problems, queries]: each query's target, or -1.
};

/// A column that the search could go to next.
struct Candidate {
  double distance;
  /// Breaks ties. It is the column's index, plus the number of columns if the column is taken. So a free column wins,
  /// which ends the search sooner.
  int rank;

  [[nodiscard]] LOCKSTEP_HOST_DEVICE bool beats(const Candidate& other) const {
    return distance < other.distance || (distance == other.distance && rank < other.rank);
  }
};

/// Solves one problem. The rows are whichever are fewer, the targets or the queries, and the prices are the dual
/// variables of the rows and the columns.
///
/// A `Team` is the `kSize` threads that divide the columns among them. It provides `member()`, this thread's index;
/// `wait()`, a barrier; and `best(candidate)`, the best of all threads' candidates.
template <class Team>
class AssignmentSolver {
 public:
  LOCKSTEP_HOST_DEVICE AssignmentSolver(const Assignments& all, int64_t problem)
      : costs_(all.costs + problem * all.targets * all.queries),
        match_(all.match + problem * all.queries),
        queries_(all.queries),
        used_(static_cast<int>(all.counts[problem % all.images])),
        rows_(used_ < queries_ ? used_ : queries_),
        columns_(used_ + queries_ - rows_) {
    const int64_t side = all.targets > queries_ ? all.targets : queries_;
    row_price_ = all.reals + 3 * side * problem;
    column_price_ = row_price_ + side;
    distance_ = column_price_ + side;

    column_of_ = all.indices + 4 * side * problem;
    row_of_ = column_of_ + side;
    reached_from_ = row_of_ + side;
    settled_ = reached_from_ + side;
  }

  LOCKSTEP_HOST_DEVICE void solve() {
    for (int j = Team::member(); j < columns_; j += Team::kSize) {
      row_price_[j] = column_price_[j] = 0;
      row_of_[j] = column_of_[j] = -1;
    }
    Team::wait();

    for (int row = 0; row < rows_; ++row) add_row(row);

    for (int q = Team::member(); q < queries_; q += Team::kSize) {
      match_[q] = used_ > queries_ ? column_of_[q] : row_of_[q];
    }
  }

 private:
  /// A cost that is not finite counts as 0, so that the search ends. The loss is then not finite either.
  [[nodiscard]] LOCKSTEP_HOST_DEVICE double cost(int64_t row, int64_t column) const {
    const float value = used_ > queries_ ? costs_[column * queries_ + row] : costs_[row * queries_ + column];
    return fabsf(value) < INFINITY ? value : 0;
  }

  /// Dijkstra's search from `row` to the nearest free column.
  LOCKSTEP_HOST_DEVICE Candidate search(int row) {
    for (int j = Team::member(); j < columns_; j += Team::kSize) {
      distance_[j] = INFINITY;
      settled_[j] = 0;
    }

    for (double so_far = 0;;) {
      // Relax the distances through `row`, and find the nearest column that is not settled.
      Candidate nearest{INFINITY, 2 * columns_};
      for (int j = Team::member(); j < columns_; j += Team::kSize) {
        if (settled_[j] != 0) continue;
        const double distance = so_far + cost(row, j) - row_price_[row] - column_price_[j];
        if (distance < distance_[j]) {
          distance_[j] = distance;
          reached_from_[j] = row;
        }
        const Candidate here{distance_[j], row_of_[j] < 0 ? j : j + columns_};
        if (here.beats(nearest)) nearest = here;
      }

      nearest = Team::best(nearest);
      if (nearest.rank < columns_) return nearest;

      // That column is taken, so the search goes on from the row that holds it.
      const int column = nearest.rank - columns_;
      if (column % Team::kSize == Team::member()) settled_[column] = 1;
      so_far = nearest.distance;
      row = row_of_[column];
    }
  }

  /// Gives `row` a column, and moves other rows to other columns where that is cheaper.
  LOCKSTEP_HOST_DEVICE void add_row(int row) {
    const Candidate end = search(row);

    Team::wait();

    // Update the prices of the rows and the columns that the search has settled.
    for (int j = Team::member(); j < columns_; j += Team::kSize) {
      if (settled_[j] == 0) continue;
      row_price_[row_of_[j]] += end.distance - distance_[j];
      column_price_[j] -= end.distance - distance_[j];
    }
    Team::wait();

    // Walk back along the path and give each row on it the next column. The path ends at the row that had none.
    if (Team::member() == 0) {
      row_price_[row] = end.distance;
      for (int column = end.rank; column >= 0;) {
        const int from = reached_from_[column];
        const int given_up = column_of_[from];
        row_of_[column] = from;
        column_of_[from] = column;
        column = given_up;
      }
    }
    Team::wait();
  }

  const float* costs_;
  int64_t* match_;
  int queries_, used_, rows_, columns_;
  double *row_price_, *column_price_, *distance_;
  int32_t *column_of_, *row_of_, *reached_from_, *settled_;
};

}  // namespace lockstep::kernels
