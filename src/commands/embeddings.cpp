#include "commands/embeddings.h"

#include "formats/arrays.h"
#include "kernels/layer_watch.h"

namespace lockstep {
namespace {

constexpr const char* kNoLastLayer =
    "--embeddings takes the input of the model's last layer, but this model does not end with a linear layer that "
    "lockstep can see. If its file is from an earlier release, save the module again";

class EmbeddingScorer : public Scorer {
 public:
  EmbeddingScorer(std::shared_ptr<const Scorer> plain, Tensor weight)
      : plain_(std::move(plain)), weight_(std::move(weight)) {}

  [[nodiscard]] std::vector<Metric> metrics() const override { return plain_->metrics(); }
  [[nodiscard]] Json score(const TensorMap& rows) const override { return plain_->score(rows); }

  [[nodiscard]] TensorMap evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const override {
    Tensor embedding;
    LayerWatch watch;
    watch.before_layer = [&](const Tensor& input, const Tensor& weight) {
      if (!weight.defined() || weight.const_data_ptr() != weight_.const_data_ptr()) return;

      // A last layer that is a convolution may come before the pooling.
      if (input.dim() == 4 && weight.dim() == 4) embedding = input.to(at::kFloat).mean({2, 3});
      if (input.dim() == 2) embedding = input.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
    };
    TensorMap rows = plain_->evaluate(model, batch, purpose);

    // A user's graph network has one more row, for its padding.
    const int64_t samples = rows.at("output").size(0);
    if (!embedding.defined() || embedding.size(0) < samples || embedding.size(0) > samples + 1)
      throw InputError("{}", kNoLastLayer);
    rows["embedding"] = embedding.narrow(0, 0, samples);
    return rows;
  }

 private:
  std::shared_ptr<const Scorer> plain_;
  Tensor weight_;
};

}  // namespace

std::shared_ptr<const Scorer> scorer_with_embeddings(const Job& job) {
  const Model& model = job.task.model;
  if (model.last_weight.empty()) {
    throw InputError(
        "--embeddings is for classification, image regression and graphs, and this is a model of the task {}",
        job.config.task_name);
  }

  const TensorMap weights = job.model.weights();
  if (!weights.contains(model.last_weight)) throw InputError("{}", kNoLastLayer);
  return std::make_shared<EmbeddingScorer>(job.task.scorer_of_results(), weights.at(model.last_weight));
}

Tensor join_embeddings(const std::vector<TensorMap>& members) {
  std::vector<Tensor> parts(members.size());
  std::ranges::transform(members, parts.begin(), [](const TensorMap& rows) { return rows.at("embedding"); });
  return at::cat(parts, /*dim=*/1);
}

void write_embeddings(const fs::path& folder, const Job& job, const SampleIds& ids, const Tensor& embeddings) {
  const Tensor table = embeddings.clone(at::MemoryFormat::Contiguous);
  for (int64_t row = 0; row < std::ssize(ids); ++row) {
    if (!job.task.has_prediction(ids[row])) table[row].fill_(NAN);
  }
  publish_file(folder / kEmbeddingsFile, npy_header(table.sizes(), at::kFloat).append(bytes_of(table)));
}

}  // namespace lockstep
