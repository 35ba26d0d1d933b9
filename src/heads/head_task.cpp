#include "heads/head_task.h"

#include "formats/csv.h"

namespace lockstep {
namespace {

Objective::Description describe_head_objective(const Head& head, const HeadTaskOptions& options) {
  Objective::Description description{.terms = {head.loss.name}, .count_size = options.labels_may_be_missing ? 1 : 0};
  if (options.logs_accuracy) description.running_metrics = {"accuracy"};
  return description;
}

/// The mean loss over the step's known labels.
class HeadObjective : public Objective {
 public:
  HeadObjective(std::shared_ptr<const Head> head, const HeadTaskOptions& options)
      : Objective(describe_head_objective(*head, options)), head_(std::move(head)) {}

  [[nodiscard]] Tensor count(const TensorMap& batch) const override {
    // This is `known_labels`, written straight into integers. To sum booleans a GPU would first launch a copy.
    const Tensor& labels = batch.at("labels");
    Tensor known = at::empty_like(labels, at::kLong);
    return at::eq_out(known, labels, labels).sum();
  }

  [[nodiscard]] Loss loss(const TensorMap& outputs, const TensorMap& batch, const Tensor& counts) const override {
    const Tensor& output = outputs.at("output");
    const Tensor labels_in_step = count_labels(batch.at("labels"), counts);

    const Tensor sum =
        with_mixed_labels(batch, [&](const Tensor& labels) { return head_->summed_loss(output, labels); });
    Loss result{.terms = sum.view(1) / labels_in_step};
    if (description.running_metrics.empty()) return result;

    const Tensor correct = with_mixed_labels(
        batch, [&](const Tensor& labels) { return head_->count_correct(output.detach(), labels).type_as(sum); });
    result.running_metrics = correct / labels_in_step;
    return result;
  }

 private:
  /// `counts` is the number of known labels if those are counted, and otherwise that of the samples.
  [[nodiscard]] Tensor count_labels(const Tensor& labels, const Tensor& counts) const {
    if (description.count_size > 0) return counts.clamp_min(1);
    return labels.dim() == 1 ? counts : counts * labels.size(1);
  }

  /// `measure` of the labels. Under mixup or cutmix, each sample is measured against the label before it too.
  static Tensor with_mixed_labels(const TensorMap& batch, const std::function<Tensor(const Tensor&)>& measure) {
    Tensor of_own = measure(batch.at("labels"));
    if (!batch.contains("own_share")) return of_own;

    const Tensor of_others = measure(batch.at("labels").roll(/*shifts=*/1, /*dims=*/0));
    return at::lerp(of_others, of_own, batch.at("own_share"));
  }

  std::shared_ptr<const Head> head_;
};

/// predictions.csv has each sample's name, and then the head's columns.
class HeadWriter : public Writer {
 public:
  explicit HeadWriter(std::shared_ptr<const Head> head) : head_(std::move(head)) {}

  void write(const fs::path& folder, const std::vector<std::string>& names, const TensorMap& rows) const override {
    const ResultColumns columns = head_->columns(rows);
    std::vector<std::string> cells{"sample"};
    for (const ResultColumn& column : columns) cells.push_back(column.name);
    std::string table = csv_row(cells);

    for (int64_t row = 0; row < std::ssize(names); ++row) {
      cells = {names[row]};
      for (const ResultColumn& column : columns) cells.push_back(column.cell(row));
      table += csv_row(cells);
    }
    publish_file(folder / kPredictionsTable, table);
  }

 private:
  std::shared_ptr<const Head> head_;
};

}  // namespace

Task make_head_task(Model model, const std::shared_ptr<const Head>& head, const HeadTaskOptions& options) {
  const auto draw_results = [head, draw_sample = options.draw_sample](const Evaluated& evaluated,
                                                                      ReportFigures& figures) {
    head->illustrate(evaluated, draw_sample, figures);
  };
  return {.model = std::move(model),
          .objective = std::make_shared<HeadObjective>(head, options),
          .scorer = std::make_shared<HeadScorer>(head, options.truth_of),
          .writer = std::make_shared<HeadWriter>(head),
          .illustrator = {.draw_sample = options.draw_sample, .draw_results = draw_results},
          .combine = [head](const std::vector<TensorMap>& members) { return head->combine(members); }};
}

}  // namespace lockstep
