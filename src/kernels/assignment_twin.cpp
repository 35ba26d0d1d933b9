// The ATen twin of `assign`: the Hungarian method with dual prices (Kuhn, 1955), on all problems at once. It shares no
// code with assignment_solver.h.
#include "kernels/assignment.h"

namespace lockstep {
namespace {

/// Gives rows their columns, one row after another. Each problem has an extra column, where its searches start.
class HungarianMethod {
 public:
  /// `costs` is float64 [problems, rows, columns], with no more rows than columns.
  explicit HungarianMethod(const Tensor& costs)
      : costs_(at::constant_pad_nd(costs, {0, 1})),
        start_(costs.size(2)),
        row_prices_(costs.new_zeros({costs.size(0), costs.size(1)})),
        column_prices_(costs.new_zeros({costs.size(0), start_ + 1})),
        columns_(at::arange(start_ + 1, costs.options().dtype(at::kLong))),
        row_of_(at::full_like(column_prices_, -1, at::kLong)) {}

  /// Gives `row` a column in each problem for which `wanted`, of shape [problems, 1], is true.
  void add_row(int64_t row, const Tensor& wanted) {
    row_of_.select(1, start_).fill_(row);
    Tensor column = at::full_like(wanted, start_, at::kLong);
    Tensor came_from = at::full_like(row_of_, start_);
    Tensor slack = at::full_like(column_prices_, INFINITY);
    Tensor reached = at::zeros_like(slack, at::kBool);

    // Grow a tree of shortest paths until it reaches a free column.
    Tensor searching = wanted;
    while (searching.any().item<bool>()) {
      reached = reached | (columns_ == column);
      const Tensor reduced = reduced_costs(row_at(column).clamp_min(0));
      const Tensor closer = searching & ~reached & (reduced < slack);
      slack = at::where(closer, reduced, slack);
      came_from = at::where(closer, column, came_from);

      const auto [least, nearest] = slack.masked_fill(reached, INFINITY).min(1, /*keepdim=*/true);
      const Tensor step = at::where(searching, least, 0);
      move_prices(reached, step);
      slack = slack - step;
      column = at::where(searching, nearest, column);
      searching = searching & (row_at(column) >= 0);
    }

    // Each row on the path moves on to the next column.
    while ((column != start_).any().item<bool>()) {
      const Tensor before = came_from.gather(1, column);
      row_of_ = at::where(columns_ == column, row_at(before), row_of_);
      column = before;
    }
  }

  /// Each column's row or -1, as [problems, columns].
  [[nodiscard]] Tensor rows() const { return row_of_.slice(1, 0, start_); }

 private:
  [[nodiscard]] Tensor row_at(const Tensor& column) const { return row_of_.gather(1, column); }

  [[nodiscard]] Tensor reduced_costs(const Tensor& row) const {
    const Tensor own = costs_.gather(1, row.unsqueeze(2).expand({-1, 1, start_ + 1})).squeeze(1);
    return own - row_prices_.gather(1, row) - column_prices_;
  }

  void move_prices(const Tensor& reached, const Tensor& step) {
    const Tensor rows = at::arange(row_prices_.size(1), columns_.options()).unsqueeze(1);
    row_prices_ += (row_of_.masked_fill(~reached, -1).unsqueeze(1) == rows).any(2) * step;
    column_prices_ -= reached * step;
  }

  Tensor costs_;
  int64_t start_;
  Tensor row_prices_, column_prices_, columns_, row_of_;
};

}  // namespace

Tensor plain_assign(const Tensor& costs, const Tensor& counts) {
  // This replaces a cost that is not finite. A step with such a cost is skipped anyway.
  constexpr double kWorstCost = 1e6;
  const ExpectedWaits expected(Kernel::kAssignment);

  const int64_t targets = costs.size(-2);
  const int64_t queries = costs.size(-1);
  const Tensor all =
      costs.to(at::kDouble).nan_to_num(kWorstCost, kWorstCost, kWorstCost).reshape({-1, targets, queries});
  const Tensor used = counts.repeat(all.size(0) / counts.numel()).unsqueeze(1);

  // A target that is left over takes a made-up query, which costs more than any real one. So those are all taken first.
  const Tensor spare =
      (all.amax({1, 2}, /*keepdim=*/true) + 1).expand({-1, targets, std::max<int64_t>(0, targets - queries)});

  HungarianMethod method(at::cat({all, spare}, 2));
  for (int64_t target = 0; target < targets; ++target) method.add_row(target, used > target);
  return method.rows().slice(1, 0, queries).reshape(costs.select(-2, 0).sizes());
}

}  // namespace lockstep
