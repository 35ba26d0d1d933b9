#include "commands/fold_results.h"

#include <fmt/ranges.h>

#include "commands/intervals.h"
#include "commands/loaded_model.h"
#include "core/console.h"
#include "formats/csv.h"
#include "report/page.h"
#include "run/evaluation.h"

namespace lockstep {
namespace {

/// The values of one metric in the folds that have it. `folds` are the metrics of each.
Tensor values_in_folds(const Json& folds, const std::string& name) {
  std::vector<double> values;
  for (const Json& metrics : folds) {
    const double value = number_or_nan(metrics.value(name, Json()));
    const bool is_undefined = std::isnan(value) || (name.starts_with("box_") && value == -1);  // So COCO marks them.
    if (!is_undefined) values.push_back(value);
  }
  return at::tensor(values, at::kDouble);
}

double mean_of_folds(const Tensor& values) { return values.mean().item<double>(); }

/// The sample standard deviation, which divides by one less than the number of folds.
double deviation_of_folds(const Tensor& values) { return values.numel() > 1 ? values.std().item<double>() : NAN; }

/// A `statistic` over the folds of each metric that `pooled` has, including those of each class.
Json over_folds(const Json& pooled, const Json& folds, double (*statistic)(const Tensor&)) {
  Json result = Json::object();
  for (const auto& [name, value] : pooled.items()) {
    if (value.is_number_float()) result[name] = statistic(values_in_folds(folds, name));
    if (!value.is_object()) continue;

    Json parts = Json::array();
    for (const Json& metrics : folds) {
      if (metrics.contains(name)) parts.push_back(metrics.at(name));
    }
    result[name] = over_folds(value, parts, statistic);
  }
  return result;
}

Json metrics_of_folds(const Json& summary) {
  Json folds = Json::array();
  for (const Json& fold : summary.at("folds")) folds.push_back(fold.at("metrics"));
  return folds;
}

/// If each sample has one class: the first fold that has no sample of a class that other folds have, and that class.
std::optional<std::pair<int64_t, std::string>> find_missing_class(const Json& summary) {
  const Json classes = summary.at("metrics").value("by_class", Json::object());
  for (const Json& fold : summary.at("folds")) {
    for (const auto& [name, pooled] : classes.items()) {
      const bool has_samples = pooled.value("samples", 0) > 0;
      if (has_samples && fold.at("metrics").at("by_class").at(name).at("samples") == 0)
        return {{fold.at("fold"), name}};
    }
  }
  return std::nullopt;
}

/// In a fold that lacks a class, the scores that go by classes mean something else than in the other folds.
void drop_means_that_go_by_classes(Json& summary) {
  const auto missing = find_missing_class(summary);
  if (!missing) return;

  std::vector<std::string> names{"balanced_accuracy"};
  for (const auto& [name, value] : summary.at("mean").at("by_class").front().items()) names.push_back(name);
  for (Json* statistic : {&summary.at("mean"), &summary.at("std")}) {
    for (const std::string& name : names) (*statistic)[name] = nullptr;
    statistic->erase("by_class");
    statistic->erase("baseline");
  }
  warn("fold {} has no sample of the class {}, so {} have no mean over the folds; report their joint scores",
       missing->first, missing->second, fmt::join(names, ", "));
}

/// The names of the metrics that the tables show.
std::vector<std::string> shown_metrics(const Json& summary) {
  std::vector<std::string> names;
  for (const Json& row : Scores{summary.at("metrics")}.overall_table()) {
    if (summary.at("mean").contains(row[0])) names.push_back(row[0]);
  }
  return names;
}

/// A row for each fold, and then their mean and their deviation.
Json folds_table(const Json& summary) {
  const std::vector<std::string> names = shown_metrics(summary);
  Json table = Json::array({Json::array({"fold", "samples"})});
  for (const std::string& name : names) table[0].push_back(name);

  const auto add_row = [&](const Json& label, const Json& samples, const Json& metrics) {
    Json row = Json::array({label, samples});
    for (const std::string& name : names) row.push_back(metrics.value(name, Json()));
    table.push_back(row);
  };
  for (const Json& fold : summary.at("folds")) add_row(fold.at("fold"), fold.at("samples"), fold.at("metrics"));
  add_row("mean", Json(), summary.at("mean"));
  add_row("std", Json(), summary.at("std"));
  return table;
}

void write_folds_page(const fs::path& path, const std::string& title, const Json& summary) {
  Page page(title, /*live=*/false);
  page.fact("folds", to_text(summary.at("folds").size()));
  page.fact("samples", to_text(summary.at("samples")));
  page.fact(summary.at("metric"), result_in_words(summary));

  page.section("Over the folds").push_back({{"table", spread_table(summary)}});
  page.section("Each fold").push_back({{"table", folds_table(summary)}});
  page.section("All samples together, each predicted by the model that never saw it") = scores_in(summary).figures();
  page.write(path);
}

std::map<int64_t, std::string> samples_by_number(const Job& job) {
  std::map<int64_t, std::string> names;
  for (const int64_t id : job.catalog->splits().all()) names[id] = job.catalog->name(id);
  return names;
}

/// Collects what each fold's model makes of its fold. Samples have the same numbers in all folds, so the first fold's
/// task can score and write them all.
class OutOfFold {
 public:
  OutOfFold(const LoadedModel& first, Group& group, const BootstrapOptions& bootstrap)
      : job_(first.job), scorer_(*job_.task.scorer_of_results()), group_(group), bootstrap_(bootstrap) {}

