// The layers that the graph networks are built from. Like ConvNorm, they are not modules themselves. They register
// their weights with an `owner`, so that those have the same names as in the reference implementations.
#pragma once

#include <torch/nn/modules/linear.h>

#include "kernels/blend.h"
#include "kernels/norm_act.h"
#include "models/conv_norm.h"
#include "tasks/graph/models/network.h"

namespace lockstep::graph {

using torch::nn::Module;

/// A linear layer whose result has the type of its input even under autocast, as the sparse operations need.
class Linear {
 public:
  Linear(Module& owner, const std::string& name, int64_t in, int64_t out, bool bias = false)
      : layer_(owner.register_module(name, torch::nn::Linear(torch::nn::LinearOptions(in, out).bias(bias)))) {}

  /// With `used_rows`, the CPU skips the rows of padding.
  Tensor operator()(const Tensor& x, const Tensor& used_rows = {}) const {
    return linear_layer(x, layer_->weight, layer_->bias, {.used_rows = used_rows}).to(x.scalar_type());
  }

  /// Applies the layer to the concatenation of `parts` along the channels.
  Tensor operator()(const std::vector<Tensor>& parts, const Tensor& used_rows) const;

  /// Applies the layer to the concatenation of `parts[0]`, `spread(shared)` and the other parts. The CPU multiplies
  /// `shared` before it is spread, while it has fewer rows.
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

/// A linear layer, batch norm and ReLU from each of `widths` to the next. They are numbered as in an `nn.Sequential`.
class Mlp {
 public:
  struct Options {
    bool bias = false;
    int64_t first_number = 0;  ///< The index of the first linear layer in the `nn.Sequential`.
  };

  Mlp(Module& sequential, const std::string& kind, const std::vector<int64_t>& widths, Options options);
  Mlp(Module& owner, const std::string& name, const std::string& kind, const std::vector<int64_t>& widths)
      : Mlp(*add_container(owner, name), kind, widths, Options{}) {}

  Tensor operator()(const Batch& batch, const Tensor& x) const {
    return finish(batch, stages_[0].linear(x, batch.used_rows(kind_)));
  }

  /// These two take their input in parts, as the same overloads of `Linear` do.
  Tensor operator()(const Batch& batch, const std::vector<Tensor>& parts) const {
    return finish(batch, stages_[0].linear(parts, batch.used_rows(kind_)));
  }
  Tensor operator()(const Batch& batch, const std::vector<Tensor>& parts, const Tensor& shared,
                    const SparseMap& spread) const {
    return finish(batch, stages_[0].linear(parts, batch.used_rows(kind_), shared, spread));
  }

 private:
  struct Stage {
    Linear linear;
    RowNorm norm;
  };

  /// Runs all that follows the first linear layer.
  [[nodiscard]] Tensor finish(const Batch& batch, const Tensor& first_product) const;

  std::string kind_;
  std::vector<Stage> stages_;
};

/// OGB's AtomEncoder and BondEncoder: the sum of one embedding per label, plus a linear map of the attributes. Its
/// input is the matrix that a `FeatureTable` gathers.
class Encoder {
 public:
  /// `noun` is "atom" or "bond".
  Encoder(Module& owner, const std::string& name, const std::string& noun, const FeatureOptions& features,
          int64_t width);

  /// Whether the parameter with this name is a table of some encoder.
  static bool is_table(const std::string& name);

  Tensor operator()(const Tensor& features) const {
    return linear_layer(features, at::cat(tables_).t(), /*bias=*/{}).to(features.scalar_type());
  }

 private:
  std::vector<Tensor> tables_;
};

}  // namespace lockstep::graph
