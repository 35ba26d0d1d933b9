#include "kernels/columns.h"

#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include "device/cuda.h"

namespace lockstep {
namespace {

using kernels::ColumnPass;
using kernels::ColumnStep;

constexpr double kGrnEpsilon = 1e-6;

/// The slots are stretches of rows here, and do not depend on the thread count.
template <ColumnStep kStep, class T>
void loop_down_columns(const ColumnPass<T>& pass) {
  const int64_t channels = pass.channels;
  const std::vector<T> zeros(channels);
  at::parallel_for(0, pass.images * pass.slots, 1, [&](int64_t first, int64_t last) {
    const auto row_of = [&](const void* rows, int64_t row) {
      return rows != nullptr ? static_cast<const T*>(rows) + row * channels : zeros.data();
    };
    for (int64_t part = first; part < last; ++part) {
      const T *p = row_of(pass.p, part / pass.slots), *q = row_of(pass.q, part / pass.slots);
      T* sums = writes_sums(kStep) ? pass.sums + part * 2 * channels : nullptr;
      if constexpr (writes_sums(kStep)) std::fill_n(sums, 2 * channels, 0);
      for (int64_t row = part * pass.rows / pass.slots; row < (part + 1) * pass.rows / pass.slots; ++row) {
        const T *a = row_of(pass.a, row), *b = row_of(pass.b, row);
        const std::span out(static_cast<T*>(pass.out), writes_elements(kStep) ? (row + 1) * channels : 0);
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) {
          const auto [element, one, two] = kernels::column_terms<kStep, false>(a[c], b[c], p[c], q[c]);
          if constexpr (writes_elements(kStep)) out[row * channels + c] = element;
          if constexpr (writes_sums(kStep)) {
            sums[c] += one;
            sums[channels + c] += two;
          }
        }
      }
    }
  });
}

/// Contiguous, and aligned for 16-byte loads.
Tensor dense(const Tensor& x) {
  if (!x.defined()) return x;
  return reinterpret_cast<uintptr_t>(x.const_data_ptr()) % 16 == 0 ? x.contiguous()
                                                                   : x.clone(at::MemoryFormat::Contiguous);
}

struct ColumnResult {
  Tensor out, first_sum, second_sum;  ///< The sums are [N, C].
};

/// `a` and `b` are [N, H, W, C], and `p` and `q` fit [N, C].
ColumnResult run_columns(ColumnStep step, Backend backend, std::array<Tensor, 4> inputs) {
  constexpr int64_t kRowsOfALoop = 128, kLeastRowsAThread = 16, kElementsInFlight = 1 << 21;
  auto& [a, b, p, q] = inputs;
  const int64_t images = a.size(0), rows = a.size(1) * a.size(2), channels = a.size(3);
  const auto real = a.options().dtype(a.scalar_type() == at::kDouble ? at::kDouble : at::kFloat);
  for (Tensor* column : {&p, &q}) *column = column->defined() ? column->to(real).expand({images, channels}) : *column;
  for (Tensor& input : inputs) input = dense(input);
  const int64_t slots = std::max<int64_t>(
      1, backend == Backend::kLoop ? rows / kRowsOfALoop
                                   : std::min(rows / kLeastRowsAThread, kElementsInFlight / (images * channels)));
  const Tensor out = writes_elements(step) ? at::empty_like(a) : Tensor();
  const Tensor sums = writes_sums(step) ? at::empty({images, slots, 2, channels}, real) : Tensor();
  const auto pass_of = [&]<class Real>(Real) {
    const auto data = [](const Tensor& tensor) { return tensor.defined() ? tensor.data_ptr() : nullptr; };
    return ColumnPass<Real>{images,
                            rows,
                            static_cast<int>(channels),
                            static_cast<int>(slots),
                            data(inputs[0]),
                            data(inputs[1]),
                            static_cast<Real*>(data(inputs[2])),
                            static_cast<Real*>(data(inputs[3])),
                            data(out),
                            static_cast<Real*>(data(sums))};
  };
  if (backend == Backend::kKernel) {
    kernels::pass_columns(step, element_of(a), pass_of(0.0F), cuda::current_stream(a.device()));
  } else {
    AT_DISPATCH_FLOATING_TYPES(a.scalar_type(), "run_columns", [&] {
      kernels::with_step(step, [&]<ColumnStep kStep>() { loop_down_columns<kStep>(pass_of(scalar_t{})); });
    });
  }
  if (!sums.defined()) return {out};
  const Tensor totals = sums.sum(1);
  return {out, totals.select(1, 0), totals.select(1, 1)};
}

/// The kernel works out GELU again in each pass, and so keeps only its input. On CPU, ATen's vectorised one is kept.
struct GeluGrn : torch::autograd::Function<GeluGrn> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const Tensor& bias, Backend backend) {
    const Tensor a = backend == Backend::kLoop ? at::gelu(x) : x;
    const Tensor norms = run_columns(ColumnStep::kGrnSquares, backend, {a}).first_sum.sqrt();
    const Tensor mean = norms.mean(1, /*keepdim=*/true) + kGrnEpsilon, shares = norms / mean,
                 gain = 1 + weight * shares;
    context->save_for_backward({x, a, weight, norms, mean, shares, gain});
    context->saved_data["loop"] = backend == Backend::kLoop;
    return run_columns(ColumnStep::kGrnScale, backend, {a, {}, gain, bias}).out;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const Tensor &a = saved[1], &norms = saved[3], &shares = saved[5], dy = dense(gradients[0]);
    const Backend backend = context->saved_data["loop"].toBool() ? Backend::kLoop : Backend::kKernel;
    const auto [unused, dgain, dbias] = run_columns(ColumnStep::kGrnSums, backend, {a, dy});
    const Tensor dshares = dgain * saved[2],
                 dnorms = (dshares - (dshares * shares).mean(1, /*keepdim=*/true)) / saved[4];
    const Tensor slope = at::where(norms > 0, dnorms / norms, 0);
    const Tensor da = run_columns(ColumnStep::kGrnGradient, backend, {a, dy, saved[6], slope}).out;
    return {
        backend == Backend::kLoop ? at::gelu_backward(da, saved[0]) : da, (dgain * shares).sum(0), dbias.sum(0), {}};
  }
};

