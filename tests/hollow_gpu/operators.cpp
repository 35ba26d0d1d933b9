// LibTorch's kernels compute nothing here. So each operator on CUDA tensors is first run by the real back end, which
// makes its checks, outputs and launches, and is then done on the CPU, on the same bytes. In a graph that second part
// is a node, which holds addresses and scalars, as a real one does.
#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/ScopeExit.h>

#include "hollow_gpu/gpu.h"
#include "hollow_gpu/on_host.h"

namespace hollow {
namespace {

using aten_call::Values;

/// It does not keep the device's memory from being used again.
at::Tensor host_view(const at::Tensor& tensor) {
  if (!tensor.is_cuda()) return tensor.unsafeGetTensorImpl()->is_wrapped_number() ? tensor : tensor.clone();
  const at::TensorOptions options = tensor.options().device(at::kCPU);
  if (tensor.numel() == 0) return at::empty(tensor.sizes(), options);
  at::Tensor view = at::from_blob(readable(tensor.const_data_ptr()), tensor.sizes(), tensor.strides(), options);
  view._set_conj(tensor.is_conj());
  return view;
}

bool is_for_the_gpu(const c10::OperatorHandle& op, const Values& arguments) {
  const std::string& name = op.schema().name();
  if (aten_call::does_no_work(op) || name == "aten::_local_scalar_dense") return false;
  const std::vector<at::Tensor> tensors = aten_call::tensors_in(arguments);
  if (name == "aten::copy_") return std::ranges::all_of(tensors, &at::Tensor::is_cuda);

  const auto device = std::ranges::find_if(arguments, &c10::IValue::isDevice);
  return device != arguments.end() ? device->toDevice().is_cuda() : std::ranges::any_of(tensors, &at::Tensor::is_cuda);
}

/// Whether the real back end would read a value that its kernels should have written.
bool reads_back(const c10::OperatorHandle& op, const Values& arguments) {
  if (op.schema().name() == "aten::index") {
    const auto is_mask = [](const at::Tensor& index) { return index.scalar_type() == at::kBool; };
    return std::ranges::any_of(aten_call::tensors_in({arguments[1]}), is_mask);
  }
  return op.hasTag(at::Tag::data_dependent_output) || op.hasTag(at::Tag::dynamic_output_shape);
}

Values call_and_wait(const c10::OperatorHandle& op, const Values& arguments) {
  TORCH_CHECK(drain(op.schema().name()) == cudaSuccess, op.schema().name(), " cannot wait for the device now");
  const aten_call::Unobserved unobserved;
  const Values results = call_on_host(op, aten_call::with_tensors(arguments, host_view));
  const at::Tensor first = aten_call::tensors_in(arguments)[0];
  return aten_call::with_tensors(results, [&](const at::Tensor& result) {
    const bool was_widened = result.is_floating_point() && first.is_floating_point();
    return (was_widened ? result.to(first.scalar_type()) : result).to(first.device());
  });
}

/// The device's draws come from here. Seeding the real generator starts them again.
at::Generator& device_draws() {
  static at::Generator& generator = *new at::Generator(at::detail::createCPUGenerator());
  return generator;
}

void follow_the_seed(const c10::cuda::CUDAStream& stream) {
  if (is_capturing(stream)) return;
  const at::Generator& real = at::globalContext().defaultGenerator(stream.device());
  if (real.get_offset() == 0) device_draws().set_current_seed(real.current_seed());
}

void do_the_work(const c10::OperatorHandle& op, const Values& arguments, const Values& results) {
  const aten_call::Unobserved unobserved;
  // An operator's bits may not depend on the thread that it is done on, and a replay is done on another than its
  // warm-up.
  if (at::get_num_threads() != 1) at::set_num_threads(1);
  at::globalContext().setUserEnabledMkldnn(false);  // It has a fault in narrow layers; see kernels/convolution.cpp.

  const auto swap_draws = [&] {
    if (!op.hasTag(at::Tag::nondeterministic_seeded)) return;
    at::Generator host = at::detail::getDefaultCPUGenerator();
    const at::Tensor state = host.get_state();
    host.set_state(device_draws().get_state());
    device_draws().set_state(state);
  };
  swap_draws();
  aten_call::fill_results(call_on_host(op, arguments), results);
  swap_draws();
}

void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Values* stack) {
  const Values arguments = aten_call::last(*stack, op.schema().arguments().size());
  if (!is_for_the_gpu(op, arguments)) {
    aten_call::pass_on(op, keys, stack);
    return;
  }
  if (reads_back(op, arguments)) {
    torch::jit::drop(*stack, arguments.size());
    std::ranges::copy(call_and_wait(op, arguments), std::back_inserter(*stack));
    return;
  }

  const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
  if (settings().computes) follow_the_seed(stream);
  {
    const c10::impl::ExcludeDispatchKeyGuard as_a_whole(aten_call::kKey);
    const auto leave = c10::make_scope_exit([] { inside_operator = false; });
    inside_operator = true;
    aten_call::pass_on(op, keys, stack);
  }
  if (!settings().computes) return;

  const aten_call::Unobserved unobserved;
  const Values inputs = aten_call::with_tensors(arguments, host_view);
  const Values results = aten_call::with_tensors(aten_call::last(*stack, op.schema().returns().size()), host_view);
  enqueue(stream, {"", [=] { do_the_work(op, inputs, results); }});
}

[[gnu::constructor]] void intercept_operators() {
  auto& library = *new torch::Library(torch::Library::IMPL, "_", aten_call::kKey, __FILE__, __LINE__);
  library.fallback(torch::CppFunction::makeFromBoxedFunction<intercept>());
  intercept_this_thread();
}

}  // namespace

void intercept_this_thread() { c10::impl::tls_set_dispatch_key_included(aten_call::kKey, true); }

}  // namespace hollow
