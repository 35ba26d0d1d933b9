// What a task supplies: data, a model, loss terms and metrics. The engine owns everything else.
#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <vector>

#include "core/config/section.h"
#include "core/error.h"
#include "data/data_config.h"
#include "data/data_request.h"
#include "data/dataset.h"
#include "optim/optimizer.h"
#include "report/exhibits.h"
#include "task/pretrained.h"

namespace lockstep {

/// Some validation samples, for the report.
struct Evaluated {
  const TensorMap& rows;  ///< With predictions.
  std::vector<std::string> names;
  std::function<TensorMap(int64_t)> batch_of;  ///< One of them by its row, prepared and on the host.
};

/// A model and what it is trained and judged by. `count` and `loss` are captured: for batches of the same shapes they
/// must make the same calls, and they may not read a value back.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  /// Its tensors have the reference implementation's names. The engine moves them, but the handles stay valid.
  virtual torch::nn::Module& model() = 0;

  /// Float tensors that `loss` updates in place, such as a class prior. They move like the model's buffers: once a
  /// step, to their mean over the micro-batches. Checkpoints hold them; weights files do not.
  virtual TensorMap state() { return {}; }

  /// Pretrained tensors under the names of this model.
  [[nodiscard]] virtual Translation translate(const TensorMap& weights) const { return {weights}; }

  [[nodiscard]] virtual Treatment treatment(const std::string& /*parameter*/) const { return {}; }

  /// When the parameters that thaw start to train. Until then they take no gradient, decay or optimizer step.
  [[nodiscard]] virtual Span thaw() const { return Span::steps(0); }

  [[nodiscard]] virtual std::vector<std::string> loss_terms() const = 0;

  /// How many numbers `count` returns. With 0 it is not called, and `counts` is the number of samples in the step.
  [[nodiscard]] virtual int64_t count_size() const { return 0; }

  /// What the loss is normalised by, in one prepared micro-batch: known labels, boxes, pixels a class. int64.
  [[nodiscard]] virtual Tensor count(const TensorMap& /*batch*/) const { return {}; }

  /// [terms]: this micro-batch's weighted sums, divided by denominators made from `counts`, the totals over the whole
  /// step. So the loss of the step is the plain sum over all terms and micro-batches.
  virtual Tensor loss(const TensorMap& batch, const Tensor& counts) = 0;

  /// Figures of the training batches that are logged beside the loss, such as the accuracy.
  [[nodiscard]] virtual std::vector<std::string> running_metrics() const { return {}; }

  /// [metrics] of the micro-batch that `loss` was last called on. They are shares of the step's, as the loss terms are.
  [[nodiscard]] virtual Tensor running_values() const { return {}; }

  /// Whether its batch norms, if it has any, follow `NormSharing`.
  [[nodiscard]] virtual bool can_share_norms() const { return true; }

  /// Whether its model works on images and weights that are laid out so.
  [[nodiscard]] virtual bool takes_channels_last() const { return true; }

  /// Refuses a micro-batch size that the model cannot train on.
  virtual void check_micro_batch(int64_t /*samples*/) const {}

  /// Rows for `score`, and with `predictions` those for `write_predictions` too. The engine joins each tensor along its
  /// first axis, over all batches in order; that axis need not count samples.
  virtual TensorMap evaluate(const TensorMap& batch, bool predictions) = 0;

  /// From now on scores are results, not progress, and may take their time.
  virtual void begin_final_scoring() {}

  /// Chooses what is best chosen on validation data, such as thresholds, which `evaluate_validation` runs over. Returns
  /// the choices as a part of the config, which is stored with the best weights.
  virtual Json tune(const std::function<TensorMap()>& /*evaluate_validation*/) { return Json::object(); }

  /// The rows of an ensemble, from its members'. Here "output" becomes their mean, and "spread" is their deviation.
  [[nodiscard]] virtual TensorMap combine(const std::vector<TensorMap>& members) const {
    std::vector<Tensor> outputs(members.size());
    std::ranges::transform(members, outputs.begin(), [](const TensorMap& rows) { return rows.at("output"); });
    TensorMap rows = members[0];
    std::tie(rows["spread"], rows["output"]) = at::std_mean(at::stack(outputs), 0, /*unbiased=*/false);
    return rows;
  }

