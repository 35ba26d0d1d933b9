// The parts of the graph networks. Like ConvNorm they are not modules themselves, but register with an `owner`, so
// that the weights have the reference implementations' names.
#pragma once

#include <torch/nn/modules/linear.h>

#include "kernels/blend.h"
#include "kernels/norm_act.h"
#include "models/conv_norm.h"
#include "tasks/graph/models/network.h"

namespace lockstep::graph {

using torch::nn::Module;

/// Under autocast too, the result has the type of the input, as the sparse operations need.
class Linear {
 public:
  Linear(Module& owner, const std::string& name, int64_t in, int64_t out, bool bias = false)
      : layer_(owner.register_module(name, torch::nn::Linear(torch::nn::LinearOptions(in, out).bias(bias)))) {}

  /// With `used_rows`, the CPU leaves the padding out.
  Tensor operator()(const Tensor& x, const Tensor& used_rows = {}) const {
    return linear_layer(x, layer_->weight, layer_->bias, {.used_rows = used_rows}).to(x.scalar_type());
  }

  /// On the channels of `parts`, side by side.
  Tensor operator()(const std::vector<Tensor>& parts, const Tensor& used_rows) const;

  /// The same, with those of `spread(shared)` put in after the first part. On CPU the product comes before the
  /// spreading, where there are fewer rows.
  Tensor operator()(const std::vector<Tensor>& parts, const Tensor& used_rows, const Tensor& shared,
                    const SparseMap& spread) const;

 private:
  torch::nn::Linear layer_;
};

/// Batch norm over the rows of one `kind`, which ignores their padding.
class RowNorm {
 public:
  RowNorm(Module& owner, const std::string& name, std::string kind, int64_t width)
      : module_(add_container(owner, name)), state_(add_batch_norm(*module_, width)), kind_(std::move(kind)) {}

  Tensor operator()(const Batch& batch, const Tensor& x, Activation activation = Activation::kRelu,
                    const Dropout& dropout = {}) const;

 private:
  std::shared_ptr<Module> module_;
  BatchNormState state_;
  std::string kind_;
};

/// Linear, batch norm and ReLU from each of `widths` to the next, numbered as in a `Sequential`.
class Mlp {
 public:
  struct Options {
    bool bias = false;
    int64_t first_number = 0;
  };

  Mlp(Module& sequential, const std::string& kind, const std::vector<int64_t>& widths, Options options);
  Mlp(Module& owner, const std::string& name, const std::string& kind, const std::vector<int64_t>& widths)
      : Mlp(*add_container(owner, name), kind, widths, Options{}) {}

  Tensor operator()(const Batch& batch, const Tensor& x) const {
    return finish(batch, stages_[0].first(x, batch.used_rows(kind_)));
  }

  /// See `Linear` for these two.
  Tensor operator()(const Batch& batch, const std::vector<Tensor>& parts) const {
    return finish(batch, stages_[0].first(parts, batch.used_rows(kind_)));
  }
  Tensor operator()(const Batch& batch, const std::vector<Tensor>& parts, const Tensor& shared,
                    const SparseMap& spread) const {
    return finish(batch, stages_[0].first(parts, batch.used_rows(kind_), shared, spread));
  }

 private:
  [[nodiscard]] Tensor finish(const Batch& batch, const Tensor& first_product) const;

  std::string kind_;
  std::vector<std::pair<Linear, RowNorm>> stages_;
};

/// The sum of an embedding for each label and a linear map of the attributes, from a `FeatureTable`'s matrix.
class Encoder {
 public:
  /// `noun` is "atom" or "bond".
  Encoder(Module& owner, const std::string& name, const std::string& noun, const FeatureOptions& features,
          int64_t width);

  Tensor operator()(const Tensor& features) const {
    return linear_layer(features, at::cat(tables_).t(), {}).to(features.scalar_type());
  }

 private:
  std::vector<Tensor> tables_;
};

}  // namespace lockstep::graph
