#include "train/trainer.h"

#include <torch/version.h>

#include <cmath>

#include "core/console.h"
#include "core/error.h"
#include "core/signals.h"
#include "core/version.h"
#include "train/evaluation.h"

namespace lockstep {
namespace {

constexpr int64_t kGpuRunAhead = 3;

}  // namespace

Trainer::Trainer(Job& job, Group& group, RunFolder& folder, RunIdentity identity)
    : job_(job),
      config_(job.config),
      group_(group),
      folder_(folder),
      identity_(std::move(identity)),
      step_(job, group, job.device.is_cuda() && job.config.train.capture ? cuda::make_recorder() : nullptr),
      clock_(job.clock()) {}

TensorMap Trainer::state() {
  TensorMap state = step_.updater().state();
  state.merge(job_.model.task_state(job_.model.flat()));
  return state;
}

void Trainer::branch(const Checkpoint& checkpoint) {
  const std::string name = fmt::format("the checkpoint of step {}", checkpoint.progress.step);
  copy_tensors(checkpoint.model, job_.model.weights(), name);
  if (const Tensor& average = step_.updater().average(); average.defined()) {
    copy_tensors(checkpoint.average.empty() ? checkpoint.model : checkpoint.average, job_.model.weights(average), name);
  }
  TensorMap wanted = state();
  const auto of_optimizer = [](const auto& entry) { return entry.first.starts_with("optimizer/"); };
  if (std::ranges::any_of(
          wanted, [&](const auto& entry) { return of_optimizer(entry) && !checkpoint.state.contains(entry.first); })) {
    warn("{} has no state for this optimizer, which therefore starts afresh", name);
    std::erase_if(wanted, of_optimizer);
  }
  for (const auto& [key, tensor] : wanted) {
    if (checkpoint.state.contains(key))
      tensor.copy_(checkpoint.state.at(key));  // The loss scale exists only under fp16.
  }
  clock_.step = progress_.step = checkpoint.progress.step;
  clock_.position = progress_.position = checkpoint.progress.position;
}

void Trainer::resume(const Checkpoint& checkpoint) {
  branch(checkpoint);
  progress_ = checkpoint.progress;
  best_ = checkpoint.best;
  saved_step_ = progress_.step;
  earlier_seconds_ = progress_.seconds;
}

Json Trainer::run() {
  catch_stop_signals();
  running_ = {};
  Json result;
  try {
    result = summary(train() == Outcome::kFinished && close() ? "finished" : "stopped");
  } catch (const DivergedError&) {
    folder_.collect_save(true);
    folder_.write_summary(summary("diverged"));
    group_.barrier();
    throw;
  }
  folder_.collect_save(true);
  folder_.write_summary(result);
  group_.barrier();
  return result;
}

Trainer::Outcome Trainer::train() {
  const int64_t last_step = clock_.steps_until(config_.train.duration);
  const auto run_ahead = config_.train.run_ahead.value_or(job_.device.is_cuda() ? kGpuRunAhead : 0);
  const Span& save_every = config_.checkpoint.every;
  log_.emplace(job_, progress_, folder_, last_step);
  Loader loader(*job_.dataset, job_.device, job_.workers,
                job_.plan.from({job_.catalog.splits()[Split::kTrain], config_.seed}, clock_.position));
  for (Stopwatch since_timed_save;;) {
    if (clock_.completes(config_.eval.every) && !agreed_.stop && !validate()) agreed_.stop = true;
    const bool done = clock_.step >= last_step || out_of_patience();
    const bool new_best = progress_.best && progress_.best->step == clock_.step;
    if (done || new_best || agreed_.stop || agreed_.save || clock_.completes(save_every)) save();
    if (agreed_.stop) return Outcome::kStopped;
    if (done) return Outcome::kFinished;

    const bool save_due =
        group_.is_first() && save_every.unit == Span::Unit::kSeconds && since_timed_save.seconds() >= save_every.amount;
    if (save_due) since_timed_save = {};
    queued_.push_back(step_.run(clock_, [&] { return loader.next(); }, {.stop = stop_requested(), .save = save_due}));
    clock_.advance();
    read_results(run_ahead);
    folder_.collect_save(false);
  }
}

void Trainer::read_results(size_t leave) {
  for (; queued_.size() > leave; queued_.pop_front()) {
    const StepResult result = step_.read(queued_.front());
    agreed_ = {agreed_.stop || result.votes.stop, agreed_.save || result.votes.save};
    log_->add(result);
  }
}

bool Trainer::out_of_patience() const {
  return config_.eval.patience && progress_.evaluations_since_best > *config_.eval.patience;
}

/// Scores the raw and the averaged weights, unless that is done for this step. False if a stop cut it short, in which
/// case it has left no trace and is still pending.
bool Trainer::validate() {
  if (progress_.evaluated_step == clock_.step || job_.catalog.splits()[Split::kVal].empty()) return true;
  read_results(0);
  const Stopwatch scoring;
  std::vector<std::tuple<std::string, TensorMap, Json>> candidates{{"raw", job_.model.weights(), {}}};
  if (const Tensor& average = step_.updater().average(); average.defined()) {
    candidates.emplace_back("ema", job_.model.weights(average), Json());
  }
  for (auto& [kind, weights, figures] : candidates) {
    const auto scored = score(Split::kVal, weights);
    if (!scored) return false;
    figures = *scored;
  }
  progress_.evaluated_step = clock_.step;
  ++progress_.evaluations_since_best;
  const Metric& metric = config_.eval.metric;
  for (const auto& [kind, weights, figures] : candidates) {
    log_->add_score(clock_, Split::kVal, kind, figures);
    const double value = figures.at(metric.name), sign = metric.higher_is_better ? 1 : -1;
    if (!std::isfinite(value) || (progress_.best && sign * value <= sign * progress_.best->value)) continue;
    progress_.best = {clock_.step, clock_.epoch(), value, kind};
    progress_.evaluations_since_best = 0;
    best_ = snapshot(weights);
  }
  log_->leave_out(scoring.seconds());
  return true;
}

std::optional<Json> Trainer::score(Split split, const TensorMap& weights) {
  const Tensor in_training = job_.model.flat().clone(), counters = job_.model.counters().clone();
  copy_tensors(weights, job_.model.weights(), "the checkpoint");
  const auto rows = evaluate(job_, group_, job_.catalog.splits()[split]);
  job_.model.flat().copy_(in_training);
  job_.model.counters().copy_(counters);
  return rows ? std::optional(job_.task->score(*rows)) : std::nullopt;
}

void Trainer::save() {
  read_results(0);
  agreed_.save = false;
  if (std::exchange(saved_step_, clock_.step) == clock_.step || !group_.is_first()) return;
  progress_.seconds = earlier_seconds_ + running_.seconds();
  progress_.log_lengths = folder_.log_lengths();
  const Tensor& average = step_.updater().average();
  folder_.save({identity_, progress_, snapshot(job_.model.weights()),
                average.defined() ? snapshot(job_.model.weights(average)) : TensorMap{}, best_, snapshot(state())},
               config_.checkpoint.keep);
}

/// What only the end of a run has comes after its last checkpoint. So a run that is later made longer forgets it, and
/// equals one that was that long from the start.
bool Trainer::close() {
  log_->flush(clock_);
  if (!validate()) return false;
  const Checkpoint last{identity_, progress_, snapshot(job_.model.weights()), {}, best_};
  const WeightsFile best = last.best_file();
  if (!job_.catalog.splits()[Split::kTest].empty()) {
    const auto figures = score(Split::kTest, best.tensors);
    if (!figures) return false;
    test_ = *figures;
    Clock then = clock_;
    then.advance(best.step - clock_.step);
    log_->add_score(then, Split::kTest, best.kind, test_);
  }
  folder_.collect_save(true);
  folder_.write("best.safetensors", best.encode());
  folder_.write("last.safetensors", last.model_file().encode());
  return true;
}

Json Trainer::summary(const char* status) const {
  const double seconds = earlier_seconds_ + running_.seconds();
  Json best;
  if (const auto& found = progress_.best) {
    best = {{"step", found->step},
            {"epoch", found->epoch},
            {"metric", config_.eval.metric.name},
            {"value", found->value},
            {"weights", found->weights}};
  }
  return {{"status", status},
          {"step", progress_.step},
          {"epoch", static_cast<double>(progress_.position) / static_cast<double>(clock_.epoch_size)},
          {"stopped_early", out_of_patience() && clock_.step < clock_.steps_until(config_.train.duration)},
          {"best", best},
          {"test", test_},
          {"skipped_steps", progress_.skipped_steps},
          {"samples", progress_.samples},
          {"seconds", seconds},
          {"samples_per_second", static_cast<double>(progress_.samples) / seconds},
          {"parameters", job_.parameter_count()},
          {"versions", {{"lockstep", version()}, {"torch", TORCH_VERSION}}},
          {"hardware", {{"device", job_.device.kind()}, {"name", job_.device.name()}, {"ranks", group_.size()}}}};
}

}  // namespace lockstep
