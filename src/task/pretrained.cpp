#include "task/pretrained.h"

#include "core/error.h"
#include "core/text.h"
#include "data/images/intensity.h"
#include "formats/hub.h"
#include "formats/safetensors.h"
#include "formats/torch_file.h"
#include "storage/find_weights.h"
#include "storage/run_of_weights.h"

namespace lockstep {
namespace {

constexpr std::array kHubWeightsFiles{"model.safetensors", "pytorch_model.bin"};

/// A missing file must not pass for a model on the hub.
bool is_local(const std::string& text, const fs::path& path) {
  static const std::set<std::string> kEndings{".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".tar"};
  std::error_code absent;
  return !HubModel::is_name(text) || kEndings.contains(lowercase(path.extension().string())) ||
         fs::exists(path, absent);
}

/// Takes what a stored config says: lockstep's, timm's or that of Hugging Face's transformers.
void read_description(const Json& config, Pretrained& weights) {
  weights.description = config;
  for (const char* section : {"data", "pretrained_cfg", "preprocessing"}) {
    const Json entries = config.value(section, Json::object());
    if (entries.value("mean", Json()).is_array()) entries.at("mean").get_to(weights.mean);
    if (entries.value("std", Json()).is_array()) entries.at("std").get_to(weights.deviation);
    if (entries.value("classes", Json()).is_array()) entries.at("classes").get_to(weights.classes);
  }

  // The outputs of a regression are named by its targets, in a run's config and in the description of an export.
  const Json targets = config.value("data", config).value("targets", Json());
  if (weights.classes.empty() && targets.is_array()) targets.get_to(weights.classes);

  if (config.contains("origin") && config.contains("samples")) {  // `export` wrote it.
    weights.run.emplace(RunIdentity{.config = Json::object()}).known =
        std::make_shared<KnownSamples>(known_samples_in(config.at("samples")));
  }

  // Older configs of timm have no section for these.
  if (config.value("mean", Json()).is_array()) config.at("mean").get_to(weights.mean);
  if (config.value("std", Json()).is_array()) config.at("std").get_to(weights.deviation);

  const Json labels = config.value("id2label", Json::object());
  while (labels.contains(std::to_string(weights.classes.size())))
    weights.classes.push_back(labels.at(std::to_string(weights.classes.size())));
}

Pretrained read_weights(const std::string& name, const fs::path& file, const std::optional<fs::path>& description) try {
  const std::string bytes = read_file(file);
  const Safetensors contents = naming(file.string(), [&] {
    return is_safetensors(bytes) && !bytes.starts_with("PK") ? decode_safetensors(bytes)
                                                             : Safetensors{decode_torch_file(bytes)};
  });

  Pretrained weights{name};
  weights.file = file;
  for (const auto& [key, tensor] : contents.tensors) {
    std::string_view rest = key;
    for (const std::string_view wrapper : {"_orig_mod.", "module.", "_orig_mod."}) {  // Of DDP and torch.compile.
      if (rest.starts_with(wrapper)) rest.remove_prefix(wrapper.size());
    }
    weights.tensors[std::string(rest)] = tensor;
  }

  if (contents.metadata.contains("lockstep.config")) {
    RunIdentity& run = weights.run.emplace(WeightsFile::from(contents, file).run);
    complete_from_run_folder(run, file);
    read_description(run.config, weights);
  } else if (description) {
    read_description(naming(description->string(), [&] { return parse_json(read_file(*description)); }), weights);
  }
  return weights;
} catch (const Json::exception&) {
  throw InputError("cannot read {}: the config that comes with the weights is damaged", name);
}

Pretrained read_from_hub(const std::string& name) {
  const HubModel model(name);
  std::optional<fs::path> file, description;
  for (const char* candidate : kHubWeightsFiles) file = file ? file : model.cached(candidate);

  // timm caches weights without their config, which alone says how the pixels are normalised.
  bool lacks_config = false;
  try {
    description = model.fetch("config.json");
  } catch (const InputError&) {
    if (!file) throw;
    lacks_config = true;
  }

  for (const char* candidate : kHubWeightsFiles) file = file ? file : model.fetch(candidate);
  if (!file) throw InputError("'{}' is not a file here, nor a model with weights on the Hugging Face Hub", name);
  Pretrained weights = read_weights(name, *file, description);
  weights.lacks_config = lacks_config;
  return weights;
}

Pretrained read_from_path(const fs::path& path) {
  if (const fs::path description = path / "config.json"; fs::exists(description)) {  // A downloaded hub model.
    for (const char* candidate : kHubWeightsFiles) {
      if (fs::exists(path / candidate)) return read_weights(path.string(), path / candidate, description);
    }
  }

  // One file of a downloaded hub model, or one that `lockstep export` wrote, has its description beside it.
  const bool of_hub = std::ranges::count(kHubWeightsFiles, path.filename().string()) > 0;
  const fs::path beside = of_hub ? path.parent_path() / "config.json" : fs::path(path.string() + ".json");
  return read_weights(path.string(), find_weights(path, {}), fs::exists(beside) ? std::optional(beside) : std::nullopt);
}

}  // namespace

Json OptionType<WeightsSource>::store(const WeightsSource& source) {
  return source.name.empty() ? Json(source.kind == WeightsSource::Kind::kDefault) : Json(source.name);
}

std::optional<WeightsSource> OptionType<WeightsSource>::read(const Value& value) {
  using enum WeightsSource::Kind;
  if (const auto wanted = OptionType<bool>::read(value)) return WeightsSource{*wanted ? kDefault : kNone};
  const auto path = OptionType<fs::path>::read(value);
  if (!path) return std::nullopt;

  std::error_code absent;
  if (is_local(value.text, *path) || fs::exists(path->parent_path(), absent))
    return WeightsSource{kPath, path->string()};
  return WeightsSource{kHub, value.text};
}

Pretrained Pretrained::read(const PretrainedConfig& config, const std::string& default_name) try {
  const WeightsSource& source = config.pretrained;
  const bool wants_default = source.kind == WeightsSource::Kind::kDefault;
  if (wants_default && default_name.empty())
    throw InputError("this model has no default weights; name a file or a run, or choose another model");

  Pretrained weights = source.kind == WeightsSource::Kind::kPath
                           ? read_from_path(source.name)
                           : read_from_hub(wants_default ? default_name : source.name);
  weights.may_be_partial = config.partial_weights;
  return weights;
} catch (const InputError& error) {
  config.scope()["pretrained"].refuse(error.what());
}

TensorMap Pretrained::unwrapped() const {
  for (const std::string_view wrapper : {"model.", "net.", "network.", "backbone.", "encoder."}) {
    TensorMap inner;
    for (const auto& [key, tensor] : tensors) {
      if (key.starts_with(wrapper)) inner[key.substr(wrapper.size())] = tensor;
    }
    if (!run && 2 * inner.size() > tensors.size()) return inner;
  }
  return {};
}

void Pretrained::settle_normalisation(Auto<std::vector<double>>& mean_option, Auto<std::vector<double>>& std_option,
                                      IntensityConfig& intensity) const {
  if (lacks_config && !(mean_option && std_option)) {
    throw InputError(
        "model.pretrained: the cache has the weights of {}, but not the config.json that says how their pixels are "
        "normalised, and the hub cannot be reached. Run `lockstep check` once where it can, or set data.mean and "
        "data.std",
        name);
  }
  mean_option.settle(mean);
  std_option.settle(deviation);
  if (run) intensity.adopt(run->config.value("data", Json::object()));  // An export has no config.
}

}  // namespace lockstep
