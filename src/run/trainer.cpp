#include "run/trainer.h"

#include <torch/version.h>

#include "core/console.h"
#include "core/error.h"
#include "core/signals.h"
#include "core/version.h"
#include "distributed/watchdog.h"
#include "report/metrics_reader.h"
#include "report/or_warn.h"
#include "run/device_check.h"
#include "run/illustration.h"

namespace lockstep {
namespace {

constexpr int64_t kGpuRunAhead = 3;

}  // namespace

Trainer::Trainer(Job& job, Group& group, RunFolder& folder, RunRecord record, const MakeRecorder& make_recorder)
    : job_(job),
      config_(job.config),
      group_(group),
      folder_(folder),
      record_(std::move(record)),
      step_(job, group, make_recorder ? make_recorder() : nullptr),
      k_best_(job.config, folder, identity_),
      validator_(job, group, folder, k_best_, step_.updater().average()),
      clock_(job.clock()) {
  job.make_room = [this] { return step_.replayer().make_room_for("an evaluation"); };
}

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
  clock_.plateaus = progress_.plateau.plateaus = checkpoint.progress.plateau.plateaus;
}

void Trainer::resume(const Checkpoint& checkpoint) {
  branch(checkpoint);
  progress_ = checkpoint.progress;
  best_ = checkpoint.best;
  saved_step_ = progress_.step;
  earlier_seconds_ = progress_.seconds;
}

Json Trainer::run(bool profile) {
  if (profile && group_.is_first()) profiler_.emplace(folder_.path() / "profile.json", job_.device.is_cuda());
  catch_stop_signals();
  if (config_.train.time_limit != Span{}) stop_after(config_.train.time_limit.amount);
  running_ = {};
  if (group_.is_first()) {
    reporter_.emplace(folder_, config_.track.wanted() ? config_.resolved().at("track") : Json());
    or_warn("the report has no samples",
            [&] { illustrate_samples(job_).write(folder_.path() / "figures", "samples"); });
  }
  Json result;
  try {
    result = summary(train() == Outcome::kFinished && close() ? "finished" : "stopped");
    for (const std::string& cause : group_.gather_bytes(stop_cause())) {
      if (result["status"] == "stopped" && !cause.empty()) result["stopped_by"] = cause;
    }
  } catch (const DivergedError&) {
    conclude(summary("diverged"));
    throw;
  }
  conclude(result);
  result["warnings"] = console::warnings();
  return result;
}

/// No rank leaves before the first has written all, since a launcher then ends the others.
void Trainer::conclude(const Json& summary) {
  folder_.collect_save(true);
  folder_.write_summary(summary);
  reporter_.reset();
  folder_.write_summary(summary);  // With any warnings of the reporter.
  group_.barrier();
}

Trainer::Outcome Trainer::train() {
  const int64_t last_step = clock_.steps_until(config_.train.duration);
  const auto run_ahead = config_.train.run_ahead.value_or(job_.device.is_cuda() ? kGpuRunAhead : 0);
  const Span& save_every = config_.checkpoint.every;
  log_ = std::make_unique<StepLog>(job_, progress_, folder_, last_step);
  Loader loader(*job_.dataset, job_.device, job_.workers, job_.plan.from(job_.stream(), clock_));
  for (Stopwatch since_timed_save;;) {
    if (clock_.completes(config_.eval.every) && !agreed_.stop && !validate()) agreed_.stop = true;
    const bool done = clock_.step >= last_step || reason_to_stop_early() != nullptr;
    const bool new_best = progress_.best && progress_.best->step == clock_.step;
    if (done || new_best || agreed_.stop || agreed_.save || clock_.completes(save_every)) save();
    if (profiler_ && (done || agreed_.stop)) profiler_->finish();
    if (agreed_.stop) return Outcome::kStopped;
    if (done) return Outcome::kFinished;

    const bool save_due =
        group_.is_first() && save_every.unit == Span::Unit::kSeconds && since_timed_save.seconds() >= save_every.amount;
    if (save_due) since_timed_save = {};
    advance_profiler();
    const auto next_batch = [&] {
      const Stopwatch waiting;
      TensorMap batch = loader.next();
      log_->add_data_wait(waiting.seconds());
      return batch;
    };
    const bool has_news = !step_.replayer().failure().empty() && !record_.capture_failed;
    queued_.push_back(step_.run(clock_, next_batch, {.stop = stop_requested(), .save = save_due || has_news}));
    clock_.advance();
    read_results(run_ahead);
    folder_.collect_save(false);
  }
}

void Trainer::advance_profiler() {
  if (!profiler_) return;
  if (profiler_->is_at_an_edge()) job_.device.synchronize();
  profiler_->next_step();
}

void Trainer::read_results(size_t leave) {
  for (; queued_.size() > leave; queued_.pop_front()) {
    const StepResult result = step_.read(queued_.front());
    agreed_ = {agreed_.stop || result.votes.stop, agreed_.save || result.votes.save};
    watchdog::note_step(result.clock.step);
    log_->add(result);
  }
}

const char* Trainer::reason_to_stop_early() const {
  if (config_.eval.patience && progress_.evaluations_since_best > *config_.eval.patience) return "eval.patience";
  return config_.schedule->has_run_out(job_.model.groups()[0].lr, clock_) ? "schedule.stop_below" : nullptr;
}

/// False if a stop cut it short, in which case it is still pending.
bool Trainer::validate() {
  if (progress_.evaluated_step == clock_.step) return true;
  read_results(0);
  const Stopwatch scoring;
  if (!validator_.validate(clock_, progress_, *log_, best_)) return false;
  clock_.plateaus = progress_.plateau.plateaus;
  log_->leave_out(scoring.seconds());
  return true;
}

