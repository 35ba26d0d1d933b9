#include "tasks/custom/results.h"

#include "core/error.h"
#include "core/random.h"
#include "device/device.h"
#include "formats/arrays.h"
#include "formats/csv.h"

namespace lockstep::custom {
namespace {

/// Each batch gives one row of [measures, 2]: the sum and the count of each loss term, and then of each metric.
constexpr const char* kSums = "sums";

class ProgramScorer : public Scorer {
 public:
  ProgramScorer(std::shared_ptr<const TaskProgram> program, std::vector<std::string> higher_is_better, int64_t seed)
      : program_(std::move(program)), higher_is_better_(std::move(higher_is_better)), seed_(seed) {}

  [[nodiscard]] std::vector<Metric> metrics() const override {
    std::vector<Metric> metrics{{.name = "loss", .higher_is_better = false}};
    for (const Measure& metric : program_->metrics)
      metrics.push_back({metric.name, std::ranges::count(higher_is_better_, metric.name) > 0});
    for (const Measure& term : program_->terms) {
      if (program_->terms.size() > 1) metrics.push_back({.name = "loss_" + term.name, .higher_is_better = false});
    }
    return metrics;
  }

  [[nodiscard]] TensorMap evaluate(const Model& /*model*/, const TensorMap& batch, RowsFor purpose) const override {
    const Tensor& ids = batch.at(kSampleIds);
    seed_generators(ids.device(), Random(seed_, Purpose::kEvaluation, {ids[0].item<int64_t>()}).bits());

    const auto is_given = [&](const program::Input& field) { return batch.contains(field.name); };
    const bool labelled = std::ranges::all_of(program_->fields, is_given);
    program::Request request;
    if (labelled) request.outputs = {"value/", "count/"};
    if (purpose == RowsFor::kPredictions) request.outputs.emplace_back(kPredictions);

    // A last sample that is left over goes through twice, if the user's code cannot take a batch of one.
    const int64_t samples = ids.size(0);
    const int64_t copies = samples == 1 && !program_->misfit(/*training=*/false, 1).empty() ? 2 : 1;
    const auto repeated = [&](const Tensor& rows) { return copies == 1 ? rows : at::cat({rows, rows}); };
    const TensorMap outputs = program_->run(request, map_tensors(batch, repeated));

    TensorMap rows;
    for (const auto& [name, output] : outputs) {
      if (name.starts_with(kPredictions)) rows[name] = output.narrow(0, 0, samples);
    }
    if (labelled) rows[kSums] = sums_of(outputs, samples * copies).unsqueeze(0) / copies;
    return rows;
  }

  [[nodiscard]] Json score(const TensorMap& rows) const override {
    const Tensor totals = rows.at(kSums).sum(0);
    const Tensor means = totals.select(1, 0) / totals.select(1, 1);

    // As in training, a term with nothing to count adds nothing to the loss.
    const int64_t terms = std::ssize(program_->terms);
    const Tensor losses = means.narrow(0, 0, terms).where(totals.select(1, 1).narrow(0, 0, terms) != 0, 0);

    Json scores = {{"loss", losses.sum().item<double>()}};
    for (int64_t i = terms; const Measure& metric : program_->metrics) scores[metric.name] = means[i++].item<double>();
    for (int64_t i = 0; terms > 1 && i < terms; ++i)
      scores["loss_" + program_->terms[i].name] = losses[i].item<double>();
    return scores;
  }

  [[nodiscard]] bool scores_whole_batches() const override { return true; }

 private:
  [[nodiscard]] Tensor sums_of(const TensorMap& outputs, int64_t samples) const {
    std::vector<Tensor> sums;
    for (const auto* measures : {&program_->terms, &program_->metrics}) {
      for (const Measure& measure : *measures) {
        const Tensor value = outputs.at(measure.value).to(at::kDouble);
        sums.push_back(measure.count.empty() ? at::stack({value * samples, at::full_like(value, samples)})
                                             : at::stack({value, outputs.at(measure.count).to(at::kDouble)}));
      }
    }
    return at::stack(sums);
  }

  std::shared_ptr<const TaskProgram> program_;
  std::vector<std::string> higher_is_better_;
  int64_t seed_;
};

class ArrayWriter : public Writer {
 public:
  explicit ArrayWriter(std::vector<std::string> predictions) : predictions_(std::move(predictions)) {}

  [[nodiscard]] std::vector<std::string> files() const override {
    std::vector<std::string> names{kPredictionsTable};
    for (const std::string& prediction : predictions_) names.push_back(prediction + ".npy");
    return names;
  }

  void write(const fs::path& folder, const std::vector<std::string>& names, const TensorMap& rows) const override {
    constexpr int64_t kMostColumns = 100;  // Of one prediction in the table.
    std::vector<std::string> header{"sample"};
    std::vector<Tensor> tabled;

    for (const std::string& prediction : predictions_) {
      const Tensor values = rows.at(kPredictions + prediction).contiguous();
      publish_file(folder / (prediction + ".npy"),
                   npy_header(values.sizes(), values.scalar_type()).append(bytes_of(values)));

      const int64_t columns = values.numel() / values.size(0);
      if (columns > kMostColumns) continue;
      for (int64_t k = 0; k < columns; ++k)
        header.push_back(columns == 1 ? prediction : fmt::format("{}_{}", prediction, k));
      tabled.push_back(values.view({values.size(0), columns}));
    }

    std::string table = csv_row(header);
    for (int64_t row = 0; row < std::ssize(names); ++row) {
      std::vector<std::string> cells{names[row]};
      for (const Tensor& values : tabled) append_cells(values[row], cells);
      table += csv_row(cells);
    }
    publish_file(folder / kPredictionsTable, table);
  }

 private:
  static void append_cells(const Tensor& numbers, std::vector<std::string>& cells) {
    const Tensor wide = numbers.to(at::kDouble);
    for (const double number : std::span(wide.const_data_ptr<double>(), wide.numel()))
      cells.push_back(numbers.scalar_type() == at::kFloat ? fmt::to_string(static_cast<float>(number))
                                                          : fmt::to_string(number));
  }

  std::vector<std::string> predictions_;
};

}  // namespace

std::shared_ptr<const Scorer> make_scorer(std::shared_ptr<const TaskProgram> program,
                                          std::vector<std::string> higher_is_better, int64_t seed) {
  return std::make_shared<ProgramScorer>(std::move(program), std::move(higher_is_better), seed);
}

std::shared_ptr<const Writer> make_writer(std::vector<std::string> predictions) {
  return std::make_shared<ArrayWriter>(std::move(predictions));
}

TensorMap average_predictions(const std::vector<TensorMap>& members) {
  TensorMap means;
  for (const auto& [name, first] : members[0]) {
    if (!first.is_floating_point())
      throw InputError("an ensemble averages its predictions, but {} holds whole numbers; predict scores instead",
                       name);

    std::vector<Tensor> all(members.size());
    std::ranges::transform(members, all.begin(), [&key = name](const TensorMap& rows) { return rows.at(key); });
    means[name] = at::stack(all).mean(0);
  }
  return means;
}

}  // namespace lockstep::custom
