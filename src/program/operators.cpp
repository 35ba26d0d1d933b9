#include "program/operators.h"

#include <ATen/ScalarOps.h>
#include <c10/util/ScopeExit.h>

#include <set>

namespace lockstep::program {
namespace {

using Names = std::set<std::string_view>;

std::string_view short_name(const c10::FunctionSchema& schema) {
  return std::string_view(schema.name()).substr(schema.name().rfind(':') + 1);
}

/// ATen's private operators often trust their arguments. These are the ones that PyTorch's own layers call.
bool is_public(std::string_view name) {
  static const Names kUsedByLayers{"_adaptive_avg_pool2d",
                                   "_adaptive_avg_pool3d",
                                   "_assert_async",
                                   "_assert_scalar",
                                   "_cdist_forward",
                                   "_conj",
                                   "_is_all_true",
                                   "_is_any_true",
                                   "_local_scalar_dense",
                                   "_log_softmax",
                                   "_sample_dirichlet",
                                   "_softmax",
                                   "_standard_gamma",
                                   "_to_copy",
                                   "_trilinear",
                                   "_unique2",
                                   "_upsample_bicubic2d_aa",
                                   "_upsample_bilinear2d_aa",
                                   "_upsample_nearest_exact1d",
                                   "_upsample_nearest_exact2d",
                                   "_upsample_nearest_exact3d",
                                   "_weight_norm"};
  static const Names kChangeWhatATensorIs{"set_", "set_data", "resize_", "resize_as_", "as_strided_", "record_stream"};

  if (kChangeWhatATensorIs.contains(name)) return false;
  return !name.starts_with('_') || name.starts_with("__") || name.starts_with("_foreach_") ||
         kUsedByLayers.contains(name);
}

/// A file, a process or a host can be named only by text or by a handle. So an operator may take no handle, and text
/// only in the arguments that choose a formula.
bool only_computes_with(const c10::Argument& argument) {
  static const Names kChoices{"UPLO",     "api_name",      "approximate",  "assert_msg", "driver",        "equation",
                              "indexing", "interpolation", "mode",         "norm",       "ord",           "p",
                              "pad_mode", "padding",       "padding_side", "reduce",     "rounding_mode", "side"};

  c10::TypePtr type = argument.type();
  while (!type->containedTypes().empty()) type = type->containedTypes()[0];

  using enum c10::TypeKind;
  switch (type->kind()) {
    case StringType:
      return kChoices.contains(argument.name());
    case TensorType:
    case IntType:  // The schemas give this type to dtypes, layouts and memory formats too.
    case SymIntType:
    case FloatType:
    case BoolType:
    case NumberType:
    case DeviceObjType:
    case GeneratorType:  // A stored program has no way to give one.
      return true;
    default:
      return false;
  }
}

/// Under autocast these may be given a 16-bit source for a 32-bit destination, or the other way round, where the export
/// in 32 bits saw no cast to record.
bool needs_one_float_type(std::string_view name) {
  static const Names kWriters{"index_add",      "index_copy", "index_put",   "index_reduce",  "lerp",
                              "masked_scatter", "scatter",    "scatter_add", "scatter_reduce"};
  if (name.ends_with('_')) name.remove_suffix(1);
  return kWriters.contains(name);
}

void cast_to_first(Values& arguments) {
  const Tensor destination = arguments.at(0).toTensor();
  if (!destination.is_floating_point()) return;

  for (c10::IValue& argument : arguments) {
    if (!argument.isTensor() || !argument.toTensor().is_floating_point()) continue;
    if (argument.toTensor().scalar_type() != destination.scalar_type())
      argument = argument.toTensor().to(destination.scalar_type());
  }
}

/// These have no 16-bit form, and autocast leaves their arguments as they are.
bool needs_32_bits(std::string_view name) {
  return name == "view_as_complex" || name == "complex" || name == "polar" || name.starts_with("fft_");
}

void widen_16_bits(Values& arguments) {
  for (c10::IValue& argument : arguments) {
    if (argument.isTensor() && at::isReducedFloatingType(argument.toTensor().scalar_type()))
      argument = argument.toTensor().to(at::kFloat);
  }
}

/// cuDNN keeps a dropout state of its own, which a CUDA graph would not seed again, and wants the weights in a buffer
/// of its own. So recurrent layers run in ATen's plain operators.
Function without_cudnn(const c10::OperatorHandle& handle) {
  return [handle](Values& values) {
    at::Context& context = at::globalContext();
    const auto restore =
        c10::make_scope_exit([&context, before = context.userEnabledCuDNN()] { context.setUserEnabledCuDNN(before); });
    context.setUserEnabledCuDNN(false);
    handle.callBoxed(values);
  };
}

/// PyTorch makes this check in Python. The operator itself would leave a variance of NaN.
void require_several_values(Values& arguments) {
  constexpr size_t kTraining = 5;
  const Tensor& x = arguments.at(0).toTensor();
  TORCH_CHECK(!arguments.at(kTraining).toBool() || x.numel() != x.size(1),
              "batch norm cannot train on one value for each channel; make the micro-batches larger");
}

}  // namespace

std::optional<c10::OperatorHandle> find_allowed_operator(const std::string& name) {
  const size_t dot = name.find('.');
  const c10::OperatorName parts(name.substr(0, dot), dot == std::string::npos ? "" : name.substr(dot + 1));

  const std::optional<c10::OperatorHandle> handle = c10::Dispatcher::singleton().findSchema(parts);
  const bool is_allowed = handle && name.starts_with("aten::") && is_public(short_name(handle->schema())) &&
                          std::ranges::all_of(handle->schema().arguments(), only_computes_with);
  return is_allowed ? handle : std::nullopt;
}

Function function_of(const c10::OperatorHandle& handle) {
  const std::string_view name = short_name(handle.schema());
  if (name == "lstm" || name == "gru" || name == "rnn_tanh" || name == "rnn_relu") return without_cudnn(handle);

  void (*prepare)(Values&) = nullptr;
  if (needs_32_bits(name)) prepare = widen_16_bits;
  if (needs_one_float_type(name)) prepare = cast_to_first;
  if (name == "batch_norm") prepare = require_several_values;

  return [handle, prepare](Values& values) {
    if (prepare != nullptr) prepare(values);
    handle.callBoxed(values);
  };
}

bool may_return_alias(const c10::OperatorHandle& handle) {
  // These may return their argument or a view of it, though their schemas do not say so.
  static const Names kUnmarked{"alpha_dropout",     "atleast_1d", "atleast_2d",  "atleast_3d",
                               "broadcast_tensors", "dropout",    "einsum",      "feature_alpha_dropout",
                               "feature_dropout",   "meshgrid",   "sum_to_size", "type_as"};

  const auto is_marked = [](const c10::Argument& result) { return result.alias_info() != nullptr; };
  return kUnmarked.contains(short_name(handle.schema())) || std::ranges::any_of(handle.schema().returns(), is_marked);
}

c10::IValue converted(c10::IValue value, const c10::Type& wanted) {
  if (wanted.kind() == c10::TypeKind::FloatType && value.isInt()) return static_cast<double>(value.toInt());

  // A wrapped number does not promote the type of the other operand.
  if (wanted.kind() == c10::TypeKind::TensorType && value.isScalar())
    return at::native::wrapped_scalar_tensor(value.toScalar());
  return value;
}

}  // namespace lockstep::program
