// `check`: does all that comes before step 1, and reports what it found.
#include "commands/given_config.h"
#include "core/console.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "core/threads.h"
#include "data/duplicates.h"
#include "job/opening_summary.h"
#include "run/device_check.h"
#include "run/estimate.h"

namespace lockstep {
namespace {

/// Times the host's part of making the first rank's micro-batches, with no model to wait for.
Json time_loader(const Job& job, int64_t batches) {
  int64_t samples = 0;
  int64_t planned = 0;
  const auto next_pick = [&, plan = job.plan.from(job.stream(), job.clock())]() -> std::optional<Pick> {
    if (planned == batches) return std::nullopt;
    ++planned;
    std::optional<Pick> pick = plan();
    if (pick) samples += std::ssize(pick->ids);
    return pick;
  };

  const Stopwatch loading;
  Loader loader(*job.dataset, job.device, job.workers, next_pick);
  for (int64_t i = 0; i < batches; ++i) loader.next();
  const double rate = static_cast<double>(samples) / loading.seconds();

  say("loader  {:.0f} samples/s on {}", rate, counted(job.workers, "thread"));
  return {{"samples_per_second", rate}, {"workers", job.workers}};
}

Json findings_of(const Job& job) {
  Json result = job.dataset->describe();
  for (const Split split : kSplits) {
    const SampleIds& ids = job.samples(split);
    if (ids.empty()) continue;
    Json totals = {{"samples", ids.size()}};
    totals.update(job.dataset->totals(ids));
    result["splits"][name_of(split)] = totals;
  }
  result["split"] = job.catalog->report();
  result["fingerprint"] = job.catalog->fingerprint();

  const Metric metric = job.metric(*job.config.eval.metric);
  result["metric"] = {{"name", metric.name}, {"higher_is_better", metric.higher_is_better}};
  result["parameters"] = job.parameter_count();
  if (job.loaded) result["pretrained"] = job.loaded->to_json();

  result["unreadable"] = job.catalog->skipped();
  result["warnings"] = console::warnings();
  return result;
}

}  // namespace

Json check_run(const Context& context, const TrainRequest& request, const CheckOptions& options) {
  RunConfig config(Scope(assemble_config(request)), context.tasks);
  const Stopwatch opening;
  const Device device(context.device, 0);
  Job job(config, device, context.placement);
  job.check_trainable();

  Group alone({}, device.get());
  choose_kernels_of_run(device, alone, config.train.skip_kernels);

  say_data_and_model(job);
  say_device_and_steps(job);
  Json result = findings_of(job);
  const double opening_seconds = opening.seconds();
  const int64_t opening_bytes = peak_host_bytes();

  if (!options.quick) result["duplicates"] = find_duplicates(*job.dataset, *job.catalog, usable_cores());

  const Stopwatch placing;
  if (options.timed_batches || !options.quick) job.place_data();
  const double placing_seconds = placing.seconds();

  if (options.timed_batches) result["loader"] = time_loader(job, *options.timed_batches);
  if (!options.quick) result["estimate"] = estimate_run(job, opening_seconds + placing_seconds, opening_bytes);
  result["warnings"] = console::warnings();
  return result;
}

Json check_trial(const TaskKinds& tasks, const TrainRequest& request) {
  RunConfig config(Scope(assemble_config(request)), tasks);
  const Device device("cpu", 0);
  const Job job(config, device, Placement{});
  job.check_trainable();

  say_data_and_model(job);
  return findings_of(job);
}

}  // namespace lockstep
