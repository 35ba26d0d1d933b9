#include "task/pretrained.h"

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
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

/// Libraries differ in axes of length 1, as between a linear layer and a 1 x 1 convolution.
bool same_shape(const Tensor& a, const Tensor& b) { return a.squeeze().sizes() == b.squeeze().sizes(); }

/// Copies the rows of the classes that both have, and with them those after the last class. Returns their names.
std::vector<std::string> copy_classes(const Tensor& from, const std::vector<std::string>& theirs, const Tensor& to,
                                      const std::vector<std::string>& ours) {
  std::vector<std::string> found;
  if (from.dim() == 0 || from.size(0) - std::ssize(theirs) != to.size(0) - std::ssize(ours) ||
      !same_shape(from[0], to[0]))
    return found;
  for (int64_t row = 0; row < std::ssize(ours); ++row) {
    const auto same = std::ranges::find(theirs, lowercase(ours[row]), lowercase);
    if (same == theirs.end()) continue;
    to[row].copy_(from[same - theirs.begin()].reshape_as(to[row]));
    found.push_back(ours[row]);
  }
  const Tensor rest = to.slice(0, std::ssize(ours));
  if (!found.empty()) rest.copy_(from.slice(0, std::ssize(theirs)).reshape_as(rest));
  return found;
}

/// Heads differ from task to task. Past that, most of what is offered has to find its place.
void refuse_another_network(const LoadReport& report, const std::vector<std::string>& misfits) {
  if (report.loaded.size() <= misfits.size() + report.left_over.size()) {
    throw InputError("model.pretrained: {} holds another network: only {} of its {} fit{}{}", report.source,
                     report.loaded.size(),
                     counted(std::ssize(report.loaded) + std::ssize(misfits) + std::ssize(report.left_over), "tensor"),
                     misfits.empty() ? "" : "\n  " + list_some(misfits, 3),
                     report.left_over.empty() ? "" : "\n  this model has no " + list_some(report.left_over, 3));
  }
}

/// A part of the model, such as a stage or the transformer, may be loaded or start at random. A mixture of the two, or
/// a part whose weights had more layers, is a network that was never trained.
void refuse_partial_fit(const LoadReport& report, const Translation& translation, const TensorMap& model,
                        const std::string& backbone_prefix) {
  const auto in_backbone = [&](const std::string& name) {
    return !backbone_prefix.empty() && name.starts_with(backbone_prefix);
  };
  const auto part_of = [&](const std::string& name) {
    return name.substr(0, name.find('.', in_backbone(name) ? backbone_prefix.size() : 0));
  };
  std::set<std::string> loaded_parts;
  for (const std::string& name : report.loaded) loaded_parts.insert(part_of(name));

  // A layer that differs only in its number of outputs is a head for other classes.
  const auto is_head = [&](const std::string& name) {
    if (name.starts_with(translation.head + ".")) return true;
    const auto given = translation.tensors.find(name);
    return given != translation.tensors.end() && !in_backbone(name) && given->second.dim() > 0 &&
           given->second.size(0) > 0 && model.at(name).dim() > 0 && same_shape(given->second[0], model.at(name)[0]);
  };
  std::vector<std::string> missing, surplus;
  std::ranges::copy_if(report.reset, std::back_inserter(missing), [&](const std::string& name) {
    return (loaded_parts.contains(part_of(name)) || in_backbone(name)) && !is_head(name);
  });
  std::ranges::copy_if(report.left_over, std::back_inserter(surplus), [&](const std::string& name) {
    return loaded_parts.contains(part_of(name)) &&
           name.find_first_of("0123456789", part_of(name).size()) != std::string::npos;
  });
  if (missing.empty() && surplus.empty()) return;

  throw InputError(
      "model.pretrained: {} holds a network with other layers: {} {}. Choose the model that the weights are for, or "
      "set model.partial_weights=true to take what fits",
      report.source, missing.empty() ? "this model has no place for" : "nothing in it fits",
      list_some(missing.empty() ? surplus : missing, 3));
}

