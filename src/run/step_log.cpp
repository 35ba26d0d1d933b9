#include "run/step_log.h"

#include <cmath>
#include <numeric>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "formats/csv.h"
#include "report/figures.h"

namespace lockstep {
namespace {

double sum_of(const std::vector<double>& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

}  // namespace

StepLog::StepLog(const Job& job, Progress& progress, RunFolder& folder, int64_t last_step)
    : job_(job), progress_(progress), folder_(folder), terms_(job.task->loss_terms()), bar_(last_step) {}

void StepLog::add(const StepResult& result) {
  std::vector<double> losses(terms_.size());
  for (const auto& micro_batch : result.losses)
    std::ranges::transform(losses, micro_batch, losses.begin(), std::plus());
  LogWindow& window = progress_.window;
  window.losses.resize(terms_.size());
  window.rate = result.rate;
  window.loss_scale = result.loss_scale;
  if (result.skipped) {
    ++window.skipped;
    // A finite loss whose scaled gradient overflows is only fp16 finding its scale.
    if (!std::isfinite(sum_of(losses)) || result.loss_scale <= 1) report_skipped(result);
  } else {
    ++window.applied;
    ++progress_.steps_since_evaluation;
    progress_.loss_since_evaluation += sum_of(losses);
    window.gradient_norm += result.gradient_norm;
    std::ranges::transform(window.losses, losses, window.losses.begin(), std::plus());
    ++window.running_steps;
    window.running.resize(result.running.size());
    std::ranges::transform(window.running, result.running, window.running.begin(), std::plus());
  }
  progress_.step = result.clock.step;
  const int64_t samples = result.clock.position - std::exchange(progress_.position, result.clock.position);
  progress_.samples += samples;
  timed_samples_ += samples;
  bar_.update(result.clock, sum_of(losses), result.rate);
  if (result.clock.completes(job_.config.log.every)) flush(result.clock);

  if (const int64_t limit = job_.config.train.max_skipped_steps; progress_.skipped_steps > limit) {
    throw DivergedError(
        "training diverged: by step {}, {} not finite, and train.max_skipped_steps is {}. Their samples are in {}. "
        "Lower optimizer.lr or set train.clip_norm, and start again with --overwrite, or in a new --out with --from a "
        "checkpoint",
        progress_.step, counted(progress_.skipped_steps, "step was", "steps were"), limit,
        (folder_.path() / kSkippedLog).string());
  }
}

void StepLog::report_skipped(const StepResult& result) {
  const auto failed = [](const std::vector<double>& terms) { return !std::isfinite(sum_of(terms)); };
  const bool loss_failed = std::ranges::any_of(result.losses, failed);
  SampleStream stream = job_.stream();
  std::vector<std::string> names;
  for (int64_t number = 0; number < std::ssize(result.losses); ++number) {
    if (loss_failed && !failed(result.losses[number])) continue;
    for (const int64_t id : job_.plan.pick(stream, result.clock.at(result.clock.step - 1), number).ids) {
      names.push_back(job_.catalog.name(id));
    }
  }
  std::string rows = progress_.skipped_steps++ == 0 ? csv_row({"step", "sample"}) : "";
  for (const std::string& name : names) rows += csv_row({std::to_string(result.clock.step), name});
  folder_.append(kSkippedLog, rows);
  say("step {} skipped: its {} is not finite, on {}", result.clock.step, loss_failed ? "loss" : "gradient",
      list_some(names, 4));
}

void StepLog::flush(const Clock& clock) {
  const LogWindow window = std::exchange(progress_.window, {});
  if (window.applied + window.skipped == 0) return;
  const auto mean = [&](double sum) { return sum / static_cast<double>(window.applied); };
  Json figures = {{"loss", mean(sum_of(window.losses))}};
  for (size_t i = 0; terms_.size() > 1 && i < terms_.size(); ++i) figures["loss_" + terms_[i]] = mean(window.losses[i]);
  const std::vector<std::string> metrics = job_.task->running_metrics();
  for (size_t i = 0; i < window.running.size(); ++i)
    figures[metrics[i]] = window.running[i] / static_cast<double>(window.running_steps);
  figures["lr"] = window.rate;
  figures["gradient_norm"] = mean(window.gradient_norm);
  if (job_.model.precision().autocast == at::kHalf) figures["loss_scale"] = window.loss_scale;
  figures["skipped"] = window.skipped;
  const double seconds = timing_.seconds() - std::exchange(left_out_, 0);
  figures["samples_per_second"] = static_cast<double>(std::exchange(timed_samples_, 0)) / seconds;
  figures["data_wait"] = std::exchange(data_wait_, 0) / seconds;
  timing_ = {};
  write(clock, name_of(Split::kTrain), "raw", figures);
}

void StepLog::add_score(const Clock& clock, Split split, const std::string& weights, const Json& figures) {
  write(clock, split == Split::kTrain ? "train_eval" : name_of(split), weights, figures);
  constexpr size_t kFiguresOnALine = 4;
  Json shown;
  for (const auto& [name, value] : figures.items()) {
    if (shown.size() < kFiguresOnALine || name == *job_.config.eval.metric) shown[name] = value;
  }
  say("{:<7} step {}  epoch {:.1f}  {}", name_of(split) + std::string(weights == "ema" ? " ema" : ""), clock.step,
      clock.epoch(), format_figures(shown));
  constexpr size_t kTargetsOnALine = 6;
  if (const Json targets = figures.value("by_target", Json()); targets.size() <= kTargetsOnALine) {
    for (const std::string& line : format_targets(figures)) say("        {}", line);
  }
}

void StepLog::write(const Clock& clock, const char* split, const std::string& weights, const Json& figures) {
  Json record = {{"step", clock.step}, {"epoch", clock.epoch()}, {"split", split}, {"weights", weights}};
  record.update(figures);
  folder_.append(kMetricsLog, to_text(record) + "\n");
}

}  // namespace lockstep
