// The least-cost assignment, by shortest augmenting paths (Jonker and Volgenant, 1987; for rectangles, Crouse, 2016).
// A CUDA warp and a CPU thread run this same code, in doubles and with the same rule for ties, so they give one answer.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/host_device.h"

namespace lockstep::kernels {

/// A batch of problems. Each pairs `queries` with the first of `targets`.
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
  int rank;  ///< The column, plus the number of columns if it is taken: a free one ends the search sooner.

  [[nodiscard]] LOCKSTEP_HOST_DEVICE bool beats(const Candidate& other) const {
    return distance < other.distance || (distance == other.distance && rank < other.rank);
  }
};

/// The rows are the shorter side. A `Team` has `kSize` members, which share the columns out; it gives each its
/// `member()`, and has `wait()` for all and `best(candidate)` of all.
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
    for (int q = Team::member(); q < queries_; q += Team::kSize)
      match_[q] = used_ > queries_ ? column_of_[q] : row_of_[q];
  }

 private:
  /// What is not finite counts as 0, so that the search ends. The loss is then not finite either.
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
      const int column = nearest.rank - columns_;
      if (column % Team::kSize == Team::member()) settled_[column] = 1;
      so_far = nearest.distance;
      row = row_of_[column];
    }
  }

  LOCKSTEP_HOST_DEVICE void add_row(int row) {
    const Candidate end = search(row);
    Team::wait();
    for (int j = Team::member(); j < columns_; j += Team::kSize) {
      if (settled_[j] == 0) continue;
      row_price_[row_of_[j]] += end.distance - distance_[j];
      column_price_[j] -= end.distance - distance_[j];
    }
    Team::wait();
    if (Team::member() == 0) {
      row_price_[row] = end.distance;
      for (int column = end.rank; column >= 0;) {  // Back along the path, which ends at the row that had no column.
        const int from = reached_from_[column], given_up = column_of_[from];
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
