// All equivariant linear maps between P-tensors of orders 0, 1 and 2 (Hands, Sun and Kondor, 2024).
//
// Every such map first reduces the source to a tensor with 0, 1 or 2 indices over the shared nodes, and then does the
// transpose of a reduction of the target. So the 63 maps from order 2 to order 2 take 12 sparse products in, three
// dense ones to mix them, and 13 out.
//
// A reduction is written with a letter for each index of its P-tensor:
//   0, 1   kept, as the first or the second index over the shared nodes
//   I      summed over the shared nodes
//   A      summed over all nodes of its domain
//   =      tied to the index before it, which takes the diagonal
#pragma once

#include "tasks/graph/models/domains.h"
#include "tasks/graph/models/layers.h"

namespace lockstep::graph {

/// Says which P-tensors a transfer goes from and to, and names its sparse maps.
struct TransferShape {
  struct Side {
    std::string kind;  ///< The kind of its rows. Entry (p, q) of a domain of m nodes is its row p * m + q.
    int order;
  };

  std::string name;
  Side source, target;
  bool linmaps = false;  ///< Each domain sends only to itself, as in the paper's linmaps. Then A is the same as I.

  /// These list the reductions of one side that keep this many indices.
  [[nodiscard]] std::vector<std::string> source_reductions(int kept) const;
  [[nodiscard]] std::vector<std::string> target_reductions(int kept) const;

  [[nodiscard]] int most_kept() const { return std::min(source.order, target.order); }

  void add_maps(GraphMaps& maps, const std::vector<Domain>& sources, const std::vector<Domain>& targets) const;

  [[nodiscard]] Tensor reduce(const Batch& batch, const std::string& reduction, const Tensor& x) const {
    return batch[name + "/source/" + reduction](x);
  }
  [[nodiscard]] Tensor broadcast(const Batch& batch, const std::string& reduction, const Tensor& x) const {
    return batch[name + "/target/" + reduction].transposed()(x);
  }
};

/// A layer that gives each target the sum over all overlapping sources and all equivariant maps, with one weight matrix
/// per map.
class Transfer {
 public:
  Transfer(Module& owner, TransferShape shape, int64_t width);

  Tensor operator()(const Batch& batch, const Tensor& x) const;

 private:
  TransferShape shape_;
  std::vector<Linear> mixers_;  // By the number of indices kept.
};

}  // namespace lockstep::graph
