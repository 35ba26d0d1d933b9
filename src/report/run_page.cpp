#include "report/run_page.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/text.h"
#include "report/report_figures.h"
#include "report/score_tables.h"

namespace lockstep {
namespace {

/// Plots one metric against the epoch, with a line for each split and set of weights.
Chart curves_of(const MetricsReader& metrics, const std::string& figure, const std::string& title) {
  struct Curve {
    const char* split;
    const char* weights;
    const char* label;
  };
  constexpr std::array<Curve, 4> kCurves{{{"train", "raw", "train"},
                                          {"val", "raw", "validation"},
                                          {"val", "ema", "validation, averaged weights"},
                                          {"train_eval", "raw", "train, scored"}}};

  Chart chart{.title = title, .x = "epoch"};
  for (const auto& [split, weights, label] : kCurves) {
    Line& line = chart.lines.emplace_back(label);
    for (const Measurement& point : metrics.series(split, weights, figure)) {
      line.points.emplace_back(point.epoch, point.value);
    }
  }
  return chart;
}

void add_facts(Page& page, const Json& summary, const MetricsReader& metrics, bool live) {
  const std::string status = summary.value("status", "running");
  page.fact("status", status == "running" && !live ? "unfinished" : status);
  if (const Series& losses = metrics.series("train", "raw", "loss"); !losses.empty()) {
    page.fact("step", fmt::format("{}", fmt::group_digits(losses.back().step)));
    page.fact("epoch", fmt::format("{:.1f}", losses.back().epoch));
  }
  if (status == "running") return;

  if (const Json& best = summary.at("best"); !best.is_null()) {
    const std::string metric = best.at("metric");
    if (summary.at("test").contains(metric)) {
      page.fact("test " + metric, fmt::format("{:#.4g}", number_or_nan(summary["test"][metric])));
    }
    page.fact(fmt::format("best val {}, at step {}", metric, to_text(best.at("step"))),
              fmt::format("{:#.4g}", number_or_nan(best.at("value"))));
  }

  page.fact("time", format_seconds(summary.at("seconds")));
  page.fact("parameters", fmt::format("{}", fmt::group_digits(summary.at("parameters").get<int64_t>())));
  const Json& hardware = summary.at("hardware");
  page.fact(hardware.at("name"), counted(hardware.at("ranks"), "rank"));
}

/// Charts every validation metric, and then the training loss's terms that validation does not have.
Json learning_charts(const MetricsReader& metrics) {
  std::vector<std::string> figures = metrics.figures_of("val");
  for (const std::string& name : metrics.figures_of("train")) {
    const bool is_loss_term = name.starts_with("loss") && name != "loss_scale";
    if (is_loss_term && std::ranges::count(figures, name) == 0) figures.push_back(name);
  }

  Json charts = Json::array();
  for (const std::string& figure : figures) charts.push_back(curves_of(metrics, figure, /*title=*/figure).to_json());
  return charts;
}

/// Charts what the engine logs for every task.
Json engine_charts(const MetricsReader& metrics) {
  static const std::vector<std::pair<std::string, std::string>> kTitles{
      {"lr", "Learning rate"},
      {"gradient_norm", "Gradient norm"},
      {"samples_per_second", "Samples per second"},
      {"data_wait", "Share of the time spent waiting for data"},
      {"loss_scale", "Loss scale"}};

  const std::vector<std::string> logged = metrics.figures_of("train");
  Json charts = Json::array();
  for (const auto& [figure, title] : kTitles) {
    if (std::ranges::count(logged, figure) > 0) charts.push_back(curves_of(metrics, figure, title).to_json());
  }
  return charts;
}

}  // namespace

void write_run_page(const fs::path& folder, const MetricsReader& metrics, bool live) {
  const Json summary =
      fs::exists(folder / "summary.json") ? Json::parse(read_file(folder / "summary.json")) : Json::object();

  Page page(fs::weakly_canonical(folder).filename(), live);
  add_facts(page, summary, metrics, live);

  const auto warnings = summary.value("warnings", std::vector<std::string>{});
  if (!warnings.empty()) page.section("Warnings").push_back({{"text", fmt::format("{}", fmt::join(warnings, "\n\n"))}});

  if (const Json test = summary.value("test", Json()); !test.is_null()) {
    page.section("Scores on the test split") = Scores{test}.figures();
  } else if (const Json val = summary.value("val", Json()); !val.is_null()) {
    page.section("Scores on the validation split, which also chose these weights") = Scores{val}.figures();
  }

  page.section("Learning") = learning_charts(metrics);
  page.section("The best weights on the validation split") = ReportFigures::read(folder / "figures", "results");
  page.section("Labels that may be wrong") = ReportFigures::read(folder / "figures", "labels");
  page.section("Data") = ReportFigures::read(folder / "figures", "samples");
  page.section("Optimisation and speed") = engine_charts(metrics);
  page.section("Config").push_back({{"text", read_file(folder / "config.yaml")}});

  page.write(folder / "report.html");
}

}  // namespace lockstep