/// The first parts of the names, with how many tensors each stands for.
std::string summarise(const std::vector<std::string>& names) {
  if (names.size() <= 4) return list_some(names, 4);
  std::map<std::string, int64_t> parts;
  for (const std::string& name : names) ++parts[name.substr(0, name.find('.'))];
  std::vector<std::string> texts;
  texts.reserve(parts.size());
  for (const auto& [part, count] : parts) texts.push_back(fmt::format("{} of {}", count, part));
  return list_some(texts, 8);
}

}  // namespace

Json OptionType<WeightsSource>::store(const WeightsSource& source) {
  return source.name.empty() ? Json(source.kind == WeightsSource::Kind::kUsual) : Json(source.name);
}

std::optional<WeightsSource> OptionType<WeightsSource>::read(const Value& value) {
  using enum WeightsSource::Kind;
  if (const auto wanted = OptionType<bool>::read(value)) return WeightsSource{*wanted ? kUsual : kNone};
  const auto path = OptionType<fs::path>::read(value);
  if (!path) return std::nullopt;
  std::error_code absent;
  return is_local(value.text, *path) || fs::exists(path->parent_path(), absent) ? WeightsSource{kPath, path->string()}
                                                                                : WeightsSource{kHub, value.text};
}

Pretrained Pretrained::read(const PretrainedConfig& config, const std::string& usual) try {
  const WeightsSource& source = config.pretrained;

  if (source.kind == WeightsSource::Kind::kUsual && usual.empty())
    throw InputError("this model has no usual weights; name a file or a run, or choose another model");
  Pretrained weights = source.kind == WeightsSource::Kind::kPath
                           ? read_from_path(source.name)
                           : read_from_hub(source.kind == WeightsSource::Kind::kUsual ? usual : source.name);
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

LoadReport load_pretrained(const Pretrained& source, const Translation& translation, const TensorMap& model,
                           const std::string& backbone_prefix) {
  LoadReport report{source.name};
  std::vector<std::string> misfits;
  for (const auto& [name, tensor] : model) {
    if (name.ends_with("num_batches_tracked")) continue;
    const auto found = translation.tensors.find(name);
    if (found == translation.tensors.end()) {
      report.reset.push_back(name);
      continue;
    }
    const Tensor& given = found->second;
    const bool fits = same_shape(given, tensor);
    if (fits) tensor.copy_(given.reshape_as(tensor));
    if (!source.classes.empty() && name.starts_with(translation.head + "."))
      report.classes_by_name = copy_classes(given, source.classes, tensor, translation.classes);
    if (!tensor.isfinite().all().item<bool>()) throw InputError("{}: {} is not finite", source.name, name);
    (fits ? report.loaded : report.reset).push_back(name);
    if (!fits)
      misfits.push_back(fmt::format("{} is {} where {} is needed", name, given.sizes().vec(), tensor.sizes().vec()));
  }
  for (const auto& [name, tensor] : translation.tensors) {
    if (!model.contains(name) && !name.ends_with("num_batches_tracked")) report.left_over.push_back(name);
  }
  refuse_another_network(report, misfits);
  if (!source.may_be_partial) refuse_partial_fit(report, translation, model, backbone_prefix);
  return report;
}

Json LoadReport::to_json() const {
  return {{"source", source},
          {"loaded", loaded},
          {"reset", reset},
          {"left_over", left_over},
          {"classes_by_name", classes_by_name}};
}

void LoadReport::say() const {
  lockstep::say("weights {}: {} loaded", source, counted(std::ssize(loaded), "tensor"));
  if (!reset.empty()) lockstep::say("        reset: {}", summarise(reset));
  if (!classes_by_name.empty()) lockstep::say("        classes taken by name: {}", list_some(classes_by_name, 5));
  if (!left_over.empty()) lockstep::say("        left over: {}", summarise(left_over));
}

}  // namespace lockstep
