// The kernels and the CPU loops of the graph networks, against their twins in float64.
#include "cpu/oracle.h"
#include "kernels/dropout.h"
#include "kernels/padded_norm.h"
#include "kernels/sparse_rows.h"

namespace lockstep {
namespace {

struct Runner {
  Backend backend;
  at::Device device = at::kCPU;

  [[nodiscard]] Tensor place(const Tensor& values) const {
    return values.to(device, backend == Backend::kTwin ? at::kDouble : at::kFloat).detach();
  }
  [[nodiscard]] Tensor draw(at::IntArrayRef shape) const { return place(at::randn(shape) + 0.5).requires_grad_(); }
  [[nodiscard]] Tensor indices(const std::vector<int32_t>& values) const { return at::tensor(values).to(device); }
};

/// A triangle with a tail, a lone node and an edge; the batch has the last, the first and the second, and padding.
SparseMap incidence_on(const Runner& on) {
  const BatchRows nodes{on.indices({5, 6, 0, 1, 2, 3, 4, -1, -1}), on.indices({0, 0, 1, 1, 1, 1, 2, 0, 0}),
                        on.indices({-5, 2, 2})};
  const BatchRows edges{on.indices({4, 0, 1, 2, 3, -1}), on.indices({0, 1, 1, 1, 1, 0}), on.indices({-4, 1, 1})};
  return {nodes,
          edges,
          {on.indices({0, 2, 4, 7, 8, 8, 9, 10}), on.indices({0, 2, 0, 1, 1, 2, 3, 3, 4, 4})},
          {on.indices({0, 2, 4, 6, 8, 10}), on.indices({0, 1, 1, 2, 2, 0, 2, 3, 6, 5})}};
}

TensorMap run_sparse(const Runner& on, int64_t channels) {
  at::manual_seed(3);
  const SparseMap incidence = incidence_on(on);
  SparseMap weighted = incidence;  // Each link weighs as much as its edge's number, plus a half.
  weighted.by_target.weight = incidence.by_target.column.to(at::kDouble) + 0.5;
  weighted.by_source.weight = at::arange(10, at::kDouble).div(2).floor().add(0.5).to(on.device);
  const Tensor nodes = on.draw({9, channels}), edges = on.draw({6, channels}), x = on.draw({6, channels}),
               z = on.draw({9, channels});
  TensorMap results{{"messages", edge_messages(incidence, nodes, -edges, on.backend)},
                    {"weighted", weighted.apply(x, on.backend)},
                    {"transposed", incidence.transposed().apply(z, on.backend)}};
  for (const auto& [name, output] : results) output.backward(on.place(at::randn(output.sizes())));
  results.insert({{"dnodes", nodes.grad()}, {"dedges", edges.grad()}, {"dx", x.grad()}, {"dz", z.grad()}});
  return results;
}

TensorMap run_padded_norm(const Runner& on, int64_t channels, int32_t used) {
  at::manual_seed(4);
  const Tensor x = on.draw({200, channels});
  x.detach().slice(0, used).fill_(1e6);
  const BatchNormState norm{on.draw(channels), on.draw(channels), on.place(at::randn(channels)),
                            on.place(at::rand(channels) + 0.5)};
  const Tensor y = padded_norm_act(x, on.indices({used})[0], norm,
                                   channels % 2 == 0 ? Activation::kRelu : Activation::kNone, on.backend);
  y.backward(on.place(at::randn(y.sizes()) + 0.5));
  return {{"y", y},
          {"dx", x.grad()},
          {"dweight", norm.weight.grad()},
          {"dbias", norm.bias.grad()},
          {"running_mean", norm.running_mean},
          {"running_variance", norm.running_variance}};
}

void expect_like_twins(const Runner& on) {
  const Runner twin{Backend::kTwin};
  for (const int64_t channels : {3, 23, 300}) {
    const TensorMap sums = run_sparse(twin, channels);
    for (const auto& [name, actual] : run_sparse(on, channels))
      EXPECT_LT(relative_error(actual, sums.at(name)), 2e-6) << name << channels;
    for (const int32_t used : {0, 1, 77, 200}) {
      const TensorMap normed = run_padded_norm(twin, channels, used);
      for (const auto& [name, actual] : run_padded_norm(on, channels, used))
        EXPECT_LT(relative_error(actual, normed.at(name)), 2e-6) << name << " of " << used << " x " << channels;
    }
  }
}

TEST(GraphRows, LoopsMatchTheirTwins) {
  on_every_instruction_set([] { expect_like_twins({Backend::kLoop}); });
}

TEST_F(KernelTest, GraphRowsMatchTheirTwins) { expect_like_twins({Backend::kKernel, device}); }

TEST(GraphRows, PaddedNormTwinIsBatchNormOfTheUsedRows) {
  const Tensor x = at::randn({9, 4}, at::kDouble);
  for (const int32_t used : {1, 6}) {
    const auto fresh = [&] { return BatchNormState{x[0], x[1], x[2].clone(), x[3].abs()}; };
    const BatchNormState ours = fresh(), theirs = fresh();
    const Tensor y = padded_norm_act(x, at::tensor(used)[0], ours, Activation::kNone, Backend::kTwin);
    const Tensor expected = plain_norm_act(x.slice(0, 0, used), {}, theirs, Activation::kNone, /*training=*/used > 1);
    EXPECT_LT(relative_error(y, at::constant_pad_nd(expected, {0, 0, 0, 9 - used})), 1e-14);
    EXPECT_LT(relative_error(ours.running_mean, theirs.running_mean), 1e-14);
    EXPECT_LT(relative_error(ours.running_variance, theirs.running_variance), 1e-14);
  }
}

TEST(GraphRows, DropoutKeepsTheMeanAndDrawsEachElementByItself) {
  const Tensor x = at::ones({2000, 30}).requires_grad_();
  at::manual_seed(5);
  const Tensor y = dropout_rows(x, 0.25), again = dropout_rows(x, 0.25), kept = (y > 0).to(at::kDouble);
  y.sum().backward();
  EXPECT_TRUE(x.grad().equal(y));
  EXPECT_FLOAT_EQ(y.max().item<float>(), 4.0F / 3);
  EXPECT_NEAR(kept.mean().item<double>(), 0.75, 0.008);  // Four standard deviations, here and below.
  for (const Tensor& other : {kept.roll(1, 0), kept.roll(1, 1), kept.roll(4, 1), (again > 0).to(at::kDouble)})
    EXPECT_NEAR((kept * other).mean().item<double>(), 0.75 * 0.75, 0.012);
}

}  // namespace
}  // namespace lockstep
