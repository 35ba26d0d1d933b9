#include "report/progress_bar.h"

#include <algorithm>
#include <cmath>

#include "core/console.h"
#include "core/text.h"

namespace lockstep {

void ProgressBar::update(const Clock& clock, double loss, double rate) {
  if (std::isfinite(loss)) smooth_loss_ = std::lerp(smooth_loss_.value_or(loss), loss, 0.1);
  if (!first_) first_ = {{}, clock.step};
  static const bool kOnTerminal = console::width() > 0;
  const bool is_first = clock.step == first_->step;
  const bool is_due = since_shown_.seconds() >= (kOnTerminal ? 0.1 : 10) || (clock.step == last_step_ && !is_first);
  if (!is_due) return;
  since_shown_ = {};

  // Until there is a second step, the first has to do for an estimate.
  const int64_t timed_from = is_first ? clock.step - 1 : first_->step;
  const double seconds = (is_first ? since_start_ : first_->since).seconds();
  const double samples_a_second = static_cast<double>(clock.position - clock.at(timed_from).position) / seconds;
  const double seconds_a_step = seconds / static_cast<double>(clock.step - timed_from);
  const std::string figures = fmt::format(
      "step {}/{}  epoch {:.1f}  loss {:.4f}  lr {:.2g}  {} samples/s  {} left", clock.step, last_step_, clock.epoch(),
      smooth_loss_.value_or(loss), rate,
      samples_a_second < 10 ? fmt::format("{:.2g}", samples_a_second) : fmt::format("{:.0f}", samples_a_second),
      format_seconds(static_cast<double>(last_step_ - clock.step) * seconds_a_step));
  if (!kOnTerminal) {
    console::print(figures);
    return;
  }
  const int64_t columns = console::width() - 1, cells = std::min<int64_t>(30, columns - std::ssize(figures) - 1);
  std::string bar;
  for (int64_t cell = 0; cell < cells; ++cell) bar += cell < cells * clock.step / last_step_ ? "█" : "░";
  console::show_status(cells > 0 ? bar + " " + figures : figures.substr(0, columns));
}

}  // namespace lockstep
