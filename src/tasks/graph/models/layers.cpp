#include "tasks/graph/models/layers.h"

#include <cmath>

#include "kernels/padded_norm.h"

namespace lockstep::graph {

namespace {

/// Applies a linear layer to the concatenation of `parts`. A GPU joins the parts and takes one product. The CPU adds up
/// one product per part, and so copies nothing.
Tensor linear_on_parts(const std::vector<Tensor>& parts, const Tensor& weight, const Tensor& bias,
                       LinearOptions options) {
  const Tensor& first = parts[0];
  if (parts.size() == 1 || !has_cpu_kernel(first)) {
    return linear_layer(parts.size() == 1 ? first : at::cat(parts, 1), weight, bias, options).type_as(first);
  }

  std::vector<int64_t> widths(parts.size());
  std::ranges::transform(parts, widths.begin(), [](const Tensor& part) { return part.size(1); });
  const std::vector<Tensor> weights = weight.split_with_sizes(widths, /*dim=*/1);
  for (size_t i = 0; i < parts.size(); ++i) {
    options.added = linear_layer(parts[i], weights[i], i == 0 ? bias : Tensor(), options);
  }
  return options.added.type_as(first);
}

}  // namespace

Tensor Linear::operator()(const std::vector<Tensor>& parts, const Tensor& used_rows) const {
  return linear_on_parts(parts, layer_->weight, layer_->bias, {.used_rows = used_rows});
}

Tensor Linear::operator()(const std::vector<Tensor>& parts, const Tensor& used_rows, const Tensor& shared,
                          const SparseMap& spread) const {
  if (!shared.is_cpu()) {  // On a GPU, the launches of a second product cost more than the rows that it saves.
    std::vector<Tensor> all = parts;
    all.insert(all.begin() + 1, spread(shared));
    return (*this)(all, used_rows);
  }

  const int64_t before = parts[0].size(1);
  const int64_t after = layer_->weight.size(1) - before - shared.size(1);
  const auto weights = layer_->weight.split_with_sizes({before, shared.size(1), after}, /*dim=*/1);
  const Tensor from_shared = spread(linear_layer(shared, weights[1], layer_->bias).type_as(shared));
  return linear_on_parts(parts, at::cat({weights[0], weights[2]}, 1), /*bias=*/{},
                         {.added = from_shared, .used_rows = used_rows});
}

Tensor RowNorm::operator()(const Batch& batch, const Tensor& x, Activation activation, const Dropout& dropout) const {
  if (!module_->is_training()) return norm_act(x, {}, state_, activation, /*training=*/false);
  return padded_norm_act(x, batch.used_rows(kind_), state_, activation, backend_for(Kernel::kNormAct, x), dropout);
}

Mlp::Mlp(Module& sequential, const std::string& kind, const std::vector<int64_t>& widths, Options options)
    : kind_(kind) {
  for (int64_t i = 0; i + 1 < std::ssize(widths); ++i) {
    const int64_t number = options.first_number + 3 * i;  // A stage is three modules: linear, norm and ReLU.
    Linear linear(sequential, std::to_string(number), widths[i], widths[i + 1], options.bias);
    RowNorm norm(sequential, std::to_string(number + 1), kind, widths[i + 1]);
    stages_.push_back({.linear = std::move(linear), .norm = std::move(norm)});
  }
}

Tensor Mlp::finish(const Batch& batch, const Tensor& first_product) const {
  Tensor x = stages_[0].norm(batch, first_product);
  for (const auto& [linear, norm] : std::span(stages_).subspan(1)) x = norm(batch, linear(x, batch.used_rows(kind_)));
  return x;
}

Encoder::Encoder(Module& owner, const std::string& name, const std::string& noun, const FeatureOptions& features,
                 int64_t width) {
  const auto module = add_container(owner, name);
  const auto add_table = [&](Module& holder, int64_t rows) {
    const double bound = std::sqrt(6.0 / static_cast<double>(rows + width));  // Xavier uniform initialisation.
    tables_.push_back(holder.register_parameter("weight", at::empty({rows, width}).uniform_(-bound, bound)));
  };

  const auto list = add_container(*module, noun + "_embedding_list");
  for (const int64_t size : *features.sizes) add_table(*add_container(*list, std::to_string(tables_.size())), size);
  if (*features.attributes > 0) add_table(*add_container(*module, "attributes"), *features.attributes);
}

bool Encoder::is_table(const std::string& name) {
  return name.find("_embedding_list.") != std::string::npos || name.ends_with(".attributes.weight");
}

}  // namespace lockstep::graph
