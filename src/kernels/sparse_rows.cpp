#include "kernels/sparse_rows.h"

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include "kernels/saved_value.h"

namespace lockstep {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

kernels::BatchRows pointers_of(const BatchRows& rows) {
  return {static_cast<int>(rows.origin.size(0)), rows.origin.const_data_ptr<int32_t>(),
          rows.graph.const_data_ptr<int32_t>(), rows.shift.const_data_ptr<int32_t>()};
}

kernels::SetLinks pointers_of(const SetLinks& links) {
  return {links.start.const_data_ptr<int32_t>(), links.column.const_data_ptr<int32_t>(),
          links.weight.defined() ? links.weight.const_data_ptr<double>() : nullptr};
}

template <class T>
kernels::EdgeStates<T> states_of(const SparseMap& incidence, const Tensor& nodes, const Tensor& edges) {
  return {pointers_of(incidence.target),
          pointers_of(incidence.source),
          pointers_of(incidence.by_target),
          incidence.by_source.column.const_data_ptr<int32_t>(),
          nodes.size(1),
          nodes.const_data_ptr<T>(),
          edges.const_data_ptr<T>()};
}

template <class Operation>
void loop_over_rows(const Operation& operation) {
  constexpr int64_t kLeastElementsAThread = 1 << 14;
  at::parallel_for(0, operation.rows(), kLeastElementsAThread / operation.channels, [&](int64_t first, int64_t last) {
    for (auto row = static_cast<int>(first); row < last; ++row) kernels::sum_whole_row<16, 4, 1>(operation, row);
  });
}

/// Runs the operation that `make` builds from a zero of the type of `like`.
template <class Make>
void run_rows(const Tensor& like, Backend backend, const Make& make) {
  if (backend == Backend::kKernel) {
    kernels::sum_rows(make(0.0F), stream_of(like));
  } else if (has_cpu_kernel(like)) {
    RECORD_FUNCTION("lockstep::row_sums", {like});
    cpu::table().sum_rows(make(0.0F));
  } else if (like.scalar_type() == at::kFloat) {
    loop_over_rows(make(0.0F));
  } else {
    loop_over_rows(make(0.0));
  }
}

struct SavedMap {
  SparseMap map;
  Backend backend;
};

Tensor sparse_product(const SparseMap& map, const Tensor& input, Backend backend) {
  const Tensor x = input.stride(1) == 1 ? input : input.contiguous();
  Tensor y = x.new_empty({map.target.origin.size(0), x.size(1)});
  run_rows(x, backend, [&]<class T>(T) {
    return kernels::SparseSum<T>{pointers_of(map.target),
                                 pointers_of(map.source),
                                 pointers_of(map.by_target),
                                 x.size(1),
                                 x.const_data_ptr<T>(),
                                 x.stride(0),
                                 y.data_ptr<T>()};
  });
  return y;
}

struct SparseProduct : torch::autograd::Function<SparseProduct> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const SparseMap& map, Backend backend) {
    save_value(context, SavedMap{map.transposed(), backend});
    return sparse_product(map, x, backend);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const SavedMap& saved = saved_value<SavedMap>(context);
    return {sparse_product(saved.map, gradients[0], saved.backend), {}, {}};
  }
};

struct EdgeMessages : torch::autograd::Function<EdgeMessages> {
  static Tensor forward(AutogradContext* context, const Tensor& nodes, const Tensor& edges, const SparseMap& incidence,
                        Backend backend) {
    save_value(context, SavedMap{incidence, backend});
    context->save_for_backward({nodes, edges});
    Tensor y = at::empty_like(nodes);
    run_rows(y, backend, [&]<class T>(T) {
      return kernels::MessageSum<T>{states_of<T>(incidence, nodes, edges), y.data_ptr<T>()};
    });
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const SavedMap& saved = saved_value<SavedMap>(context);
    const variable_list states = context->get_saved_variables();
    const Tensor dy = gradients[0].contiguous(), dnodes = at::empty_like(states[0]), dedges = at::empty_like(states[1]);
    run_rows(dy, saved.backend, [&]<class T>(T) {
      return kernels::MessageGradients<T>{states_of<T>(saved.map, states[0], states[1]), dy.const_data_ptr<T>(),
                                          dnodes.data_ptr<T>(), dedges.data_ptr<T>()};
    });
    return {dnodes, dedges, {}, {}};
  }
};

/// For the twins: a map's entries within the batch. Their number is read back, so a twin cannot be captured.
struct BatchEntries {
  explicit BatchEntries(const SparseMap& map) {
    const ExpectedWaits expected(Kernel::kRowSums);
    const Tensor origin = map.target.origin.to(at::kLong), start = map.by_target.start;
    const Tensor first = start.index({origin.clamp_min(0)}),
                 lengths = (start.index({origin + 1}) - first) * (origin >= 0);
    target = at::repeat_interleave(lengths.to(at::kLong));
    entry = at::arange(target.size(0), target.options()) + (first + lengths - lengths.cumsum(0)).index({target});
    graph = map.target.graph.index({target});
    column = map.by_target.column.index({entry});
    source = column + map.source.shift.index({graph});
  }

  Tensor target, source;        ///< Rows of the batch.
  Tensor entry, column, graph;  ///< The place and the column in the set, and the graph in the batch.
};

}  // namespace

Tensor SparseMap::apply(const Tensor& x, Backend backend) const {
  if (backend != Backend::kTwin) return SparseProduct::apply(x, *this, backend);
  const BatchEntries entries(*this);
  Tensor gathered = x.index_select(0, entries.source);
  if (by_target.weight.defined()) gathered = gathered * by_target.weight.index({entries.entry}).type_as(x).unsqueeze(1);
  return x.new_zeros({target.origin.size(0), x.size(1)}).index_add(0, entries.target, gathered);
}

Tensor edge_messages(const SparseMap& incidence, const Tensor& nodes, const Tensor& edges, Backend backend) {
  if (backend != Backend::kTwin) return EdgeMessages::apply(nodes.contiguous(), edges.contiguous(), incidence, backend);
  const BatchEntries entries(incidence);
  const Tensor ends = incidence.by_source.column.view({-1, 2}).index({entries.column});
  const Tensor other = ends.sum(1) + 2 * incidence.target.shift.index({entries.graph}) - entries.target;
  const Tensor messages = (nodes.index_select(0, other) + edges.index_select(0, entries.source)).relu();
  return at::zeros_like(nodes).index_add(0, entries.target, messages);
}

}  // namespace lockstep
