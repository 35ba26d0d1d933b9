// `export`: a stored model as a plain state dict, and what is needed to use it.
#include "commands/commands.h"
#include "core/hash.h"
#include "core/text.h"
#include "formats/safetensors.h"
#include "formats/torch_file.h"
#include "job/run_config.h"
#include "storage/find_weights.h"
#include "storage/weights_file.h"

namespace lockstep {
namespace {

constexpr int kExportFormat = 1;

Json describe_export(const WeightsFile& file, const TaskKinds& tasks) {
  const Json& config = file.run.config;
  Json facts = {{"format", kExportFormat},
                {"task", config.at("task")},
                {"model", config.at("model")},
                {"weights", file.kind},
                {"step", file.step}};
  facts.update(find_task(tasks, config.at("task")).describe_export(config));
  facts["samples"] = known_samples_as_text(*file.run.known);
  return facts;
}

std::string backbone_prefix_of(const WeightsFile& file, const TaskKinds& tasks) {
  Json stored = file.run.config;
  stored["data"]["path"] = "unused";  // A weights file leaves this key out, and a config must have it.
  return RunConfig(Scope(to_value(stored, "the stored config")), tasks).task->backbone_prefix();
}

/// The file's tensors, with each tied weight of a user's module under all of its names, as in its state dict.
TensorMap with_tied_names(const WeightsFile& file, const TaskKinds& tasks) {
  const Json& model = file.run.config.at("model");
  const bool is_backbone = model.contains("backbone");
  const Json tied = (is_backbone ? model.at("backbone") : model).value("tied", Json());
  TensorMap tensors = file.tensors;
  if (!tied.is_array()) return tensors;

  const std::string prefix = is_backbone ? backbone_prefix_of(file, tasks) : "";
  for (const std::string pair : tied) {
    const size_t sign = pair.find('=');
    const auto first = file.tensors.find(prefix + pair.substr(sign + 1));
    if (first != file.tensors.end()) tensors[prefix + pair.substr(0, sign)] = first->second;
  }
  return tensors;
}

TensorMap backbone_of(const WeightsFile& file, const TaskKinds& tasks) {
  const std::string prefix = backbone_prefix_of(file, tasks);
  if (prefix.empty())
    throw InputError("--backbone: a model of the task {} has no separate one", text_of(file.run.config.at("task")));

  TensorMap tensors;
  for (const auto& [name, tensor] : with_tied_names(file, tasks)) {
    if (name.starts_with(prefix)) tensors[name.substr(prefix.size())] = tensor;
  }
  return tensors;
}

/// Only an unchanged export is replaced, and without --overwrite only one of the same run. `origin` stands for that.
void require_replaceable_export(const fs::path& out, const fs::path& beside, const std::string& origin,
                                bool overwrite) {
  if (!fs::exists(out) && !fs::exists(beside)) return;

  const Json earlier =
      fs::is_regular_file(beside) ? Json::parse(read_file(beside), nullptr, /*allow_exceptions=*/false) : Json();
  const bool is_ours = earlier.contains("origin") && earlier.contains("xxh3") &&
                       (!fs::exists(out) || earlier.at("xxh3") == to_hex(hash_bytes(read_file(out))));
  if (!is_ours) {
    throw InputError(
        "{} is there already, and was not exported or has been changed since; choose another --out, or remove it",
        (fs::exists(out) ? out : beside).string());
  }

  if (earlier.at("origin") != origin && !overwrite)
    throw InputError("{} was exported from another model; choose another --out, or pass --overwrite", out.string());
}

}  // namespace

Json export_model(const Context& context, const InferenceRequest& request, bool backbone) {
  const fs::path out = request.out.value_or("");
  const fs::path beside = out.string() + ".json";
  const std::string ending = lowercase(out.extension().string());
  if (ending != ".safetensors" && ending != ".pt" && ending != ".pth")
    throw InputError("--out {}: the name must end in .safetensors, or for torch.save in .pt or .pth", out.string());

  const fs::path source = find_weights(request.model, request.weights);
  const std::string origin = to_hex(hash_bytes((fs::weakly_canonical(fs::absolute(request.model)) / "").string()));
  require_replaceable_export(out, beside, origin, request.overwrite);

  const WeightsFile file = WeightsFile::read(source);
  const TensorMap tensors = backbone ? backbone_of(file, context.tasks) : with_tied_names(file, context.tasks);
  if (std::error_code error; !fs::create_directories(fs::absolute(out).parent_path(), error) && error)
    throw InputError("cannot make the folder of {}: {}", out.string(), error.message());

  const std::string bytes =
      ending == ".safetensors" ? encode_safetensors({tensors, {{"format", "pt"}}}) : encode_torch_file(tensors);
  Json description = describe_export(file, context.tasks);
  description.update({{"origin", origin}, {"xxh3", to_hex(hash_bytes(bytes))}});

  fs::remove(out);  // So that a stop in between leaves no file that its description does not match.
  publish_file(beside, to_text(description, /*indent=*/2) + "\n");
  publish_file(out, bytes);
  return {{"model", source.string()},
          {"file", out.string()},
          {"description", beside.string()},
          {"tensors", tensors.size()}};
}

}  // namespace lockstep