struct BiasRelu : torch::autograd::Function<BiasRelu> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& bias,
                        const std::optional<Tensor>& other, Backend backend) {
    Tensor y = run_columns(ColumnStep::kBiasRelu, backend, {x, other.value_or(Tensor()), bias}).out;
    context->save_for_backward({y});
    context->saved_data["loop"] = backend == Backend::kLoop;
    context->saved_data["other"] = other.has_value();
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const Backend backend = context->saved_data["loop"].toBool() ? Backend::kLoop : Backend::kKernel;
    const auto [dx, dbias, unused] =
        run_columns(ColumnStep::kReluGradient, backend, {context->get_saved_variables()[0], gradients[0]});
    return {dx, dbias.sum(0), context->saved_data["other"].toBool() ? dx : Tensor(), {}};
  }
};

}  // namespace

Backend column_backend_for(const Tensor& x) {
  if (x.is_cpu()) return x.element_size() >= 4 ? Backend::kLoop : Backend::kTwin;
  return kernels::built() && x.element_size() <= 4 ? Backend::kKernel : Backend::kTwin;
}

Tensor gelu_grn(const Tensor& x, const Tensor& weight, const Tensor& bias, Backend backend) {
  if (backend != Backend::kTwin) return GeluGrn::apply(x, weight, bias, backend);
  const Tensor y = at::gelu(x);
  const Tensor norms = at::linalg_vector_norm(y, 2, at::IntArrayRef{1, 2}, /*keepdim=*/true, weight.scalar_type());
  const Tensor gain = 1 + weight * norms / (norms.mean(3, /*keepdim=*/true) + kGrnEpsilon);
  return y * gain.type_as(y) + bias.type_as(y);
}

Tensor bias_relu(const Tensor& x, const Tensor& other, const Tensor& bias, Backend backend) {
  if (backend == Backend::kTwin)
    return ((other.defined() ? x + other.type_as(x) : x) + bias.type_as(x).view({-1, 1, 1})).relu_();
  const auto second = other.defined() ? std::optional(other.type_as(x).permute({0, 2, 3, 1})) : std::nullopt;
  return BiasRelu::apply(x.permute({0, 2, 3, 1}), bias, second, backend).permute({0, 3, 1, 2});
}

}  // namespace lockstep
