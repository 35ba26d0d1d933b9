// Scaled dot-product attention with dropout. A task takes one head of one sample, a block of queries at a time, so the
// scores stay in the cache between the two products.
#include <cmath>
#include <limits>

#include "kernels/cpu/vector/block_product.h"
#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/functions.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

constexpr int64_t kQueryBlock = 48;
constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

/// One head of one sample.
struct AttentionHead {
  const Attention& all;
  int64_t number;

  [[nodiscard]] float* start(const Heads& heads) const {
    return heads.data + number / all.heads * heads.sample_stride + number % all.heads * all.head_width;
  }
  [[nodiscard]] Matrix matrix(const Heads& heads) const { return {start(heads), heads.token_stride}; }
  [[nodiscard]] Destination destination(const Heads& heads) const { return {start(heads), heads.token_stride}; }

  /// Where a query's row starts in `kept` and in `weights`.
  [[nodiscard]] int64_t offset(int64_t query) const { return (number * all.queries + query) * all.keys; }

  [[nodiscard]] float scale() const { return 1 / std::sqrt(static_cast<float>(all.head_width)); }

  /// The factors by which dropout multiplies a query's weights.
  template <class Part>
  [[nodiscard]] HWY_INLINE Vec dropout(Part part, int64_t query) const {
    if (all.kept == nullptr) return dropout_factors(all.dropout, offset(query) + part.at);
    return part.load(all.kept + offset(query)) * broadcast(all.kept_scale);
  }
};

/// Turns a row of scores into attention weights, in place. `mask` holds 0 or minus infinity, and `length` is a multiple
/// of the vector's length.
void softmax(float* scores, const float* mask, int64_t length, float scale) {
  Vec maximum = broadcast(kMinusInfinity);
  Vec sum = zeros();
  for (int64_t at = 0; at < length; at += kLanes) {
    const Vec score = fma(load(scores + at), broadcast(scale), load(mask + at));
    maximum = hn::Max(maximum, score);
    store(score, scores + at);
  }
  maximum = hn::MaxOfLanes(kFloats, maximum);

  for (int64_t at = 0; at < length; at += kLanes) {
    const Vec power = exp_of_negative(load(scores + at) - maximum);
    sum += power;
    store(power, scores + at);
  }

  const Vec inverse = broadcast(1 / sum_of_lanes(sum));
  for (int64_t at = 0; at < length; at += kLanes) store(load(scores + at) * inverse, scores + at);
}

}  // namespace

void attention_forward(const Attention& in, const Heads& y) {
  const int64_t width = in.head_width;
  const int64_t length = round_up(in.keys, kLanes);
  const int64_t heads = in.samples * in.heads;
  const Blocks stretches(in.queries, balanced_block_length(in.queries, kQueryBlock, in.queries, heads));

  const Workspace key_memory(packed_size(width, in.keys), worker_count());
  const Workspace value_memory(packed_size(in.keys, width), worker_count());
  const Workspace score_memory(kQueryBlock * length, worker_count());
  const Workspace mask_memory(length, worker_count());

  for_each_task(heads * stretches.count(), [&](int64_t task, int64_t worker) {
    const AttentionHead head{in, task / stretches.count()};
    const Panels keys = pack_panels(head.matrix(in.key).transposed(), width, in.keys, key_memory[worker]);
    const Panels values = pack_panels(head.matrix(in.value), in.keys, width, value_memory[worker]);

    // The mask hides both the keys that may not be attended to and the padding up to a whole vector.
    float* const scores = score_memory[worker];
    float* const mask = mask_memory[worker];
    for (int64_t key = 0; key < length; ++key) {
      const bool seen = key < in.keys && (in.seen == nullptr || in.seen[head.number / in.heads * in.keys + key]);
      mask[key] = seen ? 0 : kMinusInfinity;
    }

    // For each block of queries: the scores, the softmax, dropout, and the product with the values.
    const Range stretch = stretches[task % stretches.count()];
    for (int64_t first = stretch.first; first < stretch.end(); first += kQueryBlock) {
      const int64_t rows = std::min(kQueryBlock, stretch.end() - first);
      multiply_block({rows, length, width}, head.matrix(in.query).from(first, 0), keys, {scores, length});
      for (int64_t row = 0; row < rows; ++row) {
        float* const weights = scores + row * length;
        const int64_t visible = in.causal ? std::min(in.keys, first + row + 1) : in.keys;
        const int64_t computed = round_up(visible, kLanes);
        if (in.causal) std::fill(weights + visible, weights + computed, kMinusInfinity);
        softmax(weights, mask, computed, head.scale());
        std::fill(weights + computed, weights + length, 0.0F);

        if (in.weights != nullptr) copy_floats(weights, in.keys, in.weights + head.offset(first + row));
        for_each_vector(in.keys, [&](auto part) {
          store(load(weights + part.at) * head.dropout(part, first + row), weights + part.at);
        });
      }

      multiply_block({rows, width, in.keys}, {scores, length}, values, head.destination(y).from(first, 0));
    }
  });
}

