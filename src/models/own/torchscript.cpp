// Runs a module of format 1, which holds TorchScript. Nothing writes that format, but users' files and runs have it.
#include <torch/csrc/jit/frontend/error_report.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/serialization/import.h>

#include "core/text.h"
#include "models/own/module.h"

namespace lockstep {
namespace {

/// Returns the last line of an error from the TorchScript interpreter, which has the cause after a traceback.
std::string cause_in(const std::string& message) {
  const std::vector<std::string> lines = split_words(message, "\n");
  return lines.empty() ? message : lines.back();
}

std::vector<Tensor> tensors_in(const c10::IValue& value) {
  if (value.isTensor()) return {value.toTensor()};

  const at::ArrayRef<c10::IValue> items =
      value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef();
  std::vector<Tensor> tensors(items.size());
  std::ranges::transform(items, tensors.begin(), [](const c10::IValue& item) { return item.toTensor(); });
  return tensors;
}

class ScriptedModule : public OwnModule {
 public:
  ScriptedModule(const fs::path& path, const Scope& place) : OwnModule(path, place) {
    constexpr const char* kFactsName = "lockstep.json";
    torch::jit::ExtraFilesMap files{{kFactsName, ""}};
    try {
      module_ = torch::jit::load(path.string(), at::Device(at::kCPU), files);
    } catch (const torch::jit::ErrorReport& error) {
      refuse(fmt::format("has code that LibTorch cannot run:{}", error.what()));
    } catch (const c10::Error&) {
      refuse("is not a whole file from lockstep.save_model");
    }

    facts_ = Json::parse(files[kFactsName], nullptr, /*allow_exceptions=*/false);
    if (!facts_.is_object()) refuse("has a damaged description");
    facts_.at("state").get_to(state_);
    facts_.at("stays_in_eval").get_to(stays_in_eval_);
  }

  [[nodiscard]] const Json& facts() const override { return facts_; }
  void keep_in_eval(const std::string& norm) override { stays_in_eval_.insert(norm); }

  void lend_state(torch::nn::Module& owner) const override {
    for (const auto& [name, tensor] : module_.named_parameters()) {
      if (state_.contains(name)) lend(owner, name, tensor, /*is_parameter=*/true);
    }

    // A scripted batch norm counts its passes, whose number depends on the ranks. So the engine gets a copy of that
    // counter, in which it counts steps.
    for (const auto& [name, tensor] : module_.named_buffers()) {
      const bool is_counter = name.ends_with("num_batches_tracked");
      if (state_.contains(name)) lend(owner, name, is_counter ? tensor.clone() : tensor, /*is_parameter=*/false);
    }
  }

  std::vector<Tensor> run(const std::vector<Tensor>& inputs, bool training) override {
    move_constants(inputs[0]);
    set_mode(training);

    // The JIT's own passes mishandle autocast, and change the operators after a few calls.
    const torch::jit::GraphOptimizerEnabledGuard as_written(/*state=*/false);
    try {
      return tensors_in(module_.forward(arguments_from(inputs)));
    } catch (const std::exception& error) {
      // The interpreter keeps only the text of an error. Running out of memory is given its own type back.
      const std::string message = error.what();
      TORCH_CHECK_WITH(OutOfMemoryError, message.find("CUDA out of memory") == std::string::npos, message);
      if (message.find("can't allocate memory") != std::string::npos) throw std::bad_alloc();
      refuse(fmt::format("fails on an input of {}: {}", inputs[0].sizes().vec(), cause_in(message)));
    }
  }

 private:
  [[nodiscard]] std::vector<c10::IValue> arguments_from(const std::vector<Tensor>& inputs) const {
    std::vector<c10::IValue> values(inputs.begin(), inputs.end());
    if (!is("graph network")) return values;

    values.back() = inputs.back().size(0);
    const auto type = module_.get_method("forward").function().getSchema().arguments().at(1).type();
    return {c10::ivalue::Tuple::createNamed(std::move(values), type)};
  }

  /// Moves the tensors that are not in the state dict to the device and type of `like`.
  void move_constants(const Tensor& like) {
    const std::pair wanted(like.device(), like.scalar_type());
    if (constants_at_ == wanted) return;
    constants_at_ = wanted;

    // These copies happen once, so the trace of the step's operators must not see them.
    const at::DisableRecordFunctionGuard not_a_part_of_the_step;
    for (const auto& [name, value] : module_.named_attributes()) {
      if (!value.isTensor() || !value.toTensor().defined()) continue;

      const Tensor& tensor = value.toTensor();
      const Tensor moved =
          tensor.to(like.device(), tensor.is_floating_point() ? like.scalar_type() : tensor.scalar_type());
      if (!moved.is_same(tensor)) tensor.set_data(moved);
    }
  }

  void set_mode(bool training) {
    if (training_ == training) return;
    training_ = training;

    for (auto [name, module] : module_.named_modules()) {
      module.setattr("training", training && !stays_in_eval_.contains(name));
    }
  }

  Json facts_;
  torch::jit::Module module_;
  std::set<std::string> state_;          // The names of the tensors in its state dict.
  std::set<std::string> stays_in_eval_;  // The names of the modules that never switch to training mode.

  // The last device, type and mode are remembered, so that `run` need not set them again.
  std::optional<std::pair<at::Device, at::ScalarType>> constants_at_;
  std::optional<bool> training_;
};

}  // namespace

std::shared_ptr<OwnModule> open_torchscript(const fs::path& path, const Scope& place) {
  return std::make_shared<ScriptedModule>(path, place);
}

}  // namespace lockstep
