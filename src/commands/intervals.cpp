#include "commands/intervals.h"

#include <ATen/Parallel.h>
#include <c10/util/ScopeExit.h>

#include <unordered_map>

#include "core/console.h"
#include "core/random.h"
#include "run/evaluation.h"

namespace lockstep {
namespace {

/// A metric that is not a mean over the samples, such as a batch's own F1, changes with the batches. An interval from
/// other batches would be about another number.
void drop_those_that_vary_with_batches(Json& intervals, const Json& metrics, const Json& in_small_batches) {
  for (const auto& [name, value] : metrics.items()) {
    if (!intervals.contains(name)) continue;
    const double width = intervals[name][1].get<double>() - intervals[name][0].get<double>();
    const double tolerance = width / 10 + 1e-5 * std::abs(value.get<double>());
    if (std::abs(in_small_batches.at(name).get<double>() - value.get<double>()) <= tolerance) continue;

    warn("{} changes with the batches, so it has no confidence interval; return a value for each sample", name);
    intervals.erase(name);
  }
}

}  // namespace

TensorMap concatenated(TensorMap first, const TensorMap& second) {
  for (const auto& [name, rows] : second) first[name] = first.contains(name) ? at::cat({first[name], rows}) : rows;
  return first;
}

void Drawable::append(const Drawable& other) {
  int64_t before = 0;
  for (const RowSet& set : sets) before += std::ssize(set);
  for (const RowSet& set : other.sets) {
    for (int64_t& row : sets.emplace_back(set)) row += before;
  }

  rows = concatenated(std::move(rows), other.rows);
  groups += other.groups;
}

Drawable drawable_samples(const Job& job, const SampleIds& ids, TensorMap rows) {
  std::unordered_map<int64_t, int64_t> row_of;
  for (int64_t row = 0; row < std::ssize(ids); ++row) row_of[ids[row]] = row;

  std::vector<RowSet> sets = job.catalog->independent_sets(ids);
  for (RowSet& set : sets) std::ranges::transform(set, set.begin(), [&](int64_t id) { return row_of.at(id); });
  const int64_t groups = std::ssize(sets);
  return {.rows = std::move(rows), .sets = std::move(sets), .groups = groups};
}

Drawable drawable_batches(const Job& job, const SampleIds& ids,
                          const std::function<TensorMap(const std::vector<SampleIds>&)>& evaluate_for_scores) {
  constexpr size_t kMostBlocks = 1000;
  std::vector<SampleIds> groups = job.catalog->independent_sets(ids);
  if (groups.size() > kMostBlocks) Random(/*seed=*/0, Purpose::kEvaluation).shuffle(groups);

  std::vector<SampleIds> blocks(std::min(groups.size(), kMostBlocks));
  for (size_t i = 0; i < groups.size(); ++i)
    std::ranges::copy(groups[i], std::back_inserter(blocks[i % blocks.size()]));

  Drawable drawable{.groups = std::ssize(groups)};
  std::vector<SampleIds> batches;
  for (const SampleIds& block : blocks) {
    RowSet& set = drawable.sets.emplace_back();
    for (SampleIds& batch : cut_into_batches(job, block)) {
      set.push_back(std::ssize(batches));
      batches.push_back(std::move(batch));
    }
  }
  drawable.rows = evaluate_for_scores(batches);
  return drawable;
}

Json describe_intervals(const Job& job, const Json& metrics, const Drawable& drawable,
                        const BootstrapOptions& options) {
  Json result;
  result["intervals"] = Json::object();
  result["bootstrap"] = {
      {"resamples", options.resamples}, {"confidence", options.confidence}, {"groups", drawable.groups}};
  if (drawable.groups < 2) return result;

  const Scorer& scorer = *job.task.scorer_of_results();
  const Rescorer rescorer = scorer.rescorer(drawable.rows);

  // Each resample has a thread to itself. ATen's own threads would also make its sums depend on their number.
  const auto restore = c10::make_scope_exit([threads = at::get_num_threads()] { at::set_num_threads(threads); });
  at::set_num_threads(1);
  result["intervals"] = bootstrap_intervals(metrics, rescorer, drawable.sets, options, job.workers);

  if (scorer.scores_whole_batches())
    drop_those_that_vary_with_batches(result["intervals"], metrics, scorer.score(drawable.rows));
  return result;
}

Scores scores_in(const Json& result) {
  if (!result.contains("bootstrap")) return {result.at("metrics")};
  return {result.at("metrics"), result.at("intervals"), result.at("bootstrap").at("confidence")};
}

}  // namespace lockstep