  void add(const LoadedModel& model) {
    const int64_t fold = std::ssize(folds_);
    const SampleIds& ids = model.job.samples(Split::kTest);
    require_new_samples(model);
    for (const int64_t id : ids) fold_of_[id] = fold;
    ids_.insert(ids_.end(), ids.begin(), ids.end());

    const TensorMap rows = model.rows(group_, cut_into_batches(model.job, ids), RowsFor::kPredictions);
    folds_.push_back(
        {{"fold", fold}, {"samples", ids.size()}, {"metrics", model.job.task.scorer_of_results()->score(rows)}});
    rows_ = concatenated(std::move(rows_), rows);

    if (bootstrap_.resamples == 0 || !scorer_.scores_whole_batches()) return;
    batches_.append(drawable_batches(model.job, ids, [&](const std::vector<SampleIds>& batches) {
      return model.rows(group_, batches, RowsFor::kScores);
    }));
  }

  /// Call it once, after the last fold.
  Json summarise() {
    sort_by_sample();
    const Json pooled = scorer_.score(rows_);
    Json summary = {
        {"status", "finished"}, {"samples", ids_.size()}, {"metric", *job_.config.eval.metric}, {"folds", folds_}};
    summary["mean"] = over_folds(pooled, metrics_of_folds(summary), mean_of_folds);
    summary["std"] = over_folds(pooled, metrics_of_folds(summary), deviation_of_folds);
    summary["metrics"] = pooled;
    drop_means_that_go_by_classes(summary);

    if (bootstrap_.resamples > 0 && group_.is_first()) {
      const Drawable drawable = scorer_.scores_whole_batches() ? batches_ : drawable_samples(job_, ids_, rows_);
      summary.update(describe_intervals(job_, pooled, drawable, bootstrap_));
    }
    summary["split"] = job_.catalog->report();
    summary["split"].erase("val_samples");
    return summary;
  }

  void write_predictions(const fs::path& folder) const {
    const std::vector<std::string> names = job_.catalog->names(ids_);
    job_.task.writer->write(folder, names, rows_);

    std::string table = csv_row({"sample", "fold"});
    for (size_t i = 0; i < ids_.size(); ++i) table += csv_row({names[i], std::to_string(fold_of_.at(ids_[i]))});
    publish_file(folder / "folds.csv", table);
  }

