// Writes what a sweep has found into its folder: trials.csv, settings.csv, best.yaml and report.html.
#include "core/text.h"
#include "formats/csv.h"
#include "report/page.h"
#include "storage/run_folder.h"
#include "sweep/best_config.h"
#include "sweep/results.h"

namespace lockstep::sweep {
namespace {

/// Formats a list of rows. Null and NaN become empty cells.
std::string as_csv(const Json& table) {
  std::string text;
  for (const Json& row : table) {
    std::vector<std::string> cells(row.size());
    std::ranges::transform(row, cells.begin(),
                           [](const Json& cell) { return to_text(cell) == "null" ? "" : text_of(cell); });
    text += csv_row(cells);
  }
  return text;
}

/// Returns a header, and then one row per trial.
Json trial_table(const Journal& journal, const Space& space) {
  Json header = {"trial", "status", journal.header().at("metric"), "evaluations"};
  for (const std::string& key : space.keys()) header.push_back(key);
  header.push_back("cause");

  Json table = Json::array();
  table.push_back(header);
  for (const auto& [number, trial] : journal.trials()) {
    if (trial.status == "repeat") continue;

    Json row = {number, trial.status, trial.best, trial.scores.size()};
    for (const std::string& key : space.keys()) row.push_back(trial.values.value(key, Json()));
    row.push_back(trial.cause);
    table.push_back(row);
  }
  return table;
}

/// Returns a header, and then one row per setting.
Json setting_table(const std::vector<Setting>& settings, const Space& space, const std::string& metric) {
  std::vector<std::string> keys = space.keys();
  std::erase_if(keys, [&](const std::string& key) { return space.replicates_over(key); });

  Json header = {"place", "status", metric, "deviation", "trials"};
  for (const std::string& key : keys) header.push_back(key);

  Json table = Json::array();
  table.push_back(header);
  for (const Setting& setting : settings) {
    const size_t place = table.size();
    const std::string trials = fmt::format("{}", fmt::join(setting.trials, " "));
    Json row = {place, setting.status, setting.mean, setting.deviation, trials};
    for (const std::string& key : keys) row.push_back(setting.values.value(key, Json()));
    table.push_back(row);
  }
  return table;
}

/// Returns null unless all trials of the setting have a test score.
Json mean_test_score(const fs::path& folder, const Setting& setting, const std::string& metric) {
  const Json::json_pointer place = pointer_to("test") / metric;
  double sum = 0;
  for (const int64_t trial : setting.trials) {
    const Json summary = RunFolder(trial_folder(folder, trial), /*owner=*/false).summary();
    sum += summary.contains(place) ? number_or_nan(summary.at(place)) : NAN;
  }
  return std::isnan(sum) ? Json() : Json(sum / static_cast<double>(setting.trials.size()));
}

/// Plots every trial's validation scores, in the order of the ranking.
Chart validation_curves(const Journal& journal, const std::vector<Setting>& settings, const std::string& metric) {
  Chart chart{.title = "Validation " + metric, .x = "evaluation", .wide = true};
  for (const Setting& setting : settings) {
    for (const int64_t number : setting.trials) {
      const std::vector<double>& scores = journal.trials().at(number).scores;
      Line& line = chart.lines.emplace_back(fmt::format("trial {}", number));
      for (size_t i = 0; i < scores.size(); ++i) line.points.emplace_back(i + 1, scores[i]);
    }
  }
  return chart;
}

/// Plots every trial's best score against its value of one key.
Chart score_against(const std::string& key, const Journal& journal, const Space& space, const std::string& metric) {
  Line finished{.name = "finished"};
  Line others{.name = "pruned or running"};
  for (const auto& [number, trial] : journal.trials()) {
    if (!trial.values.contains(key) || std::isnan(trial.best)) continue;

    const Json& value = trial.values[key];
    Line& line = trial.status == "finished" ? finished : others;
    line.points.emplace_back(value.is_number() ? value : Json(text_of(value)), trial.best);
  }
  return {.title = key, .y = metric, .log_x = space.is_logarithmic(key), .dots = true, .lines = {finished, others}};
}

Json count_by_status(const Journal& journal) {
  Json counts = Json::object();
  for (const auto& [number, trial] : journal.trials()) counts[trial.status] = counts.value(trial.status, 0) + 1;
  return counts;
}

/// Writes best.yaml for this trial, if its run folder is there.
void write_best_config(const fs::path& folder, const Journal& journal, int64_t trial) {
  const auto record = RunRecord::read(trial_folder(folder, trial));
  if (!record) return;

  const Json config = best_config(journal.header().at("config"), journal.trials().at(trial).values, record->run.config);
  publish_file(folder / "best.yaml", to_yaml(config));
}

Json describe_best(const fs::path& folder, const Setting& best, const std::string& metric) {
  return {{"trials", best.trials},
          {"values", best.values},
          {"value", best.mean},
          {"deviation", best.deviation},
          {"test", mean_test_score(folder, best, metric)},
          {"run", trial_folder(folder, best.trials[0]).string()}};
}

Json write_result_files(const fs::path& folder, const Journal& journal, bool running) {
  const Json& config = journal.header().at("config");
  const Space space(to_value(config.at("sweep").at("space"), "the journal"), journal.header().at("format"));
  const std::string metric = journal.header().at("metric");
  const std::string judged_at = journal.judges_by_last() ? "last" : "best";
  const std::vector<Setting> settings = rank_settings(journal, space);
  const Json counts = count_by_status(journal);

  const Json trials = trial_table(journal, space);
  const Json ranking = setting_table(settings, space, metric);
  publish_file(folder / "trials.csv", as_csv(trials));
  publish_file(folder / "settings.csv", as_csv(ranking));

  Json summary = {{"sweep", folder.string()},    {"best", nullptr},       {"trials", counts}, {"metric", metric},
                  {"settings", settings.size()}, {"judged_at", judged_at}};
  Page page(fs::weakly_canonical(folder).filename(), /*live=*/running);
  for (const auto& [status, count] : counts.items()) page.fact("trials " + status, to_text(count));

  if (!settings.empty() && settings[0].has_result()) {
    const Setting& best = settings[0];
    write_best_config(folder, journal, best.trials[0]);
    summary["best"] = describe_best(folder, best, metric);
    page.fact(judged_at + " " + metric, fmt::format("{:#.4g}", best.mean));
    page.fact("best trial", fmt::format("{}", fmt::join(best.trials, ", ")));
  }

  if (space.replicates() > 1) page.section("Settings").push_back({{"table", ranking}});
  page.section("Trials").push_back({{"table", trials}});
  page.section("Curves").push_back(validation_curves(journal, settings, metric).to_json());
  Json& charts = page.section("Score against each parameter");
  for (const std::string& key : space.keys()) charts.push_back(score_against(key, journal, space, metric).to_json());
  page.section("Config").push_back({{"text", to_yaml(config)}});
  page.write(folder / "report.html");

  return summary;
}

}  // namespace

Json write_results(const fs::path& folder, bool running) {
  // The journal's lock makes the tasks of a job array take turns at writing.
  Journal journal(folder);
  Json summary;
  journal.update([&] { summary = write_result_files(folder, journal, running); });
  return summary;
}

}  // namespace lockstep::sweep
