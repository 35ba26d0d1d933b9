#include "sweep/results.h"

#include "convert/converter.h"
#include "core/console.h"
#include "core/text.h"
#include "formats/csv.h"
#include "report/metrics_reader.h"
#include "report/page.h"
#include "storage/run_folder.h"
#include "sweep/best_config.h"

namespace lockstep::sweep {
namespace {

/// Lower is better, and no score is the worst.
double badness(const Journal& journal, double score) {
  if (std::isnan(score)) return INFINITY;
  return journal.header().at("higher_is_better") ? -score : score;
}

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

/// The first row is the header.
Json trial_table(const Journal& journal, const Space& space) {
  Json table = Json::array({{"trial", "status", journal.header().at("metric"), "evaluations"}});
  for (const std::string& key : space.keys()) table[0].push_back(key);
  table[0].push_back("cause");
  for (const auto& [number, trial] : journal.trials()) {
    if (trial.status == "repeat") continue;
    Json row = {number, trial.status, trial.best, trial.scores.size()};
    for (const std::string& key : space.keys()) row.push_back(trial.values.value(key, Json()));
    row.push_back(trial.cause);
    table.push_back(row);
  }
  return table;
}

Json setting_table(const std::vector<Setting>& settings, const Space& space, const std::string& metric) {
  std::vector<std::string> keys = space.keys();
  std::erase_if(keys, [&](const std::string& key) { return space.replicates_over(key); });
  Json table = Json::array({{"place", "status", metric, "deviation", "trials"}});
  for (const std::string& key : keys) table[0].push_back(key);
  for (const Setting& setting : settings) {
    Json row = {table.size(), setting.status, setting.mean, setting.deviation,
                fmt::format("{}", fmt::join(setting.trials, " "))};
    for (const std::string& key : keys) row.push_back(setting.values.value(key, Json()));
    table.push_back(row);
  }
  return table;
}

/// Null unless all its trials have one.
Json mean_test_score(const fs::path& folder, const Setting& setting, const std::string& metric) {
  double sum = 0;
  for (const int64_t trial : setting.trials) {
    const Json summary = RunFolder(folder / "trials" / std::to_string(trial), /*owner=*/false).summary();
    const Json::json_pointer place = pointer_to("test") / metric;
    sum += summary.contains(place) ? number_or_nan(summary.at(place)) : NAN;
  }
  return std::isnan(sum) ? Json() : Json(sum / static_cast<double>(setting.trials.size()));
}

std::map<int64_t, Setting> trials_by_setting(const Journal& journal, const Space& space) {
  std::map<int64_t, Setting> by_number;
  for (const auto& [number, trial] : journal.trials()) {
    if (trial.status != "repeat") by_number[number / space.replicates()].trials.push_back(number);
  }
  return by_number;
}

void add_charts(Page& page, const Journal& journal, const Space& space, const std::vector<Setting>& settings) {
  const std::string metric = journal.header().at("metric");
  Chart curves{.title = "Validation " + metric, .x = "evaluation", .wide = true};
  std::ranges::for_each(settings, [&](const Setting& setting) {
    for (const int64_t number : setting.trials) {
      Line& line = curves.lines.emplace_back(fmt::format("trial {}", number));
      for (const double score : journal.trials().at(number).scores)
        line.points.emplace_back(line.points.size() + 1, score);
    }
  });
  page.section("Curves").push_back(curves.to_json());
  Json& section = page.section("Score against each parameter");
  for (const std::string& key : space.keys()) {
    Chart chart{.title = key,
                .y = metric,
                .log_x = space.is_logarithmic(key),
                .dots = true,
                .lines = {{"finished"}, {"pruned or running"}}};
    for (const auto& [number, trial] : journal.trials()) {
      if (!trial.values.contains(key) || std::isnan(trial.best)) continue;
      const Json& value = trial.values[key];
      chart.lines[trial.status == "finished" ? 0 : 1].points.emplace_back(
          value.is_number() ? value : Json(text_of(value)), trial.best);
    }
    section.push_back(chart.to_json());
  }
}

}  // namespace

std::vector<Setting> rank_settings(const Journal& journal, const Space& space) {
  std::map<int64_t, Setting> by_number = trials_by_setting(journal, space);
  std::vector<Setting> settings;
  for (auto& [number, setting] : by_number) {
    setting.status = std::ssize(setting.trials) < space.replicates() ? "running" : "finished";
    std::vector<double> scores;
    for (const int64_t member : setting.trials) {
      const Trial& trial = journal.trials().at(member);
      if (trial.status != "finished" && (setting.status == "finished" || trial.status != "pruned"))
        setting.status = trial.status;
      if (!std::isnan(trial.best)) scores.push_back(trial.best);
      for (const auto& [key, value] : trial.values.items()) {
        if (!space.replicates_over(key)) setting.values[key] = value;
      }
    }
    const at::Tensor all = at::tensor(scores, at::kDouble);
    setting.mean = all.mean().item<double>();
    if (scores.size() > 1) setting.deviation = all.std().item<double>();
    settings.push_back(std::move(setting));
  }
  std::ranges::stable_sort(settings, {}, [&](const Setting& setting) {
    return std::pair(setting.status != "finished" && setting.status != "pruned", badness(journal, setting.mean));
  });
  return settings;
}

std::string describe_trial(const Journal& journal, int64_t number) {
  const Trial& trial = journal.trials().at(number);
  std::string text = fmt::format("trial {:<4} {:<9}", number, trial.status);
  if (!std::isnan(trial.best))
    text +=
        fmt::format(" {} {:#.4g} in {:<3}", text_of(journal.header().at("metric")), trial.best, trial.scores.size());
  if (!trial.cause.empty()) return text + " " + trial.cause.substr(0, trial.cause.find('\n'));
  for (const auto& [key, value] : trial.values.items()) text += fmt::format(" {}={}", key, text_of(value));
  return text;
}

std::string live_table(const Journal& journal, int64_t size) {
  constexpr size_t kRows = 12;
  std::vector<int64_t> numbers(journal.trials().size());
  std::ranges::copy(journal.trials() | std::views::keys, numbers.begin());
  std::ranges::stable_sort(numbers, {}, [&](int64_t number) {
    const Trial& trial = journal.trials().at(number);
    return std::pair(trial.has_ended(), badness(journal, trial.best));
  });
  std::string text = fmt::format("\n{} of {} trials have ended",
                                 std::ranges::count_if(journal.trials() | std::views::values, &Trial::has_ended), size);
  for (const int64_t number : numbers | std::views::take(kRows))
    text += "\n" + describe_trial(journal, number).substr(0, std::max(1, console::width()) - 1);
  return text;
}

Json write_results(const fs::path& folder, bool running) {
  Journal journal(folder);
  Json summary = {{"sweep", folder.string()}, {"best", nullptr}, {"trials", Json::object()}};
  journal.update([&] {  // The tasks of a job array take turns.
    const Json& config = journal.header().at("config");
    const Space space(to_value(config.at("sweep").at("space"), "the journal"), journal.header().at("format"));
    const std::string metric = summary["metric"] = journal.header().at("metric");
    const std::vector<Setting> settings = rank_settings(journal, space);
    summary["settings"] = settings.size();
    summary["judged_at"] = journal.judges_by_last() ? "last" : "best";
    for (const auto& [number, trial] : journal.trials())
      summary["trials"][trial.status] = summary["trials"].value(trial.status, 0) + 1;
    const Json trials = trial_table(journal, space), ranking = setting_table(settings, space, metric);
    publish_file(folder / "trials.csv", as_csv(trials));
    publish_file(folder / "settings.csv", as_csv(ranking));

    Page page(fs::weakly_canonical(folder).filename(), running);
    for (const auto& [status, count] : summary["trials"].items()) page.fact("trials " + status, to_text(count));
    if (const Setting best = settings.empty() ? Setting{} : settings[0];
        best.status == "finished" || best.status == "pruned") {
      const fs::path run = folder / "trials" / std::to_string(best.trials[0]);
      if (const auto record = RunRecord::read(run)) {
        const Json& values = journal.trials().at(best.trials[0]).values;
        publish_file(folder / "best.yaml", to_yaml(best_config(config, values, record->run.config)));
      }
      summary["best"] = {{"trials", best.trials},
                         {"values", best.values},
                         {"value", best.mean},
                         {"deviation", best.deviation},
                         {"test", mean_test_score(folder, best, metric)},
                         {"run", run.string()}};
      page.fact((journal.judges_by_last() ? "last " : "best ") + metric, fmt::format("{:#.4g}", best.mean));
      page.fact("best trial", fmt::format("{}", fmt::join(best.trials, ", ")));
    }
    if (space.replicates() > 1) page.section("Settings").push_back({{"table", ranking}});
    page.section("Trials").push_back({{"table", trials}});
    add_charts(page, journal, space, settings);
    page.section("Config").push_back({{"text", to_yaml(config)}});
    page.write(folder / "report.html");
  });
  return summary;
}

}  // namespace lockstep::sweep