 private:
  void require_new_samples(const LoadedModel& model) const {
    const SampleIds& ids = model.job.samples(Split::kTest);
    const Json ours = job_.dataset->describe(), theirs = model.job.dataset->describe();
    if (ours != theirs) {
      throw InputError("the folds must predict the same things, but the first has {} and {} has {}", to_text(ours),
                       model.path.string(), to_text(theirs));
    }

    const bool overlaps = std::ranges::any_of(ids, [&](int64_t id) { return fold_of_.contains(id); });
    const bool is_whole = model.file.run.data.at("test").at("samples") == ids.size();
    if (overlaps || !is_whole || samples_by_number(model.job) != samples_by_number(job_))
      throw InputError("the data changed between the folds; start again with --overwrite");
  }

  void sort_by_sample() {
    const Tensor order = at::tensor(ids_).argsort();
    rows_ = map_tensors(std::move(rows_), [&](const Tensor& rows) {
      return rows.size(0) == order.size(0) ? rows.index_select(0, order) : rows;
    });
    std::ranges::sort(ids_);
  }

  const Job& job_;
  const Scorer& scorer_;
  Group& group_;
  BootstrapOptions bootstrap_;

  Json folds_ = Json::array();
  SampleIds ids_;
  std::map<int64_t, int64_t> fold_of_;
  TensorMap rows_;
  Drawable batches_;  // Only for a scorer that scores whole batches.
};

}  // namespace

Json score_folds(const Context& context, const Device& device, Group& group, const FoldsFolder& folder,
                 const BootstrapOptions& bootstrap) {
  const Context placed{.tasks = context.tasks, .placement = group.placement()};
  const Json runs = folder.describe_runs();
  const auto load = [&](int64_t fold) {
    const InferenceRequest request{.model = folder.run_of(fold)};
    return std::make_unique<LoadedModel>(request.model, placed, device, request, /*labelled=*/true);
  };

  const std::unique_ptr<LoadedModel> first = load(0);
  OutOfFold out_of_fold(*first, group, bootstrap);
  out_of_fold.add(*first);
  for (int64_t fold = 1; fold < std::ssize(runs); ++fold) out_of_fold.add(*load(fold));

  Json summary = out_of_fold.summarise();
  summary["runs"] = runs;
  summary["warnings"] = console::warnings();
  if (group.is_first()) {
    folder.write_results(summary, [&](const fs::path& scratch) {
      out_of_fold.write_predictions(scratch);
      publish_file(scratch / kScoresTable, table_as_csv(scores_in(summary).whole_table()));
      publish_file(scratch / "fold_scores.csv", table_as_csv(folds_table(summary)));
      write_folds_page(scratch / "report.html", fs::weakly_canonical(folder.path()).filename(), summary);
    });
  }
  group.barrier();
  return summary;
}

std::string result_in_words(const Json& summary) {
  const auto figure = [&](const char* kind) {
    return number_or_nan(summary.at(kind).at(text_of(summary.at("metric"))));
  };
  if (std::isnan(figure("mean"))) return fmt::format("{:#.4g} for all samples together", figure("metrics"));
  return fmt::format("{:#.4g}, with a standard deviation of {:#.2g} over the folds", figure("mean"), figure("std"));
}

Json spread_table(const Json& summary) {
  const Json folds = metrics_of_folds(summary);
  Json table = Json::array({Json::array({"metric", "mean", "deviation", "lowest", "highest"})});
  for (const std::string& name : shown_metrics(summary)) {
    const Tensor values = values_in_folds(folds, name);
    if (values.numel() == 0 || summary.at("mean").at(name).is_null()) continue;
    table.push_back(Json::array({name, summary.at("mean").at(name), summary.at("std").at(name),
                                 values.min().item<double>(), values.max().item<double>()}));
  }
  return table;
}

}  // namespace lockstep
