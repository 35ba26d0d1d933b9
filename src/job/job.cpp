#include "job/job.h"

#include "core/console.h"
#include "core/text.h"
#include "device/out_of_memory.h"
#include "job/machine.h"
#include "job/settled_keys.h"

namespace lockstep {
namespace {

/// Translates the tensors as they are named, or without a wrapper's name if more of them then find their place.
Translation best_translation(const Model& model, const Pretrained& weights, const TensorMap& wanted) {
  const auto count_placed = [&](const Translation& translation) {
    return std::ranges::count_if(translation.tensors, [&](const auto& entry) { return wanted.contains(entry.first); });
  };
  const Translation plain = model.translate(weights.tensors);
  const Translation unwrapped = model.translate(weights.unwrapped());
  return count_placed(unwrapped) > count_placed(plain) ? unwrapped : plain;
}

}  // namespace

Job::Job(RunConfig& config, const Device& device, const Placement& placement, JobStart start)
    : Job(config, device, placement, settle(config, device, placement, std::move(start))) {}

Job::Job(const RunConfig& config, const Device& device, const Placement& placement, Settled settled)
    : config(config),
      device(device),
      placement(placement),
      workers(settled.workers),
      earlier_split(std::move(settled.earlier_split)),
      dataset(std::move(settled.dataset)),
      catalog(std::move(settled.catalog)),
      task(std::move(settled.task)),
      model(explaining_no_memory(kModelTooLarge, [&] { return ModelState(task, config, device.get()); })),
      micro_batch_size(first_micro_batch_size(config.train, placement)),
      eval_batch_size(config.eval.batch_size),
      plan(plan_batches()) {
  if (settled.pretrained) load(*settled.pretrained);
}

void Job::load(const Pretrained& weights) {
  const TensorMap wanted = model.weights();
  const LoadReport report =
      load_pretrained(weights, best_translation(task.model, weights, wanted), wanted, config.task->backbone_prefix());

  for (const auto& entry : task.model.module->named_parameters()) {
    if (entry.value().requires_grad() || std::ranges::count(report.reset, entry.key()) == 0) continue;
    config.model.scope()["pretrained"].refuse(fmt::format(
        "{} has nothing that fits {}, which is frozen and so would stay random", report.source, entry.key()));
  }
  loaded = report;
}

BatchPlan Job::plan_batches() const {
  return BatchPlan({.batch_size = config.train.batch_size,
                    .micro_batch_size = micro_batch_size,
                    .rank = placement.rank,
                    .ranks = placement.ranks,
                    .seed = config.seed,
                    .shared = config.train.sync_norm},
                   dataset->batch_shapes());
}

void Job::set_micro_batch_size(int64_t size) {
  micro_batch_size = size;
  plan = plan_batches();
}

void Job::check_batches() const {
  const bool shared = config.train.sync_norm;
  const Scope option = config.train.scope()["sync_norm"];
  if (shared && !task.model.can_share_norms) option.refuse("this task's norms cannot be shared");
  if (plan.smallest() == 0)
    option.refuse(
        fmt::format("a micro-batch would have fewer samples than the {} ranks that share it", placement.ranks));

  if (plan.variants() > 1 && config.data.mix != "join")
    config.data.scope()["mix"].refuse("batches of several sizes are always drawn from the joined sets");
  task.model.check_micro_batch(plan.smallest() * (shared ? placement.ranks : 1));
}

void Job::check_trainable() const {
  check_batches();

  if (samples(Split::kVal).empty()) {
    if (config.checkpoint.keep_best > 0)
      config.checkpoint.scope()["keep_best"].refuse("ranking the weights needs a validation split");
    if (config.eval.patience) config.eval.scope()["patience"].refuse("early stopping needs a validation split");
  }
  for (const Split split : {Split::kVal, Split::kTest}) {
    if (!samples(split).empty()) dataset->check_scorable(*config.eval.metric, split, samples(split));
  }

  if (config.schedule->stop_below > model.groups()[0].lr)
    config.schedule->scope()["stop_below"].refuse("the rate starts below this, so no step would be taken");
  warn_of_an_odd_schedule();
}

void Job::warn_of_an_odd_schedule() const {
  const int64_t steps = clock().steps_until(config.schedule->end());
  const int64_t warmup = clock().steps_until(config.schedule->warmup);

  const double left_half_way = config.schedule->rate(/*peak=*/1, clock().at(steps / 2));
  if (left_half_way < 1e-3 && warmup < steps / 2)
    warn("half-way through the schedule only {:.0e} of the rate is left, so the rest will change little",
         left_half_way);
  if (warmup > steps && steps > 0)
    warn("schedule.warmup lasts {}, longer than the schedule's {}", counted(warmup, "step"), steps);
}

Metric Job::metric(const std::string& name) const {
  const std::vector<Metric> metrics = task.scorer->metrics();
  return *std::ranges::find(metrics, name, &Metric::name);
}

int64_t Job::parameter_count() const {
  int64_t count = 0;
  for (const Tensor& parameter : task.model.module->parameters()) count += parameter.numel();
  return count;
}

RunIdentity Job::identity() const {
  Json resolved = config.resolved();
  resolved["train"]["micro_batch_size"] = micro_batch_size;

  // Format 1 did not mark its settled keys, and marks on only some would make the others look chosen.
  const bool legacy = earlier_split && earlier_split->reads_as_legacy();
  if (!legacy) resolved = with_settled_keys(resolved, config.scope().ledger().left_open);

  return {.config = resolved,
          .data = catalog->fingerprint(),
          .device = device.kind(),
          .legacy = legacy,
          .known = std::make_shared<KnownSamples>(catalog->known()),
          .path_keys = config.path_keys()};
}

}  // namespace lockstep
