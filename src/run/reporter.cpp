#include "run/reporter.h"

#include "core/console.h"
#include "core/error.h"
#include "core/signals.h"
#include "core/stopwatch.h"
#include "report/or_warn.h"
#include "report/report_figures.h"
#include "report/run_page.h"
#include "storage/folds_folder.h"
#include "storage/run_folder.h"

namespace lockstep {
namespace {

constexpr const char* kStale = "the report is not up to date";

std::vector<std::string> tracker_command(const fs::path& folder, const Json& track) {
  std::vector<std::string> words = Child::python("trackers");
  words.insert(words.end(), {fs::absolute(folder), to_text(track)});
  return words;
}

RunRecord record_of(const fs::path& folder) {
  auto record = RunRecord::read(folder);
  if (FoldsFolder(folder).count_folds()) {
    throw InputError("{} holds a cross-validation. Its page is {}, and each fold has a report of its own",
                     folder.string(), (folder / kFoldResults / "report.html").string());
  }
  if (!record) throw InputError("{} is not a run or a sweep", folder.string());
  return std::move(*record);
}

}  // namespace

Reporter::Reporter(const RunFolder& run, const Json& track) : run_(run), folder_(run.path()), metrics_(folder_) {
  thread_ = std::jthread([this](const std::stop_token& stop) { refresh_until(stop); });

  if (track.is_null()) return;
  or_warn("the trackers get nothing", [&] {
    trackers_.emplace(tracker_command(folder_, track), std::map<std::string, std::string>{}, folder_ / "trackers.log");
  });
}

Reporter::~Reporter() {  // NOLINT(bugprone-exception-escape): only if a warning cannot be made.
  thread_ = {};          // This stops the thread and waits for it.
  or_warn(kStale, [&] { refresh(/*live=*/false); });
  or_warn("a tracker may lack part of this run", [&] { finish_tracking(); });
}

void Reporter::refresh_until(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  const auto is_stopped = [&] { return stop.stop_requested(); };

  std::chrono::duration<double> pause(2);
  while (!sleeper.wait_for(lock, stop, pause, is_stopped)) {
    const Stopwatch writing;
    or_warn(kStale, [&] { refresh(/*live=*/true); });

    // The pause grows with the time that a refresh takes, so that reports use less than 1% of a core.
    pause = std::chrono::duration<double>(10 + 100 * writing.seconds());
  }
}

void Reporter::refresh(bool live) {
  if (!run_.is_ours()) return;

  if (!events_) {
    events_.emplace(folder_ / "tensorboard");
    events_->add_text("config", read_file(folder_ / "config.yaml"));
  }

  TensorBoard& events = *events_;
  for (const Json& record : metrics_.catch_up()) events.add_record(record);
  for (const char* name : {"samples", "results", "labels"}) add_new_pictures(events, name);

  write_run_page(folder_, metrics_, live);
}

void Reporter::add_new_pictures(TensorBoard& events, const char* figures_name) {
  for (const Json& figure : ReportFigures::read(folder_ / "figures", figures_name)) {
    for (const Json& picture : figure.value("pictures", Json::array())) {
      const std::string file = picture.at("file");
      const bool is_new = pictures_.insert(file).second;
      if (!is_new) continue;

      const std::string tag = fmt::format("{}/{}", figures_name, to_text(picture.at("number")));
      events.add_picture(tag, read_file(folder_ / "figures" / file), /*step=*/0);
    }
  }
}

void Reporter::finish_tracking() {
  constexpr double kSecondsAtAStop = 10;
  constexpr double kSecondsAtTheEnd = 300;
  if (!trackers_) return;
  if (!run_.is_ours()) trackers_->kill();

  // The wait is in short turns, since a signal that comes during it shortens the limit.
  trackers_->close_input();
  const Stopwatch waiting;
  std::optional<int> exit_code;
  while (!exit_code && waiting.seconds() < (stop_requested() ? kSecondsAtAStop : kSecondsAtTheEnd)) {
    exit_code = trackers_->wait(/*seconds=*/0.1);
  }
  trackers_->kill();

  if (exit_code != 0) {
    warn("a tracker lacks part of this run; see {}, and send it later with `lockstep report {} --upload`",
         (folder_ / "trackers.log").string(), folder_.string());
  }
}

void write_run_report(const fs::path& folder) {
  record_of(folder);  // This throws unless the folder holds a run.
  MetricsReader metrics(folder);
  metrics.catch_up();
  write_run_page(folder, metrics, /*live=*/false);
}

void upload_run(const fs::path& folder, const std::vector<std::string>& overrides) {
  Value given = to_value({{"track", record_of(folder).run.config.at("track")}}, "the stored config");
  apply_overrides(given, overrides);

  const Scope root(given);
  const TrackConfig track(root["track"]);
  root.ledger().check();
  if (!track.wanted()) throw InputError("this run has no tracker; add track.mlflow=ADDRESS or track.wandb=true");

  Child trackers(tracker_command(folder, root.ledger().resolved.at("track")));
  trackers.close_input();
  if (trackers.wait(INFINITY) != 0) throw Error("the upload failed");
}

}  // namespace lockstep
