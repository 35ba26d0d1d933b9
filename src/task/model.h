// The first part of a task: its network, and what the engine must know to train it.
#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <memory>
#include <optional>

#include "optim/optimizer.h"
#include "task/pretrained.h"

namespace lockstep {

/// Where in an image a network sees evidence for one of its outputs.
struct ActivationMap {
  std::string output;  ///< Its name, such as a class.
  Tensor values;       ///< Floats [rows, columns] on the host, from 0 to 1. The grid covers the model's input.
};

/// A task sets `module` and `forward`. The other members have defaults that suit a plain network.
struct Model {
  /// Its tensors have the names that they have in the reference implementation. The engine moves them to the device,
  /// but the module's handles to them stay valid.
  std::shared_ptr<torch::nn::Module> module;

  /// From a prepared batch to the network's outputs. A network with one output calls it "output".
  ///
  /// In training this is captured as a CUDA graph. So for batches of the same shapes it must make the same calls, and
  /// it may not read a value back from the device.
  std::function<TensorMap(const TensorMap& batch)> forward;

  /// How the optimizer treats the parameter with this name.
  std::function<ParameterRole(const std::string& name)> role_of = [](const std::string&) { return ParameterRole{}; };

  /// How long the parameters whose role says `starts_frozen` stay frozen at the start of training.
  Span unfreeze_after = Span::steps(0);

  /// Gives pretrained tensors the names that they have in `module`.
  std::function<Translation(const TensorMap& weights)> translate = [](const TensorMap& weights) {
    return Translation{weights};
  };

  /// The name of the last layer's weight. That layer's input is a sample's embedding. Empty if there is none.
  std::string last_weight;

  /// For a network that predicts something about a whole image: the Grad-CAM of the largest output, for a prepared
  /// batch of one sample. It is empty if the network has no feature map.
  std::function<std::optional<ActivationMap>(const TensorMap& batch)> activation_map;

  bool can_share_norms = true;      ///< Whether its batch norms, if it has any, work with `train.sync_norm`.
  bool takes_channels_last = true;  ///< Whether it works on images and weights in that memory format.
  bool takes_float64 = false;       ///< Whether an input in float64 stays so, whatever the precision of the run.

  /// Refuses a micro-batch that has too few samples to train on.
  std::function<void(int64_t samples)> check_micro_batch = [](int64_t) {};
};

}  // namespace lockstep
