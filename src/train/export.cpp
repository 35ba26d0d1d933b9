// `export`: a stored model as a plain state dict, and what is needed to use it.
#include "core/text.h"
#include "formats/safetensors.h"
#include "formats/torch_file.h"
#include "train/commands.h"
#include "train/run_config.h"
#include "train/storage/find_weights.h"
#include "train/storage/weights_file.h"

namespace lockstep {
namespace {

constexpr int kExportFormat = 1;

Json describe_export(const WeightsFile& file) {
  const Json &config = file.run.config, &data = config.at("data");
  Json facts = {{"format", kExportFormat},
                {"task", config.at("task")},
                {"model", config.at("model")},
                {"weights", file.kind},
                {"step", file.step}};
  for (const char* key : {"classes", "multi_label", "objects", "targets", "target_type"}) {
    if (data.contains(key)) facts[key] = data.at(key);
  }
  for (const char* key : {"image_size", "image_width", "max_size", "crop_fraction", "tile_size", "microns_per_pixel",
                          "white_level", "mean", "std", "nodes", "edges", "target_mean", "target_std"}) {
    if (data.contains(key)) facts["preprocessing"][key] = data.at(key);
  }
  if (config.contains("postprocess")) facts["postprocess"] = config.at("postprocess");
  return facts;
}

TensorMap backbone_of(const WeightsFile& file, const TaskKinds& tasks) {
  const RunConfig config(Scope(to_value(file.run.config, "the stored config")), tasks);
  const std::string prefix = config.task->backbone_prefix();
  if (prefix.empty()) throw InputError("--backbone: a model of the task {} has no separate one", config.task_name);
  TensorMap tensors;
  for (const auto& [name, tensor] : file.tensors) {
    if (name.starts_with(prefix)) tensors[name.substr(prefix.size())] = tensor;
  }
  return tensors;
}

}  // namespace

Json export_model(const Context& context, const InferenceRequest& request, bool backbone) {
  const fs::path out = request.out.value_or(""), beside = out.string() + ".json";
  const std::string ending = lowercase(out.extension().string());
  if (ending != ".safetensors" && ending != ".pt" && ending != ".pth")
    throw InputError("--out {}: the name must end in .safetensors, or for torch.save in .pt or .pth", out.string());
  const fs::path source = find_weights(request.model, request.weights);
  // It might be the run's own weights, or the user's module.
  if (fs::exists(out) && !fs::exists(beside))
    throw InputError("{} is there already, and was not exported; choose another --out, or remove it", out.string());
  const WeightsFile file = WeightsFile::read(source);
  const TensorMap tensors = backbone ? backbone_of(file, context.tasks) : file.tensors;
  if (std::error_code error; !fs::create_directories(fs::absolute(out).parent_path(), error) && error)
    throw InputError("cannot make the folder of {}: {}", out.string(), error.message());
  publish_file(beside, to_text(describe_export(file), 2) + "\n");
  publish_file(
      out, ending == ".safetensors" ? encode_safetensors({tensors, {{"format", "pt"}}}) : encode_torch_file(tensors));
  return {{"model", source.string()},
          {"file", out.string()},
          {"description", beside.string()},
          {"tensors", tensors.size()}};
}

}  // namespace lockstep
