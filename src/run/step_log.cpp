#include "run/step_log.h"

#include <numeric>

#include "core/console.h"
#include "report/figures.h"

namespace lockstep {
namespace {

double sum_of(const std::vector<double>& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

void add_to(std::vector<double>& sums, const std::vector<double>& values) {
  sums.resize(values.size());
  std::ranges::transform(sums, values, sums.begin(), std::plus());
}

}  // namespace

StepLog::StepLog(const Job& job, Progress& progress, RunFolder& folder, int64_t last_step)
    : job_(job), progress_(progress), folder_(folder), objective_(job.task.objective->description), bar_(last_step) {}

void StepLog::add(const StepResult& result) {
  std::vector<double> losses;
  for (const std::vector<double>& of_micro_batch : result.losses) add_to(losses, of_micro_batch);

  LogWindow& window = progress_.window;
  window.losses.resize(losses.size());
  window.rate = result.rate;
  window.loss_scale = result.loss_scale;
  if (result.skipped) {
    ++window.skipped;
  } else {
    ++window.applied;
    ++window.running_steps;
    window.gradient_norm += result.gradient_norm;
    add_to(window.losses, losses);
    add_to(window.running, result.running);

    ++progress_.steps_since_evaluation;
    progress_.loss_since_evaluation += sum_of(losses);
  }

  const int64_t samples = result.clock.position - progress_.position;
  progress_.step = result.clock.step;
  progress_.position = result.clock.position;
  progress_.samples += samples;
  timed_samples_ += samples;

  bar_.update(result.clock, sum_of(losses), result.rate);
  if (result.clock.completes(job_.config.log.every)) flush(result.clock);
}

void StepLog::flush(const Clock& clock) {
  const LogWindow window = progress_.window;
  progress_.window = {};
  if (window.applied + window.skipped == 0) return;

  Json metrics = training_metrics(window);
  metrics.update(take_timings());
  write(clock, name_of(Split::kTrain), "raw", metrics);
}

/// The means over the steps of the window.
Json StepLog::training_metrics(const LogWindow& window) const {
  const auto mean = [&](double sum) { return sum / static_cast<double>(window.applied); };
  const std::vector<std::string>& terms = objective_.terms;

  Json metrics = {{"loss", mean(sum_of(window.losses))}};
  if (terms.size() > 1) {
    for (size_t i = 0; i < terms.size(); ++i) metrics["loss_" + terms[i]] = mean(window.losses[i]);
  }
  for (size_t i = 0; i < window.running.size(); ++i)
    metrics[objective_.running_metrics[i]] = window.running[i] / static_cast<double>(window.running_steps);

  metrics["lr"] = window.rate;
  metrics["gradient_norm"] = mean(window.gradient_norm);
  if (job_.model.precision().autocast == at::kHalf) metrics["loss_scale"] = window.loss_scale;
  metrics["skipped"] = window.skipped;
  return metrics;
}

/// The speed since the last record. The timing then starts again.
Json StepLog::take_timings() {
  const double seconds = timing_.seconds() - left_out_;
  Json timings = {{"samples_per_second", static_cast<double>(timed_samples_) / seconds},
                  {"data_wait", data_wait_ / seconds}};

  timing_ = {};
  left_out_ = 0;
  data_wait_ = 0;
  timed_samples_ = 0;
  return timings;
}

void StepLog::add_score(const Clock& clock, Split split, const std::string& weights, const Json& metrics) {
  write(clock, split == Split::kTrain ? "train_eval" : name_of(split), weights, metrics);

  constexpr size_t kMetricsPerLine = 4;
  Json shown;
  for (const auto& [name, value] : metrics.items()) {
    if (shown.size() < kMetricsPerLine || name == *job_.config.eval.metric) shown[name] = value;
  }
  say("{:<7} step {}  epoch {:.1f}  {}", name_of(split) + std::string(weights == "ema" ? " ema" : ""), clock.step,
      clock.epoch(), format_figures(shown));

  constexpr size_t kMostTargetsShown = 6;
  const std::vector<std::string> by_target = format_targets(metrics);
  if (by_target.size() > kMostTargetsShown) return;
  for (const std::string& line : by_target) say("        {}", line);
}

void StepLog::write(const Clock& clock, const char* split, const std::string& weights, const Json& metrics) {
  Json record = {{"step", clock.step}, {"epoch", clock.epoch()}, {"split", split}, {"weights", weights}};
  record.update(metrics);
  folder_.append(kMetricsLog, to_text(record) + "\n");
}

}  // namespace lockstep
