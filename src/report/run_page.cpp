#include "report/run_page.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/text.h"
#include "report/exhibits.h"

namespace lockstep {
namespace {

Chart curves_of(const MetricsReader& metrics, const std::string& figure, const std::string& title) {
  Chart chart{.title = title, .x = "epoch"};
  for (const auto& [split, weights, name] : {std::tuple("train", "raw", "train"),
                                             {"val", "raw", "validation"},
                                             {"val", "ema", "validation, averaged weights"},
                                             {"train_eval", "raw", "train, scored"}}) {
    Line& line = chart.lines.emplace_back(name);
    for (const Measurement& point : metrics.series(split, weights, figure))
      line.points.emplace_back(point.epoch, point.value);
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
    if (summary.at("test").contains(metric))
      page.fact("test " + metric, fmt::format("{:#.4g}", number_or_nan(summary["test"][metric])));
    page.fact(fmt::format("best val {}, at step {}", metric, to_text(best.at("step"))),
              fmt::format("{:#.4g}", number_or_nan(best.at("value"))));
  }
  page.fact("time", format_seconds(summary.at("seconds")));
  page.fact("parameters", fmt::format("{}", fmt::group_digits(summary.at("parameters").get<int64_t>())));
  const Json& hardware = summary.at("hardware");
  page.fact(hardware.at("name"), counted(hardware.at("ranks"), "rank"));
}

}  // namespace

void write_run_page(const fs::path& folder, const MetricsReader& metrics, bool live) {
  static const std::vector<std::pair<std::string, std::string>> kOfTheEngine{
      {"lr", "Learning rate"},
      {"gradient_norm", "Gradient norm"},
      {"samples_per_second", "Samples a second"},
      {"data_wait", "Share of the time spent waiting for data"},
      {"loss_scale", "Loss scale"}};
  Page page(fs::weakly_canonical(folder).filename(), live);
  const Json summary =
      fs::exists(folder / "summary.json") ? Json::parse(read_file(folder / "summary.json")) : Json::object();
  add_facts(page, summary, metrics, live);
  if (const auto warnings = summary.value("warnings", std::vector<std::string>{}); !warnings.empty())
    page.section("Warnings").push_back({{"text", fmt::format("{}", fmt::join(warnings, "\n\n"))}});

  std::vector<std::string> figures = metrics.figures_of("val");
  const std::vector<std::string> in_training = metrics.figures_of("train");
  std::ranges::copy_if(in_training, std::back_inserter(figures), [&](const std::string& name) {
    return name.starts_with("loss") && name != "loss_scale" && std::ranges::count(figures, name) == 0;
  });
  Json& learning = page.section("Learning");
  for (const std::string& figure : figures) learning.push_back(curves_of(metrics, figure, figure).to_json());
  page.section("The best weights on the validation split") = Exhibits::read(folder / "figures", "results");
  page.section("Data") = Exhibits::read(folder / "figures", "samples");
  Json& running = page.section("Optimisation and speed");
  for (const auto& [figure, title] : kOfTheEngine) {
    if (std::ranges::count(in_training, figure) > 0) running.push_back(curves_of(metrics, figure, title).to_json());
  }
  page.section("Config").push_back({{"text", read_file(folder / "config.yaml")}});
  page.write(folder / "report.html");
}

}  // namespace lockstep
