// `lockstep sweep` from start to end: it opens the sweep, lets an engine run the trials, and writes the results.
#include "core/console.h"
#include "core/signals.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "report/or_warn.h"
#include "sweep/engines.h"
#include "sweep/results.h"
#include "sweep/sweep.h"

namespace lockstep::sweep {
namespace {

/// Keeps the table on the terminal, and the result files, up to date while the trials run.
class LiveResults {
 public:
  explicit LiveResults(const Sweep& sweep) : sweep_(sweep) {}

  void refresh_if_due() {
    constexpr double kSecondsBetweenTables = 0.5;
    if (since_shown_.seconds() < kSecondsBetweenTables) return;
    since_shown_ = {};
    console::show_status(live_table(sweep_.journal(), sweep_.size()));

    // The files of a large sweep are slow to write, so they get at most a twentieth of the time.
    if (since_written_.seconds() < 10 + 20 * seconds_to_write_) return;
    since_written_ = {};
    or_warn("the sweep's report is not up to date", [&] { write_results(sweep_.folder(), /*running=*/true); });
    seconds_to_write_ = since_written_.seconds();
  }

 private:
  const Sweep& sweep_;
  Stopwatch since_shown_;
  Stopwatch since_written_;
  double seconds_to_write_ = 0;
};

void throw_if_crashed(const Journal& journal, int64_t number) {
  const auto found = journal.trials().find(number);
  if (found != journal.trials().end() && found->second.status == "crashed") {
    throw Error("trial {} crashed: {}", number, found->second.cause);
  }
}

}  // namespace

Json run_sweep(const Context& context, const Request& request) {
  Sweep sweep(context, request);
  catch_stop_signals();
  if (sweep.config().time_limit != Span{}) stop_after(sweep.config().time_limit.amount);
  say("sweep   {}: {} of {} to run, judged by val {}", sweep.folder().string(), sweep.left(),
      counted(sweep.size(), "trial"), sweep.journal().header().at("metric").get<std::string>());

  if (sweep.left() > 0) {
    LiveResults live(sweep);
    const auto run_trials = request.engine == "ray" ? run_on_ray : run_locally;
    run_trials(sweep, context.device, [&] { live.refresh_if_due(); });
  }

  Json summary = write_results(sweep.folder(), /*running=*/false);

  // With --trial, the exit code tells a job array how this one trial went.
  if (request.only_trial) throw_if_crashed(sweep.journal(), *request.only_trial);

  summary["status"] = sweep.left() == 0 ? "finished" : "stopped";
  return summary;
}

}  // namespace lockstep::sweep
