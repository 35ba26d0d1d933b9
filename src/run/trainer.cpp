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
#include "run/divergence.h"
#include "run/illustration.h"

namespace lockstep {
namespace {

/// On a GPU the host reads each step's results this many steps late, so that it never makes the device wait.
constexpr int64_t kGpuRunAhead = 3;

/// The label audit's notes are merged at each checkpoint, and after this many steps, so that they stay few.
constexpr int64_t kStepsBetweenMerges = 1000;

}  // namespace

Trainer::Trainer(Job& job, Group& group, RunFolder& folder, RunRecord record, const MakeRecorder& make_recorder)
    : job_(job),
      config_(job.config),
      group_(group),
      folder_(folder),
      record_(std::move(record)),
      step_(job, group, make_recorder ? make_recorder() : nullptr),
      k_best_(job, folder, identity_),
      validator_(job, group, folder, k_best_, step_.updater().average()),
      audit_(job, group),
      results_(job, group, folder, validator_),
      clock_(job.clock()) {
  job.make_room = [this] { return step_.replayer().make_room_for("an evaluation"); };
}

/// What a checkpoint holds beside the weights: the tensors of the optimizer and of the objective.
TensorMap Trainer::state() {
  TensorMap state = step_.updater().state();
  state.merge(job_.model.objective_state(job_.model.flat()));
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
  const auto is_missing = [&](const auto& entry) {
    return of_optimizer(entry) && !checkpoint.state.contains(entry.first);
  };
  if (std::ranges::any_of(wanted, is_missing)) {
    warn("{} has no state for this optimizer, which therefore starts afresh", name);
    std::erase_if(wanted, of_optimizer);
  }
  for (const auto& [key, tensor] : wanted) {
    if (checkpoint.state.contains(key))
      tensor.copy_(checkpoint.state.at(key));  // The loss scale exists only under fp16.
  }

  progress_.step = checkpoint.progress.step;
  progress_.position = checkpoint.progress.position;
  progress_.plateau.plateaus = checkpoint.progress.plateau.plateaus;
  clock_.step = progress_.step;
  clock_.position = progress_.position;
  clock_.plateaus = progress_.plateau.plateaus;
}

void Trainer::resume(const Checkpoint& checkpoint) {
  branch(checkpoint);
  progress_ = checkpoint.progress;
  audit_.resume(checkpoint.state);
  best_weights_ = checkpoint.best;
  saved_step_ = progress_.step;
  earlier_seconds_ = progress_.seconds;
}

Json Trainer::run(bool profile) {
  catch_stop_signals();
  if (config_.train.time_limit != Span{}) stop_after(config_.train.time_limit.amount);
  running_ = {};
  if (group_.is_first()) start_reporting(profile);

  Outcome outcome = Outcome::kStopped;
  try {
    outcome = train();
    if (outcome == Outcome::kFinished) outcome = finish();
  } catch (const DivergedError&) {
    conclude(summary("diverged"));
    throw;
  }

  Json result = summary(outcome == Outcome::kFinished ? "finished" : "stopped");
  for (const std::string& cause : group_.gather_bytes(stop_cause())) {
    if (outcome == Outcome::kStopped && !cause.empty()) result["stopped_by"] = cause;
  }
  conclude(result);
  result["warnings"] = console::warnings();
  return result;
}

Trainer::Outcome Trainer::train() {
  last_step_ = clock_.steps_until(config_.train.duration);
  log_ = std::make_unique<StepLog>(job_, progress_, folder_, last_step_);
  Loader loader(*job_.dataset, job_.device, job_.workers, job_.plan.from(job_.stream(), clock_));
  since_timed_save_ = {};

  while (true) {
    validate_if_due();
    if (is_done() || agreed_.stop || checkpoint_is_due()) save_checkpoint();
    if (is_done() || agreed_.stop) break;  // Saving reads the last results, which may hold a vote to stop.

    train_one_step(loader);
  }

  if (profiler_) profiler_->finish();
  return agreed_.stop ? Outcome::kStopped : Outcome::kFinished;
}

void Trainer::validate_if_due() {
  if (!clock_.completes(config_.eval.every) || agreed_.stop) return;
  try {
    validate();
  } catch (const EvaluationStopped&) {
    agreed_.stop = true;  // The validation is still due when the run resumes.
  }
}

bool Trainer::is_done() const { return clock_.step >= last_step_ || reason_to_stop_early() != nullptr; }

/// The key whose limit has been reached; null if there is none.
const char* Trainer::reason_to_stop_early() const {
  if (config_.eval.patience && progress_.evaluations_since_best > *config_.eval.patience) return "eval.patience";
  return config_.schedule->has_run_out(job_.model.groups()[0].lr, clock_) ? "schedule.stop_below" : nullptr;
}

bool Trainer::checkpoint_is_due() const {
  const bool has_new_best = progress_.best && progress_.best->step == clock_.step;
  return has_new_best || agreed_.save || clock_.completes(config_.checkpoint.every);
}

void Trainer::save_checkpoint() {
  read_results(/*leave_queued=*/0);
  audit_.merge();
  share_failed_graphs();
  agreed_.save = false;
  if (saved_step_ == clock_.step) return;
  saved_step_ = clock_.step;
  if (!group_.is_first()) return;

  progress_.seconds = earlier_seconds_ + running_.seconds();
  progress_.log_lengths = folder_.log_lengths();
  const Tensor& average = step_.updater().average();
  TensorMap whole_state = state();
  whole_state.merge(audit_.state());
  folder_.save({.run = identity_,
                .progress = progress_,
                .model = snapshot(job_.model.weights()),
                .average = average.defined() ? snapshot(job_.model.weights(average)) : TensorMap{},
                .best = best_weights_,
                .state = snapshot(whole_state)},
               config_.checkpoint.keep);
}

void Trainer::train_one_step(Loader& loader) {
  if (profiler_) {
    if (profiler_->is_at_an_edge()) job_.device.synchronize();
    profiler_->next_step();
  }

  const auto next_batch = [&] {
    const Stopwatch waiting;
    TensorMap batch = loader.next();
    log_->add_data_wait(waiting.seconds());
    return batch;
  };
  queued_.push_back(step_.run(clock_, next_batch, cast_votes()));
  clock_.advance();

  read_results(/*leave_queued=*/config_.train.run_ahead.value_or(job_.device.is_cuda() ? kGpuRunAhead : 0));
  if (clock_.step % kStepsBetweenMerges == 0) {
    read_results(/*leave_queued=*/0);
    audit_.merge();
  }
  folder_.check_pending_save();
}

void Trainer::validate() {
  if (progress_.evaluated_step == clock_.step) return;
  read_results(/*leave_queued=*/0);

  const Stopwatch scoring;
  validator_.validate(clock_, progress_, *log_, best_weights_);
  clock_.plateaus = progress_.plateau.plateaus;
  log_->leave_out(scoring.seconds());
}

/// What this rank asks of all. The ranks' wall clocks differ, so only the first one watches the time between
/// checkpoints.
Votes Trainer::cast_votes() {
  const Span& every = config_.checkpoint.every;
  const bool time_is_up =
      group_.is_first() && every.unit == Span::Unit::kSeconds && since_timed_save_.seconds() >= every.amount;
  if (time_is_up) since_timed_save_ = {};

  const bool a_graph_has_failed = !step_.replayer().failure().empty() && !record_.capture_failed;
  return {.stop = stop_requested(), .save = time_is_up || a_graph_has_failed};
}

/// Waits for the oldest steps, until only that many are left in the queue.
void Trainer::read_results(size_t leave_queued) {
  while (queued_.size() > leave_queued) {
    const StepResult result = step_.read(queued_.front());
    audit_.add(queued_.front());
    queued_.pop_front();
    if (result.votes.stop) agreed_.stop = true;
    if (result.votes.save) agreed_.save = true;
    watchdog::note_step(result.clock.step);

    record_skipped_step(job_, result, progress_, folder_);
    log_->add(result);
    refuse_divergence(job_, progress_, folder_);
  }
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

void Trainer::start_reporting(bool profile) {
  if (profile) profiler_.emplace(folder_.path() / "profile.json", job_.device.is_cuda());
  reporter_.emplace(folder_, config_.track.wanted() ? config_.resolved().at("track") : Json());
  or_warn("the report has no samples", [&] { illustrate_samples(job_).write(folder_.path() / "figures", "samples"); });
}

Trainer::Outcome Trainer::finish() try {
  log_->flush(clock_);
  validate();
  results_.average_best_weights(k_best_, progress_);

  const Checkpoint last{
      .run = identity_, .progress = progress_, .model = snapshot(job_.model.weights()), .best = best_weights_};
  WeightsFile best = last.best_file();
  results_.tune(best);
  results_.save_validation_predictions(best);

  results_.list_suspect_labels(audit_, best);
  results_.score_test_split(best);
  const bool test_is_logged = progress_.best && progress_.best->tested;
  if (!results_.test.is_null() && !test_is_logged)
    log_->add_score(clock_.at(best.step), Split::kTest, best.kind, results_.test);

  results_.write(best, last.model_file());
  return Outcome::kFinished;
} catch (const EvaluationStopped&) {
  return Outcome::kStopped;
}

/// No rank leaves before the first has written all, since a launcher then ends the others.
void Trainer::conclude(const Json& summary) {
  folder_.wait_for_pending_save();
  folder_.write_summary(summary);
  reporter_.reset();
  folder_.write_summary(summary);  // With any warnings of the reporter.
  group_.barrier();
}

/// The last validation score. Unlike the best one, it was not picked for being high.
Json Trainer::last_score() const {
  MetricsReader metrics(folder_.path());
  metrics.catch_up();
  const Series& scores = metrics.series("val", "raw", *config_.eval.metric);
  return scores.empty() ? Json() : Json{{"step", scores.back().step}, {"value", scores.back().value}};
}

/// All validation metrics of the best weights.
Json Trainer::best_scores() const {
  if (!results_.tuned.is_null()) return results_.tuned.at("val");
  if (!progress_.best) return {};

  const Json wanted = {{"step", progress_.best->step}, {"split", "val"}, {"weights", progress_.best->weights}};
  for (Json& record : MetricsReader(folder_.path()).catch_up()) {
    if (pick_keys(record, {"step", "split", "weights"}) != wanted) continue;
    for (const char* key : {"step", "epoch", "split", "weights"}) record.erase(key);
    return record;
  }
  return {};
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
          {"split", job_.catalog->report()},
          {"tuned", results_.tuned},
          {"averages", results_.averages},
          {"val", best_scores()},
          {"test", results_.test},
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
