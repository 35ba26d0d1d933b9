#include "models/own/module.h"

#include "models/layers.h"
#include "program/repeatable.h"

namespace lockstep {
namespace {

constexpr const char* kNotAModule =
    "is not a whole file from lockstep.save_model. For weights alone, use model.pretrained";

/// Checks the entries that the tasks rely on, so that none of them meets a missing one.
void require_description(const Json& facts) {
  static const std::map<std::string, std::vector<std::string>> kEntries{
      {"classifier", {"size", "norms", "maps", "outputs", "head"}},
      {"backbone", {"size", "norms", "maps", "first_strides"}},
      {"graph network", {"widths", "outputs", "head"}},
      {"loss", {}},
      {"task", {"terms", "metrics", "predictions", "norms", "head"}}};

  const auto role = kEntries.find(text_of(facts.value("role", Json())));
  if (role == kEntries.end()) throw InputError("its description names no role that lockstep knows");

  std::vector<std::string> entries{"fingerprint", "channels_last", "tied", "embeddings"};
  entries.insert(entries.end(), role->second.begin(), role->second.end());
  for (const std::string& entry : entries) {
    if (!facts.contains(entry)) throw InputError("its description lacks the entry '{}'", entry);
  }
}

}  // namespace

std::shared_ptr<OwnModule> OwnModule::open(const fs::path& path, const Scope& place) {
  const auto refuse = [&](const std::string& problem) { place.refuse(path.string() + " " + problem); };
  if (!fs::is_regular_file(path))
    refuse(fmt::format("is not there; if it has moved, say where with {}=PATH", place.key()));
  use_repeatable_gradients();

  std::map<std::string, std::string> members;
  try {
    members = program::read_members(path);
  } catch (const InputError&) {
    refuse(kNotAModule);
  }

  const auto is_description_of_format_1 = [](const auto& member) {
    return member.first.ends_with("/extra/lockstep.json");
  };
  if (std::ranges::any_of(members, is_description_of_format_1)) return open_torchscript(path, place);
  if (!program::Program::is_in(members)) refuse(kNotAModule);

  try {
    program::Program exported(members);
    require_description(exported.facts());
    return std::make_shared<ExportedModule>(path, place, std::move(exported));
  } catch (const InputError& error) {
    place.refuse(fmt::format("{} cannot be used: {}", path.string(), error.what()));
  }
}

ParameterRole OwnModule::role_of(const std::string& name) const {
  const auto embeddings = facts().value("embeddings", std::set<std::string>());
  return {.is_output_weight = facts().contains("head") && name == text_of(facts().at("head")) + ".weight",
          .is_embedding = embeddings.contains(name)};
}

void OwnModule::lend(torch::nn::Module& owner, const std::string& name, const Tensor& tensor, bool is_parameter) {
  const size_t dot = name.rfind('.');
  torch::nn::Module& holder = dot == std::string::npos ? owner : *add_container(owner, name.substr(0, dot));
  if (is_parameter) {
    holder.register_parameter(name.substr(dot + 1), tensor, tensor.requires_grad());
  } else {
    holder.register_buffer(name.substr(dot + 1), tensor);
  }
}

void ExportedModule::lend_state(torch::nn::Module& owner) const {
  const std::set<std::string> parameters = facts().at("parameters");
  for (const std::string name : facts().at("state"))
    lend(owner, name, program_.tensors().at(name), /*is_parameter=*/parameters.contains(name));
}

std::vector<Tensor> ExportedModule::run(const std::vector<Tensor>& inputs, bool training) try {
  TensorMap named;
  for (size_t i = 0; i < std::min(inputs.size(), program_.inputs().size()); ++i)
    named[program_.inputs()[i].name] = inputs[i];

  // The outputs are numbered with leading zeros, and so sort in their order.
  const TensorMap outputs = program_.run({.training = training}, named, program::Target::of(inputs[0]));
  const auto tensors = outputs | std::views::values;
  if (tensors.empty()) throw InputError("it returns nothing");
  return {tensors.begin(), tensors.end()};
} catch (const InputError& error) {
  refuse(fmt::format("fails on an input of {}: {}", inputs[0].sizes().vec(), error.what()));
}

std::optional<ModuleFile> ModuleFile::named_in(const Scope& section) {
  if (!section.ledger().describing && !names_a_module(section["name"].given().text)) return std::nullopt;
  return ModuleFile(section.only_for(section["name"], kModuleChoice));
}

std::shared_ptr<OwnModule> ModuleFile::open(const std::vector<std::string>& roles) {
  const Scope name = scope()["name"];
  auto module = OwnModule::open(name.read<fs::path>({}).value_or(""), name);

  const std::string role = module->facts().at("role");
  if (std::ranges::count(roles, role) == 0) {
    module->refuse(fmt::format("holds a {}, where a {} is needed", role, fmt::join(roles, " or a ")));
  }

  const std::string found = text_of(module->facts().at("fingerprint"));
  if (fingerprint.settle(found) != found) {
    module->refuse(fmt::format(
        "is not the module that this run began with: its code, shapes or constants differ, or another release of "
        "lockstep or torch saved it. The run has its own copy, with which `lockstep train --out RUN` resumes it. To "
        "train this module, start a new run from a config without {}",
        scope()["fingerprint"].key()));
  }
  return module;
}

void TiedWeights::record(const OwnModule& module) {
  std::vector<std::string> pairs;
  const Json first_names = module.facts().value("tied", Json::object());
  for (const auto& [name, first] : first_names.items()) pairs.push_back(name + "=" + text_of(first));
  tied.replace(pairs);
}

}  // namespace lockstep
