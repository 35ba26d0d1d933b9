#include "program/trial.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/autograd.h>

#include "core/error.h"
#include "formats/safetensors.h"
#include "program/program.h"

namespace lockstep::program {
namespace {

/// Some evenly spaced elements and the norm of all, since the gradients of a large model would not fit a disk.
Tensor sketch_of(const Tensor& tensor) {
  constexpr int64_t kElements = 1024;
  const Tensor all = tensor.detach().flatten().to(at::kDouble);
  return at::cat({all.slice(0, 0, {}, all.numel() / kElements + 1), all.norm().view(1)});
}

/// The tensors whose names start with `prefix`, without that.
TensorMap tensors_under(const TensorMap& tensors, const std::string& prefix) {
  TensorMap found;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
  }
  return found;
}

/// The gradients of a fixed, uneven sum of the outputs, by the names of the `sources`.
TensorMap gradients_of(const TensorMap& outputs, const TensorMap& sources) {
  Tensor sum = at::zeros({});
  for (const Tensor& output : outputs | std::views::values)
    sum = sum + (output.flatten() * at::arange(output.numel()).cos()).sum();
  if (!sum.requires_grad()) return {};

  const auto tensors = sources | std::views::values;
  const std::vector<Tensor> found =
      torch::autograd::grad({sum}, {tensors.begin(), tensors.end()}, /*grad_outputs=*/{},
                            /*retain_graph=*/{}, /*create_graph=*/false, /*allow_unused=*/true);

  TensorMap gradients;
  for (auto next = found.begin(); const std::string& name : sources | std::views::keys) {
    if (const Tensor& gradient = *next++; gradient.defined()) gradients[name] = gradient;
  }
  return gradients;
}

/// The sketches of the outputs, the gradients and the buffers after one pass. The buffers are then put back.
TensorMap run_case(Program& program, const Request& request, const TensorMap& inputs) {
  TensorMap sources, buffers;
  for (const auto& [name, tensor] : program.tensors()) {
    if (tensor.requires_grad()) sources[name] = tensor;
    if (!tensor.requires_grad() && tensor.is_floating_point()) buffers[name] = tensor;
  }
  const TensorMap before = snapshot(buffers);

  // A loss has no parameters, and its gradient is that of its first input.
  if (program.facts().at("role") == "loss") sources["outputs"] = inputs.at("outputs").requires_grad_();

  at::Generator generator = at::detail::getDefaultCPUGenerator();
  generator.set_current_seed(0);
  const at::AutoGradMode gradients(request.training);
  const TensorMap outputs = program.run(request, inputs, Target{});

  TensorMap results;
  for (const auto& [name, tensor] : outputs) results["output " + name] = sketch_of(tensor);
  for (const auto& [name, tensor] : gradients_of(outputs, sources)) results["gradient " + name] = sketch_of(tensor);
  for (const auto& [name, tensor] : buffers) {
    results["buffer " + name] = sketch_of(tensor);
    tensor.copy_(before.at(name));
  }
  return results;
}

Tensor channels_last_if_image(const Tensor& tensor) {
  return tensor.dim() == 4 && tensor.is_floating_point() ? tensor.detach().contiguous(at::MemoryFormat::ChannelsLast)
                                                         : tensor;
}

/// Whether the program also runs as the engine would like it to, with our kernels and channels-last, and then has the
/// same outputs. Those of training are not compared, since the kernels draw other dropout.
bool takes_kernels(Program& program, const TensorMap& inputs) try {
  if (program.depends_on_layout()) return false;
  const TensorMap plain = run_case(program, {.with_kernels = false}, inputs);

  for (const std::string name : program.facts().at("state")) {
    const Tensor& tensor = program.tensors().at(name);
    tensor.set_data(channels_last_if_image(tensor));
  }
  const TensorMap converted = map_tensors(inputs, channels_last_if_image);
  run_case(program, {.training = true}, converted);
  const TensorMap fast = run_case(program, {}, converted);

  constexpr double kTolerance = 1e-3;
  const auto agrees = [&](const auto& entry) {
    const Tensor &wanted = entry.second, &found = fast.at(entry.first);
    return wanted.sizes() == found.sizes() && (found - wanted).nan_to_num().norm().item<double>() <=
                                                  kTolerance * wanted.nan_to_num().norm().item<double>();
  };
  return program.facts().at("random_in_evaluation").get<bool>() || std::ranges::all_of(plain, agrees);
} catch (const std::exception&) {
  return false;
}

}  // namespace

Json run_trial(const fs::path& folder) {
  Program program(read_members(folder / "program.pt"));
  const Json plan = parse_json(read_file(folder / "cases.json"));
  const TensorMap inputs = read_safetensors(folder / "cases.safetensors").tensors;
  at::set_num_threads(plan.at("threads"));

  TensorMap results;
  Json errors = Json::object();
  for (const auto& [name, training] : plan.at("training").items()) {
    try {
      const Request request{.training = training.get<bool>(), .with_kernels = false};
      for (const auto& [key, sketch] : run_case(program, request, tensors_under(inputs, name + "/")))
        results[fmt::format("{}/{}", name, key)] = sketch;
    } catch (const std::exception& error) {
      errors[name] = error.what();
    }
  }
  write_file(folder / "results.safetensors", encode_safetensors({results}));

  const TensorMap first = tensors_under(inputs, plan.at("training").begin().key() + "/");
  return {{"errors", errors}, {"takes_kernels", errors.empty() && takes_kernels(program, first)}};
}

}  // namespace lockstep::program