  /// Every metric of a whole split, by name.
  [[nodiscard]] virtual Json score(const TensorMap& rows) const = 0;

  /// Writes the task's result files for the samples called `names`, and returns the path of the main one.
  [[nodiscard]] virtual fs::path write_predictions(const fs::path& folder, const std::vector<std::string>& names,
                                                   const TensorMap& rows) const = 0;

  /// The names of the files and folders that this and `draw_predictions` write.
  [[nodiscard]] virtual std::vector<std::string> result_files() const { return {"predictions.csv"}; }

  /// For the report: one sample of a prepared batch that has "images", with its targets drawn in.
  [[nodiscard]] virtual Picture picture_of(const TensorMap& batch, int64_t row) const {
    return Picture::of_input(batch.at("images")[row], 160);
  }

  /// And figures of the results, on up to that many samples.
  [[nodiscard]] virtual int64_t samples_to_illustrate() const { return 0; }
  virtual void illustrate(const Evaluated& /*evaluated*/, Exhibits& /*exhibits*/) const {}

  /// Adds pictures to the result files. Only for data that has not been placed.
  virtual void draw_predictions(const fs::path& /*folder*/, const TensorMap& /*rows*/) const {}
};

/// A task whose inputs to `predict` may not fit in memory. It reads and writes each of them itself.
class StreamingTask : public Task {
 public:
  struct Destination {
    std::string stem, ending;  ///< Of the folder for its results.
    std::string input;         ///< The whole path of the sample.
  };

  [[nodiscard]] virtual Destination destination(int64_t id) const = 0;

  /// Makes `folder` with the results of one sample, with `ensemble` (which includes this task) as one model. Returns
  /// rows for `write_index`.
  virtual TensorMap predict(int64_t id, const std::vector<Task*>& ensemble, const fs::path& folder) = 0;

  /// Writes predictions.csv, with a row for each sample and the name of its results. If `folder` has one already, its
  /// rows about other results are kept.
  virtual void write_index(const fs::path& folder, const std::vector<std::string>& names,
                           const std::vector<std::string>& results, const TensorMap& rows) const = 0;
};

struct Metric {
  std::string name;
  bool higher_is_better;
};

/// A task's options. All that a trained model needs beyond its weights, such as class names, is an automatic option
/// that the dataset settles; so a resolved config and the weights are a whole model.
struct TaskConfig : KindSection {
  using KindSection::KindSection;

  /// Where this task's defaults differ from the engine's, as a config.
  [[nodiscard]] virtual Json defaults() const { return Json::object(); }

  /// The name on the Hugging Face Hub of the weights that `model.pretrained: true` stands for; empty if there are none.
  [[nodiscard]] virtual std::string usual_weights() const { return {}; }

  /// What the names of its backbone's tensors begin with; empty if that is not a part of a larger model.
  [[nodiscard]] virtual std::string backbone_prefix() const { return {}; }

  /// Settles the options that must suit these weights. It comes before the dataset is made.
  virtual void adopt(const Pretrained& /*weights*/) {}

  virtual std::unique_ptr<Dataset> make_dataset(const DataRequest& request) = 0;

  /// Once the dataset is settled. The first is the default for choosing the best weights.
  [[nodiscard]] virtual std::vector<Metric> metrics() const = 0;

  /// For `lockstep score`: the number of "samples" and the "metrics". There is no model, and so no config but
  /// `options`.
  [[nodiscard]] virtual Json score_files(const Scope& /*options*/, const fs::path& /*truth*/,
                                         const fs::path& /*predictions*/) const {
    throw InputError("this task cannot be scored from files; use `lockstep eval MODEL --data PATH`");
  }

  /// Once the dataset is settled. Weights are drawn from the CPU generator, which the engine has seeded.
  virtual std::unique_ptr<Task> make_task() = 0;
};

using TaskKinds = std::vector<Kind<TaskConfig>>;

}  // namespace lockstep
