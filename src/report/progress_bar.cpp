#include "report/progress_bar.h"

#include <algorithm>
#include <cmath>

#include "core/console.h"
#include "core/text.h"

namespace lockstep {
namespace {

/// Draws the bar to the left of the `figures` if the terminal has room, and otherwise cuts them to its width.
std::string with_bar(const std::string& figures, int64_t step, int64_t last_step) {
  constexpr int64_t kLongestBar = 30;
  const int64_t columns = console::width() - 1;
  const int64_t cells = std::min(kLongestBar, columns - std::ssize(figures) - 1);
  if (cells <= 0) return figures.substr(0, columns);

  const int64_t filled = cells * step / last_step;
  std::string bar;
  for (int64_t cell = 0; cell < cells; ++cell) bar += cell < filled ? "█" : "░";
  return bar + " " + figures;
}

}  // namespace

void ProgressBar::update(const Clock& clock, double loss, double rate) {
  constexpr double kSmoothing = 0.1;  // The weight of the newest loss in the moving average.
  if (std::isfinite(loss)) smooth_loss_ = std::lerp(smooth_loss_.value_or(loss), loss, kSmoothing);
  if (!first_) first_ = Mark{.since = {}, .step = clock.step};

  static const bool kOnTerminal = console::width() > 0;
  const double seconds_between_lines = kOnTerminal ? 0.1 : 10;
  const bool is_first = clock.step == first_->step;
  const bool is_due = since_shown_.seconds() >= seconds_between_lines || (clock.step == last_step_ && !is_first);
  if (!is_due) return;
  since_shown_ = {};

  // Until there is a second step, the speed is estimated from the first.
  const int64_t timed_from = is_first ? clock.step - 1 : first_->step;
  const double seconds = is_first ? since_start_.seconds() : first_->since.seconds();
  const double samples_per_second = static_cast<double>(clock.position - clock.at(timed_from).position) / seconds;
  const double seconds_per_step = seconds / static_cast<double>(clock.step - timed_from);

  const std::string speed =
      samples_per_second < 10 ? fmt::format("{:.2g}", samples_per_second) : fmt::format("{:.0f}", samples_per_second);
  const std::string time_left = format_seconds(static_cast<double>(last_step_ - clock.step) * seconds_per_step);
  const std::string figures =
      fmt::format("step {}/{}  epoch {:.1f}  loss {:.4f}  lr {:.2g}  {} samples/s  {} left", clock.step, last_step_,
                  clock.epoch(), smooth_loss_.value_or(loss), rate, speed, time_left);

  if (kOnTerminal) {
    console::show_status(with_bar(figures, clock.step, last_step_));
  } else {
    console::print(figures);
  }
}

}  // namespace lockstep
