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
  const bool due = since_shown_.seconds() >= (kOnTerminal ? 0.1 : 10) || clock.step == last_step_;
  if (!due || clock.step == first_->step) return;
  since_shown_ = {};

  const double steps_a_second = static_cast<double>(clock.step - first_->step) / first_->since.seconds();
  const std::string figures =
      fmt::format("step {}/{}  epoch {:.1f}  loss {:.4f}  lr {:.2g}  {:.0f} samples/s  {} left", clock.step, last_step_,
                  clock.epoch(), smooth_loss_.value_or(loss), rate,
                  static_cast<double>(clock.position - clock.at(first_->step).position) / first_->since.seconds(),
                  format_seconds(static_cast<double>(last_step_ - clock.step) / steps_a_second));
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