void attention_backward(const Attention& in, const AttentionGradients& gradients) {
  const int64_t width = in.head_width;
  const int64_t length = round_up(in.keys, kLanes);
  const Blocks blocks(in.queries, kQueryBlock, kRegisterRows);
  const Workspace key_memory(packed_size(in.keys, width), worker_count());
  const Workspace value_memory(packed_size(width, in.keys), worker_count());
  const Workspace score_memory(kQueryBlock * length, worker_count());
  const Workspace weight_memory(kQueryBlock * length, worker_count());
  const Workspace row_memory(packed_size(kQueryBlock, width), worker_count());

  for_each_task(in.samples * in.heads, [&](int64_t task, int64_t worker) {
    const AttentionHead head{in, task};
    const Panels keys = pack_panels(head.matrix(in.key), in.keys, width, key_memory[worker]);
    const Panels values = pack_panels(head.matrix(in.value).transposed(), width, in.keys, value_memory[worker]);
    const Matrix dscores{score_memory[worker], length};
    const Matrix used_weights{weight_memory[worker], length};

    for (int64_t block = 0; block < blocks.count(); ++block) {
      const int64_t first = blocks[block].first;
      const int64_t rows = blocks[block].count;
      const Matrix dy = head.matrix(gradients.dy).from(first, 0);
      const Matrix queries = head.matrix(in.query).from(first, 0);
      multiply_block({rows, length, width}, dy, values, {score_memory[worker], length});

      // Go from the gradient of the weights after dropout back through the dropout and the softmax.
      for (int64_t row = 0; row < rows; ++row) {
        float* const gradient = score_memory[worker] + row * length;
        float* const used = weight_memory[worker] + row * length;
        const float* weights = in.weights + head.offset(first + row);
        Vec dot = zeros();
        for_each_vector(in.keys, [&](auto part) {
          const Vec weight = part.load(weights) * head.dropout(part, first + row);
          const Vec term = weight * load(gradient + part.at);
          dot += term;
          store(weight, used + part.at);
          store(term, gradient + part.at);
        });

        const Vec total = broadcast(-sum_of_lanes(dot));
        const Vec scale = broadcast(head.scale());
        for_each_vector(in.keys, [&](auto part) {
          store(fma(part.load(weights), total, load(gradient + part.at)) * scale, gradient + part.at);
        });
      }

      // The gradients of the keys and of the values add up over the blocks of queries.
      multiply_block({rows, width, in.keys}, dscores, keys, head.destination(gradients.dquery).from(first, 0));
      multiply_block({in.keys, width, rows}, dscores.transposed(),
                     pack_panels(queries, rows, width, row_memory[worker]),
                     head.destination(gradients.dkey).for_depth_block(block, blocks.count()));
      multiply_block({in.keys, width, rows}, used_weights.transposed(),
                     pack_panels(dy, rows, width, row_memory[worker]),
                     head.destination(gradients.dvalue).for_depth_block(block, blocks.count()));
    }
  });
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
