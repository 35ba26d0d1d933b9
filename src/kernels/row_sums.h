// The arithmetic of the sparse operations on graphs, shared by their CUDA kernels and their CPU loops. Each output
// element is one thread's sum in a fixed order, with no atomics, so results repeat bit for bit.
//
// The index arrays describe the whole data set and never move. A batch only says which of the set's rows it holds.
#pragma once

#include <cstdint>

#include "kernels/host_device.h"

namespace lockstep::kernels {

/// The rows of one kind in a batch, such as its nodes.
struct BatchRows {
  int size;               ///< Padding included.
  const int32_t* origin;  ///< [size]: the row in the set, or -1 for padding.
  const int32_t* graph;   ///< [size]: its graph, within the batch.
  const int32_t* shift;   ///< [graphs]: a row's place in the batch less its place in the set.
};

/// A sparse matrix over the whole set, in compressed sparse row (CSR) form.
struct SetLinks {
  const int32_t *start, *column;
  const double* weight;  ///< Null if all are 1.

  [[nodiscard]] LOCKSTEP_HOST_DEVICE int begin(int origin) const { return origin < 0 ? 0 : start[origin]; }
  [[nodiscard]] LOCKSTEP_HOST_DEVICE int end(int origin) const { return origin < 0 ? 0 : start[origin + 1]; }
};

/// Neighbouring channels, summed in registers.
template <class T, int kLanes>
struct Lanes {
  T sum[kLanes] = {};  // NOLINT(modernize-avoid-c-arrays): device code has no std::array.

  LOCKSTEP_HOST_DEVICE void store(T* out) const {
    for (int k = 0; k < kLanes; ++k) out[k] = sum[k];
  }
};

// Each operation below writes `kLanes` channels, from `channel` on, of one of its `rows()`.

/// The product y = links x of a sparse matrix and a dense one.
template <class T>
struct SparseSum {
  BatchRows target, source;
  SetLinks links;
  int64_t channels;
  const T* x;
  int64_t stride;  ///< From one row of x to the next.
  T* y;

  [[nodiscard]] LOCKSTEP_HOST_DEVICE int rows() const { return target.size; }

  template <int kLanes>
  LOCKSTEP_HOST_DEVICE void run(int row, int channel) const {
    const int origin = target.origin[row];
    const int shift = source.shift[target.graph[row]];
    Lanes<T, kLanes> out;
    for (int i = links.begin(origin), end = links.end(origin); i < end; ++i) {
      const T weight = links.weight != nullptr ? static_cast<T>(links.weight[i]) : 1;
      const T* in = x + (links.column[i] + shift) * stride + channel;
      for (int k = 0; k < kLanes; ++k) out.sum[k] += weight * in[k];
    }
    out.store(y + row * channels + channel);
  }
};

/// The states of the nodes and of the undirected edges, and which edges meet which nodes.
template <class T>
struct EdgeStates {
  BatchRows nodes, edges;
  SetLinks edges_of_node;
  const int32_t* ends;  ///< [edges of the set, 2]
  int64_t channels;
  const T *node_state, *edge_state;

  /// Calls `visit` with the offsets of the other end and of the edge, for each edge of the node in `row`.
  template <class Visit>
  LOCKSTEP_HOST_DEVICE void each_neighbour(int row, int channel, const Visit& visit) const {
    const int origin = nodes.origin[row];
    const int graph = nodes.graph[row];
    for (int i = edges_of_node.begin(origin), end = edges_of_node.end(origin); i < end; ++i) {
      // An edge's other end is the sum of its two ends less this one.
      const int64_t edge = edges_of_node.column[i];
      const int64_t other = ends[2 * edge] - origin + ends[2 * edge + 1];
      visit((other + nodes.shift[graph]) * channels + channel, (edge + edges.shift[graph]) * channels + channel);
    }
  }
};

/// Computes y[i] as the sum of relu(node_state[j] + edge_state[e]) over the edges e = {i, j}.
template <class T>
struct MessageSum : EdgeStates<T> {
  T* y;

  [[nodiscard]] LOCKSTEP_HOST_DEVICE int rows() const { return this->nodes.size; }

  template <int kLanes>
  LOCKSTEP_HOST_DEVICE void run(int row, int channel) const {
    Lanes<T, kLanes> out;
    this->each_neighbour(row, channel, [&](int64_t other, int64_t edge) {
      for (int k = 0; k < kLanes; ++k) {
        const T message = this->node_state[other + k] + this->edge_state[edge + k];
        out.sum[k] += message < 0 ? 0 : message;  // A NaN passes, so that the step is skipped.
      }
    });
    out.store(y + row * this->channels + channel);
  }
};

/// The gradients of `MessageSum`. Its rows are the nodes and then the edges.
template <class T>
struct MessageGradients : EdgeStates<T> {
  const T* dy;
  T *dnodes, *dedges;

  [[nodiscard]] LOCKSTEP_HOST_DEVICE int rows() const { return this->nodes.size + this->edges.size; }

  template <int kLanes>
  LOCKSTEP_HOST_DEVICE void run(int row, int channel) const {
    Lanes<T, kLanes> out;
    const auto add_message = [&](int64_t from, int64_t edge, int64_t to) {
      for (int k = 0; k < kLanes; ++k) {
        const T gradient = dy[to + k];
        out.sum[k] += this->node_state[from + k] + this->edge_state[edge + k] > 0 ? gradient : 0;
      }
    };
    const int64_t channels = this->channels;

    // A node's state went into one message to each of its neighbours.
    if (row < this->nodes.size) {
      const int64_t node = row * channels + channel;
      this->each_neighbour(row, channel, [&](int64_t other, int64_t edge) { add_message(node, edge, other); });
      out.store(dnodes + node);
      return;
    }

    // An edge's state went into one message in each direction.
    row -= this->nodes.size;
    const int64_t edge = row * channels + channel;
    const int64_t origin = this->edges.origin[row];
    if (origin >= 0) {
      const int shift = this->nodes.shift[this->edges.graph[row]];
      const int64_t a = (this->ends[2 * origin] + shift) * channels + channel;
      const int64_t b = (this->ends[2 * origin + 1] + shift) * channels + channel;
      add_message(a, edge, b);
      add_message(b, edge, a);
    }
    out.store(dedges + edge);
  }
};

/// Runs all channels of a row on the CPU. It takes as many as possible at each of `kWidths` in turn, the last of which
/// must be 1.
template <int... kWidths, class Operation>
void sum_whole_row(const Operation& operation, int row) {
  int channel = 0;
  const auto take = [&]<int kLanes> {
    for (; channel + kLanes <= operation.channels; channel += kLanes) operation.template run<kLanes>(row, channel);
  };
  (take.template operator()<kWidths>(), ...);
}

}  // namespace lockstep::kernels
