#include "models/script/script.h"

#include <torch/csrc/jit/frontend/error_report.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/serialization/import.h>

#include "core/text.h"
#include "models/layers.h"
#include "models/script/repeatable.h"

namespace lockstep {
namespace {

constexpr int kScriptFormat = 1;
constexpr const char* kFactsName = "lockstep.json";

/// Returns the last line of an error from the TorchScript interpreter, which has the cause after a traceback.
std::string cause_in(const std::string& message) {
  const std::vector<std::string> lines = split_words(message, "\n");
  return lines.empty() ? message : lines.back();
}

}  // namespace

Script::Script(fs::path path, Scope place) : path_(std::move(path)), place_(std::move(place)) {
  if (!fs::is_regular_file(path_)) {
    refuse(fmt::format("is not there; if it has moved, say where with {}=PATH", place_.key()));
  }
  use_repeatable_gradients();

  torch::jit::ExtraFilesMap files{{kFactsName, ""}};
  try {
    module_ = std::make_shared<torch::jit::Module>(torch::jit::load(path_.string(), at::Device(at::kCPU), files));
  } catch (const torch::jit::ErrorReport& error) {
    refuse(fmt::format("has code that LibTorch cannot run:{}", error.what()));
  } catch (const c10::Error&) {
    refuse("is not a whole file from lockstep.save_model. For weights alone, use model.pretrained");
  }

  facts_ = Json::parse(files[kFactsName], nullptr, /*allow_exceptions=*/false);
  if (!facts_.is_object()) refuse("was not written by lockstep.save_model, which checks it and describes it");
  if (facts_.at("format") > kScriptFormat) refuse("was written by a newer lockstep; upgrade this one");
  facts_.at("state").get_to(state_);
  facts_.at("stays_in_eval").get_to(stays_in_eval_);
}

void Script::refuse(const std::string& problem) const { place_.refuse(path_.string() + " " + problem); }

void Script::lend_state(torch::nn::Module& owner) const {
  // For "a.b.weight" these give the module "a.b" of `owner`, and "weight".
  const auto holder_of = [&](const std::string& name) -> torch::nn::Module& {
    return name.find('.') == std::string::npos ? owner : *add_container(owner, name.substr(0, name.rfind('.')));
  };
  const auto last_part_of = [](const std::string& name) { return name.substr(name.rfind('.') + 1); };

  for (const auto& [name, tensor] : module_->named_parameters()) {
    if (!state_.contains(name)) continue;
    holder_of(name).register_parameter(last_part_of(name), tensor, tensor.requires_grad());
  }

  for (const auto& [name, tensor] : module_->named_buffers()) {
    if (!state_.contains(name)) continue;

    // A scripted batch norm counts its passes, whose number depends on the ranks. So the engine gets a copy of that
    // counter, in which it counts steps.
    const bool is_counter = name.ends_with("num_batches_tracked");
    holder_of(name).register_buffer(last_part_of(name), is_counter ? tensor.clone() : tensor);
  }
}

void Script::move_constants(const Tensor& like) {
  const std::pair wanted(like.device(), like.scalar_type());
  if (constants_at_ == wanted) return;
  constants_at_ = wanted;

  // These copies happen once, so the trace of the step's operators must not see them.
  const at::DisableRecordFunctionGuard not_a_part_of_the_step;
  for (const auto& [name, value] : module_->named_attributes()) {
    if (!value.isTensor() || !value.toTensor().defined()) continue;

    const Tensor& tensor = value.toTensor();
    const Tensor moved =
        tensor.to(like.device(), tensor.is_floating_point() ? like.scalar_type() : tensor.scalar_type());
    if (!moved.is_same(tensor)) tensor.set_data(moved);
  }
}

void Script::set_mode(bool training) {
  if (training_ == training) return;
  training_ = training;

  for (auto [name, module] : module_->named_modules()) {
    module.setattr("training", training && !stays_in_eval_.contains(name));
  }
}

c10::IValue Script::run(std::vector<c10::IValue> inputs, const Tensor& like, bool training) {
  move_constants(like);
  set_mode(training);

  // The JIT's own passes mishandle autocast, and change the operators after a few calls.
  const torch::jit::GraphOptimizerEnabledGuard as_written(/*state=*/false);
  try {
    return module_->forward(std::move(inputs));
  } catch (const std::runtime_error& error) {
    // The interpreter turns every error into this one type. Running out of memory is given its own type back.
    const std::string message = error.what();
    TORCH_CHECK_WITH(OutOfMemoryError, message.find("CUDA out of memory") == std::string::npos, message);
    if (message.find("can't allocate memory") != std::string::npos) throw std::bad_alloc();
    refuse(fmt::format("fails on an input of {}: {}", like.sizes().vec(), cause_in(message)));
  }
}

c10::IValue Script::as_argument(std::vector<c10::IValue> fields) const {
  const auto type = module_->get_method("forward").function().getSchema().arguments().at(1).type();
  return c10::ivalue::Tuple::createNamed(std::move(fields), type);
}

std::optional<ScriptFile> ScriptFile::named_in(const Scope& section) {
  if (!section.ledger().describing && !names_a_script(section["name"].given().text)) return std::nullopt;
  return ScriptFile(section.only_for(section["name"], kScriptChoice));
}

std::shared_ptr<Script> ScriptFile::open(const std::vector<std::string>& roles) {
  const Scope name = scope()["name"];
  auto script = std::make_shared<Script>(name.read<fs::path>({}).value_or(""), name);

  const std::string role = script->facts().at("role");
  if (std::ranges::count(roles, role) == 0) {
    script->refuse(fmt::format("holds a {}, where a {} is needed", role, fmt::join(roles, " or a ")));
  }

  const std::string found = script->facts().at("fingerprint");
  if (fingerprint.settle(found) != found) {
    script->refuse(
        fmt::format("is not the module that this run began with: its code, shapes or constants differ. The run has "
                    "that one in torchscript/. To train this one, start a new run from a config without {}",
                    scope()["fingerprint"].key()));
  }
  return script;
}

}  // namespace lockstep
