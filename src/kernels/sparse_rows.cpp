#include "kernels/sparse_rows.h"

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include "kernels/saved_value.h"

namespace lockstep {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

kernels::BatchRows pointers_of(const BatchRows& rows) {
  return {.size = static_cast<int>(rows.origin.size(0)),
          .origin = rows.origin.const_data_ptr<int32_t>(),
          .graph = rows.graph.const_data_ptr<int32_t>(),
          .shift = rows.shift.const_data_ptr<int32_t>()};
}

kernels::SetLinks pointers_of(const SetLinks& links) {
  return {links.start.const_data_ptr<int32_t>(), links.column.const_data_ptr<int32_t>(),
          links.weight.defined() ? links.weight.const_data_ptr<double>() : nullptr};
}

template <class T>
kernels::EdgeStates<T> states_of(const SparseMap& incidence, const Tensor& nodes, const Tensor& edges) {
  return {.nodes = pointers_of(incidence.target),
          .edges = pointers_of(incidence.source),
          .edges_of_node = pointers_of(incidence.by_target),
          .ends = incidence.by_source.column.const_data_ptr<int32_t>(),
          .channels = nodes.size(1),
          .node_state = nodes.const_data_ptr<T>(),
          .edge_state = edges.const_data_ptr<T>()};
}

/// The plain CPU loop, for float64 and for runs with the CPU kernels turned off.
template <class Operation>
void loop_over_rows(const Operation& operation) {
  constexpr int64_t kMinElementsPerThread = 1 << 14;
  at::parallel_for(0, operation.rows(), kMinElementsPerThread / operation.channels, [&](int64_t first, int64_t last) {
    for (auto row = static_cast<int>(first); row < last; ++row) kernels::sum_whole_row<16, 4, 1>(operation, row);
  });
}

/// Runs an operation of row_sums.h by the given backend. `make` builds the operation, and its argument is a zero that
/// only conveys the element type of `like`.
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
    return kernels::SparseSum<T>{.target = pointers_of(map.target),
                                 .source = pointers_of(map.source),
                                 .links = pointers_of(map.by_target),
                                 .channels = x.size(1),
                                 .x = x.const_data_ptr<T>(),
                                 .stride = x.stride(0),
                                 .y = y.data_ptr<T>()};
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

    const Tensor dy = gradients[0].contiguous();
    const Tensor dnodes = at::empty_like(states[0]);
    const Tensor dedges = at::empty_like(states[1]);
    run_rows(dy, saved.backend, [&]<class T>(T) {
      return kernels::MessageGradients<T>{states_of<T>(saved.map, states[0], states[1]), dy.const_data_ptr<T>(),
                                          dnodes.data_ptr<T>(), dedges.data_ptr<T>()};
    });
    return {dnodes, dedges, {}, {}};
  }
};

/// Lists the entries of a sparse map that lie within the batch, for the twins. Their number is read back from the
/// device, so a twin cannot be captured.
struct BatchEntries {
  explicit BatchEntries(const SparseMap& map) {
    const ExpectedWaits expected(Kernel::kRowSums);

    // Find each batch row's range of entries in the set. Padding has none.
    const Tensor origin = map.target.origin.to(at::kLong);
    const Tensor start = map.by_target.start;
    const Tensor first = start.index({origin.clamp_min(0)});
    const Tensor lengths = (start.index({origin + 1}) - first) * (origin >= 0);

    // Expand the ranges into one element per entry.
    target = at::repeat_interleave(lengths.to(at::kLong));
    entry = at::arange(target.size(0), target.options()) + (first + lengths - lengths.cumsum(0)).index({target});
    graph = map.target.graph.index({target});
    column = map.by_target.column.index({entry});
    source = column + map.source.shift.index({graph});
  }

  Tensor target, source;        ///< Each entry's two rows in the batch.
  Tensor entry, column, graph;  ///< Its index and its column in the set, and its graph in the batch.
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

  // An edge's other end is the sum of its two ends less this one, with all three as rows of the batch.
  const Tensor other = ends.sum(1) + 2 * incidence.target.shift.index({entries.graph}) - entries.target;
  const Tensor messages = (nodes.index_select(0, other) + edges.index_select(0, entries.source)).relu();
  return at::zeros_like(nodes).index_add(0, entries.target, messages);
}

}  // namespace lockstep
