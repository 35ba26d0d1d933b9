#include "run/reporter.h"

#include "core/console.h"
#include "core/signals.h"
#include "core/stopwatch.h"
#include "report/report_figures.h"
#include "report/or_warn.h"
#include "report/run_page.h"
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
  if (!record) throw InputError("{} is not a run or a sweep", folder.string());
  return std::move(*record);
}

}  // namespace

Reporter::Reporter(const RunFolder& run, const Json& track) : run_(run), folder_(run.path()), metrics_(folder_) {
  thread_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    for (double pause = 2; !std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<double>(pause),
                                                                   [&] { return stop.stop_requested(); });) {
      const Stopwatch writing;
      or_warn(kStale, [&] { refresh(true); });
      pause = 10 + 100 * writing.seconds();
    }
  });
  or_warn("the trackers get nothing", [&] {
    if (!track.is_null())
      trackers_.emplace(tracker_command(folder_, track), std::map<std::string, std::string>{},
                        folder_ / "trackers.log");
  });
}

Reporter::~Reporter() {  // NOLINT(bugprone-exception-escape): only if a warning cannot be made.
  thread_ = {};
  or_warn(kStale, [&] { refresh(false); });
  or_warn("a tracker may lack part of this run", [&] { finish_tracking(); });
}

void Reporter::refresh(bool live) {
  if (!run_.is_ours()) return;
  if (!events_) events_.emplace(folder_ / "tensorboard").add_text("config", read_file(folder_ / "config.yaml"));
  for (const Json& record : metrics_.catch_up()) events_->add_record(record);
  for (const char* name : {"samples", "results"}) {
    for (const Json& figure : ReportFigures::read(folder_ / "figures", name)) {
      for (const Json& picture : figure.value("pictures", Json::array())) {
        const std::string file = picture.at("file");
        if (pictures_.insert(file).second)
          events_->add_picture(fmt::format("{}/{}", name, to_text(picture.at("number"))),
                               read_file(folder_ / "figures" / file), 0);
      }
    }
  }
  write_run_page(folder_, metrics_, live);
}

void Reporter::finish_tracking() {
  if (!trackers_) return;
  if (!run_.is_ours()) trackers_->kill();
  constexpr double kSecondsAtAStop = 10, kSecondsAtTheEnd = 300;
  trackers_->close_input();
  std::optional<int> code;
  for (const Stopwatch waiting; !code && waiting.seconds() < (stop_requested() ? kSecondsAtAStop : kSecondsAtTheEnd);)
    code = trackers_->wait(0.1);
  trackers_->kill();
  if (code != 0)
    warn("a tracker lacks part of this run; see {}, and send it later with `lockstep report {} --upload`",
         (folder_ / "trackers.log").string(), folder_.string());
}

void write_run_report(const fs::path& folder) {
  record_of(folder);
  MetricsReader metrics(folder);
  metrics.catch_up();
  write_run_page(folder, metrics, false);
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
