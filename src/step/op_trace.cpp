#include "step/op_trace.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "kernels/roster.h"

namespace lockstep {
namespace {

OpTrace* active_trace = nullptr;  // RecordFunction callbacks take no context.
thread_local int call_depth = 0;

bool is_aten(const at::RecordFunction& call) { return std::string_view(call.name()).starts_with("aten::"); }

std::string describe_argument(const c10::IValue& argument) {
  std::ostringstream text;
  if (argument.isTensor()) {
    if (const at::Tensor& tensor = argument.toTensor(); tensor.defined()) {
      text << tensor.scalar_type() << tensor.sizes() << tensor.strides();
      if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) text << "=" << tensor.item();
    }
  } else if (argument.isList()) {
    for (const c10::IValue& item : argument.toListRef()) text << describe_argument(item) << ' ';
  } else {
    text << argument;
  }
  return text.str();
}

/// Whether any of the indices is a boolean mask. The host has to count a mask's true values to size the result.
bool has_mask(const c10::IValue& indices) {
  if (!indices.isList()) return false;
  return std::ranges::any_of(indices.toListRef(), [](const c10::IValue& index) {
    return index.isTensor() && index.toTensor().defined() && index.toTensor().scalar_type() == at::kBool;
  });
}

/// Whether the call would make the host wait for a GPU. CPU operators often read values internally where their GPU
/// versions do not, so a nested read counts only if its tensor is on a GPU.
bool waits_for_device(const at::RecordFunction& call, bool outermost) {
  static const std::set<std::string_view> kReadBack{
      "aten::item",     "aten::_local_scalar_dense", "aten::is_nonzero", "aten::equal",        "aten::allclose",
      "aten::nonzero",  "aten::masked_select",       "aten::_unique",    "aten::_unique2",     "aten::unique_dim",
      "aten::bincount", "aten::unique_consecutive",  "aten::argwhere",   "aten::nonzero_numpy"};

  const std::string_view name = call.name();
  const auto arguments = call.inputs();
  if (arguments.empty() || !arguments[0].isTensor()) return false;
  const at::Tensor& self = arguments[0].toTensor();

  // Without an `output_size`, repeat_interleave reads the repeats to work one out.
  if (name == "aten::repeat_interleave") return arguments.size() == 2 && arguments[1].isNone();
  if (name == "aten::copy_") return self.device() != arguments[1].toTensor().device();
  if (name == "aten::index" || name.starts_with("aten::index_put")) return outermost && has_mask(arguments[1]);
  return kReadBack.contains(name) && (outermost || self.is_cuda());
}

}  // namespace

OpTrace::OpTrace() {
  TORCH_CHECK(active_trace == nullptr, "operator traces do not nest");
  active_trace = this;

  const auto enter = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    if (is_aten(call)) {
      ++call_depth;
      active_trace->note(call, /*outermost=*/call_depth == 1);
    }
    return nullptr;
  };
  const auto leave = [](const at::RecordFunction& call, at::ObserverContext*) {
    if (is_aten(call)) --call_depth;
  };
  handle_ = at::addThreadLocalCallback(
      at::RecordFunctionCallback(enter, leave).needsInputs(true).scopes({at::RecordScope::FUNCTION}));
}

OpTrace::~OpTrace() {
  at::removeCallback(handle_);
  active_trace = nullptr;
}

void OpTrace::note(const at::RecordFunction& call, bool outermost) {
  const at::DisableRecordFunctionGuard unobserved;
  const std::scoped_lock lock(mutex_);

  if (outermost) {
    std::vector<std::string> arguments(call.inputs().size());
    std::ranges::transform(call.inputs(), arguments.begin(), describe_argument);
    calls_.push_back(fmt::format("{}({})", call.name(), fmt::join(arguments, ", ")));
  }

  if (calls_.empty() || !waits_for_device(call, outermost)) return;
  if (ExpectedWaits::active()) {
    has_expected_wait_ = true;
  } else if (obstacle_.empty()) {
    const std::string& outer_call = calls_.back();
    obstacle_ = outer_call.substr(0, outer_call.find('(')) + " makes the host wait for the device";
  }
}

}  // namespace lockstep
