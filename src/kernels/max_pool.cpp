#include "kernels/max_pool.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/saved_value.h"

namespace lockstep {
namespace {

struct CpuMaxPool : torch::autograd::Function<CpuMaxPool> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, bool needs_gradient) {
    RECORD_FUNCTION("lockstep::max_pool", {input});
    const Tensor x = packed(input, at::MemoryFormat::ChannelsLast);
    const cpu::MapShape in = map_shape(x);
    const cpu::MapShape out{
        .images = in.images, .height = (in.height + 1) / 2, .width = (in.width + 1) / 2, .channels = in.channels};

    Tensor y = new_map(out);
    const Tensor places = needs_gradient ? at::empty(y.numel(), at::kByte) : Tensor();
    const cpu::MaxPool pool{in, out, pointer_or_null<uint8_t>(places)};
    cpu::table().max_pool_forward(pool, x.const_data_ptr<float>(), y.data_ptr<float>());

    context->save_for_backward({places});
    save_value(context, pool);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    RECORD_FUNCTION("lockstep::max_pool_backward", {gradients[0]});
    cpu::MaxPool pool = saved_value<cpu::MaxPool>(context);

    const Tensor places = context->get_saved_variables()[0];
    const Tensor dy = packed(gradients[0], at::MemoryFormat::ChannelsLast);
    const Tensor dx = new_map(pool.in);
    pool.places = places.data_ptr<uint8_t>();
    cpu::table().max_pool_backward(pool, dy.const_data_ptr<float>(), dx.data_ptr<float>());
    return {dx, {}};
  }
};

struct FusedMaxPool : torch::autograd::Function<FusedMaxPool> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, bool needs_gradient) {
    const Tensor x = packed(input, at::MemoryFormat::ChannelsLast);
    const kernels::MapSides in{static_cast<int>(x.size(2)), static_cast<int>(x.size(3))};
    kernels::HalvingPool pool{.element = element_of(x),
                              .images = x.size(0),
                              .channels = static_cast<int>(x.size(1)),
                              .in = in,
                              .out = {(in.height + 1) / 2, (in.width + 1) / 2}};

    Tensor y = new_map_like(x, pool.out);
    const Tensor places = needs_gradient ? x.new_empty(y.numel(), at::kByte) : Tensor();
    pool.places = pointer_or_null<uint8_t>(places);
    kernels::max_pool_forward(pool, x.data_ptr(), y.data_ptr(), stream_of(x));

    context->save_for_backward({places});
    save_value(context, pool);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    kernels::HalvingPool pool = saved_value<kernels::HalvingPool>(context);
    const Tensor places = context->get_saved_variables()[0];
    pool.places = places.data_ptr<uint8_t>();

    const Tensor dy = packed(gradients[0], at::MemoryFormat::ChannelsLast);
    const Tensor dx = new_map_like(dy, pool.in);
    kernels::max_pool_backward(pool, dy.data_ptr(), dx.data_ptr(), stream_of(dy));
    return {dx, {}};
  }
};

}  // namespace

Tensor halving_max_pool(const Tensor& x) {
  return halving_max_pool_by(x.numel() > 0 && x.is_floating_point() ? backend_for(Kernel::kMaxPool, x) : Backend::kTwin,
                             x);
}

Tensor halving_max_pool_by(Backend backend, const Tensor& x) {
  if (backend == Backend::kTwin) return at::max_pool2d(x, /*kernel_size=*/3, /*stride=*/2, /*padding=*/1);

  const bool needs_gradient = x.requires_grad() && at::GradMode::is_enabled();
  return backend == Backend::kLoop ? CpuMaxPool::apply(x, needs_gradient) : FusedMaxPool::apply(x, needs_gradient);
}

}  // namespace lockstep
