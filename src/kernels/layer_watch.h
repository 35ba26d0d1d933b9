// Lets a caller see inside a network's forward pass, as PyTorch's forward hooks do. Embeddings and class activation
// maps are made with it, for built-in networks and users' programs alike.
#pragma once

#include <functional>
#include <utility>

#include "core/tensor_map.h"

namespace lockstep {

/// While it lives, the passes of its thread call its two functions.
class LayerWatch {
 public:
  LayerWatch() : outer_(std::exchange(active(), this)) {}
  LayerWatch(const LayerWatch&) = delete;
  LayerWatch& operator=(const LayerWatch&) = delete;
  ~LayerWatch() { active() = outer_; }

  /// Null if nobody watches.
  static const LayerWatch* current() { return active(); }

  /// Before each linear layer, and each call of a program whose first two arguments are tensors.
  std::function<void(const Tensor& input, const Tensor& weight)> before_layer = [](const Tensor&, const Tensor&) {};

  /// After each call of a program that gives a tensor.
  std::function<void(const Tensor& result)> after_call = [](const Tensor&) {};

  /// Whether a program records gradients even where it was exported without, as its whole graph for evaluation was.
  bool needs_gradients = false;

 private:
  static LayerWatch*& active() {
    thread_local LayerWatch* watch = nullptr;
    return watch;
  }

  LayerWatch* outer_;
};

}  // namespace lockstep
