#include "task/load_pretrained.h"

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"

namespace lockstep {
namespace {

/// Libraries differ in axes of length 1, as between a linear layer and a 1 x 1 convolution.
bool same_shape(const Tensor& a, const Tensor& b) { return a.squeeze().sizes() == b.squeeze().sizes(); }

/// If `given` is the source's first convolution, and `ours` differs from it only in the channels of its input, returns
/// filters that fit. As in timm, they are repeated in turn, and scaled so that the sum over the channels keeps its
/// size.
Tensor with_channels_of(const Tensor& ours, const Tensor& given, const Pretrained& source) {
  if (given.dim() != 4 || ours.dim() != 4) return given;
  const int64_t from = given.size(1);
  const int64_t to = ours.size(1);
  const int64_t image_channels = source.mean.size() == 1 ? 3 : std::ssize(source.mean);
  if (from != image_channels || to == from || given.select(1, 0).sizes() != ours.select(1, 0).sizes()) return given;

  const Tensor repeated = given.to(at::kFloat).repeat({1, (to + from - 1) / from, 1, 1}).narrow(1, 0, to);
  return repeated * (static_cast<double>(from) / static_cast<double>(to));
}

/// Copies the rows of the classes that both have, and with them those that are not classes. Returns their names.
std::vector<std::string> copy_classes(const Tensor& from, const std::vector<std::string>& theirs, const Tensor& to,
                                      const Translation& translation) {
  const std::vector<std::string>& ours = translation.classes;
  const int64_t first = translation.first_class_row;
  std::vector<std::string> found;
  if (from.dim() == 0 || from.size(0) - std::ssize(theirs) != to.size(0) - std::ssize(ours) ||
      !same_shape(from[0], to[0]))
    return found;

  for (int64_t row = 0; row < std::ssize(ours); ++row) {
    const auto same = std::ranges::find(theirs, lowercase(ours[row]), lowercase);
    if (same == theirs.end()) continue;
    to[first + row].copy_(from[first + (same - theirs.begin())].reshape_as(to[0]));
    found.push_back(ours[row]);
  }

  if (found.empty()) return found;
  const Tensor before = to.slice(0, 0, first), after = to.slice(0, first + std::ssize(ours));
  before.copy_(from.slice(0, 0, first).reshape_as(before));
  after.copy_(from.slice(0, first + std::ssize(theirs)).reshape_as(after));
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

  std::vector<std::string> missing;
  std::vector<std::string> surplus;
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

    const Tensor given = with_channels_of(tensor, found->second, source);
    if (!given.is_same(found->second)) report.adapted_stem = name;
    const bool fits = same_shape(given, tensor);
    if (fits) tensor.copy_(given.reshape_as(tensor));
    if (!source.classes.empty() && name.starts_with(translation.head + "."))
      report.classes_by_name = copy_classes(given, source.classes, tensor, translation);
    if (!tensor.isfinite().all().item<bool>()) throw InputError("{}: {} is not finite", source.name, name);

    if (fits) {
      report.loaded.push_back(name);
    } else {
      report.reset.push_back(name);
      misfits.push_back(fmt::format("{} is {} where {} is needed", name, given.sizes().vec(), tensor.sizes().vec()));
    }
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
  if (!adapted_stem.empty()) lockstep::say("        adapted to the images' channels: {}", adapted_stem);
  if (!reset.empty()) lockstep::say("        reset: {}", summarise(reset));
  if (!classes_by_name.empty()) lockstep::say("        classes taken by name: {}", list_some(classes_by_name, 5));
  if (!left_over.empty()) lockstep::say("        left over: {}", summarise(left_over));
}

}  // namespace lockstep