/// A rank whose graph has failed runs uncaptured at once, and asks for a checkpoint. There the others follow it.
void Trainer::share_failed_graphs() {
  if (record_.capture_failed) return;
  const std::vector<std::string> failures = group_.gather_bytes(step_.replayer().failure());
  const auto first = std::ranges::find_if_not(failures, &std::string::empty);
  if (first == failures.end()) return;

  const std::string where = group_.size() > 1 ? fmt::format("on rank {}, ", first - failures.begin()) : "";
  warn("{}{}. The run goes on uncaptured, with the right results but more slowly. {}", where, *first, kWhatToReport);
  step_.replayer().stop_capturing();
  record_.capture_failed = true;
  folder_.write_record(record_);
}

void Trainer::save() {
  read_results(0);
  share_failed_graphs();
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
  if (!validate() || !average_the_best()) return false;
  const Checkpoint last{identity_, progress_, snapshot(job_.model.weights()), {}, best_};
  WeightsFile best = last.best_file();
  job_.task->begin_final_scoring();
  const auto tuned = validator_.tune(best.tensors);
  if (!tuned) return false;
  best.run.config.merge_patch(*tuned);
  if (!tuned->empty()) {
    const auto figures = validator_.score(Split::kVal, best.tensors);
    if (!figures) return false;
    tuned_ = {{"config", *tuned}, {"val", *figures}};
    say("tuned   {}\n        val {} {:.4g}, on the samples that these were chosen on", to_text(*tuned),
        *config_.eval.metric, figures->at(*config_.eval.metric).get<double>());
  }
  const bool saving = config_.eval.save_predictions != "none" && !job_.catalog.splits()[Split::kVal].empty();
  if (saving && !validator_.score(Split::kVal, best.tensors, "best")) return false;
  if (!job_.catalog.splits()[Split::kTest].empty()) {
    const auto figures = validator_.score(Split::kTest, best.tensors);
    if (!figures) return false;
    test_ = *figures;

    if (!progress_.best || !progress_.best->tested)
      log_->add_score(clock_.at(best.step), Split::kTest, best.kind, test_);
  }
  folder_.collect_save(true);
  folder_.write("best.safetensors", best.encode());
  folder_.write("last.safetensors", last.model_file().encode());
  if (!group_.is_first()) return true;
  copy_tensors(best.tensors, job_.model.weights(), "the best weights");
  or_warn("the report has no figures of the results", [&] {
    const Exhibits exhibits = illustrate_results(job_);
    if (folder_.is_ours()) exhibits.write(folder_.path() / "figures", "results");
  });
  return true;
}

bool Trainer::average_the_best() {
  if (progress_.k_best.empty()) return true;
  group_.barrier();  // The first rank has written the files.
  for (const std::string kind : {"raw", "ema"}) {
    const auto mean = k_best_.average(progress_, kind);
    if (!mean) continue;
    const auto figures = validator_.score(Split::kVal, mean->tensors);
    if (!figures) return false;
    Json steps;
    for (const KeptWeights& kept : progress_.k_best) {
      if (kept.weights == kind) steps.push_back(kept.step);
    }
    averages_[mean->kind] = {{"steps", steps}, {"val", *figures}};
    say("mean    of the {} best{}: val {} {:.4g}", steps.size(), kind == "ema" ? " ema" : "", *config_.eval.metric,
        figures->at(*config_.eval.metric).get<double>());
    folder_.write((mean->kind + ".safetensors").c_str(), mean->encode());
  }
  return true;
}

/// Unlike the best score, it was not picked for being high.
Json Trainer::last_score() const {
  MetricsReader metrics(folder_.path());
  metrics.catch_up();
  const Series& scores = metrics.series("val", "raw", *config_.eval.metric);
  return scores.empty() ? Json() : Json{{"step", scores.back().step}, {"value", scores.back().value}};
}

Json Trainer::summary(const char* status) const {
  const double seconds = earlier_seconds_ + running_.seconds();
  const char* reason = clock_.step < clock_.steps_until(config_.train.duration) ? reason_to_stop_early() : nullptr;
  Json best;
  if (const auto& found = progress_.best) {
    best = {{"step", found->step},
            {"epoch", found->epoch},
            {"metric", *config_.eval.metric},
            {"value", found->value},
            {"weights", found->weights}};
  }
  return {{"status", status},
          {"step", progress_.step},
          {"epoch", static_cast<double>(progress_.position) / static_cast<double>(clock_.epoch_size)},
          {"stopped_early", reason != nullptr},
          {"stopped_by", reason != nullptr ? Json(reason) : Json()},
          {"best", best},
          {"last", last_score()},
          {"split", job_.catalog.report()},
          {"tuned", tuned_},
          {"averages", averages_},
          {"test", test_},
          {"skipped_steps", progress_.skipped_steps},
          {"samples", progress_.samples},
          {"seconds", seconds},
          {"samples_per_second", static_cast<double>(progress_.samples) / seconds},
          {"peak_gpu_bytes", job_.device.is_cuda() ? Json(cuda::peak_bytes(job_.device.get())) : Json()},
          {"parameters", job_.parameter_count()},
          {"versions", {{"lockstep", version()}, {"torch", TORCH_VERSION}}},
          {"hardware", {{"device", job_.device.kind()}, {"name", job_.device.name()}, {"ranks", group_.size()}}},
          {"skipped_kernels", record_.skipped_kernels},
          {"capture_failed", record_.capture_failed}};
}

}  // namespace lockstep
