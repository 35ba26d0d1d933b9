#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/tensor_map.h"
#include "device/cuda.h"

namespace lockstep {

/// Runs the phases of a step, as captured graphs where it can: one for each phase and set of input shapes.
class Replayer {
 public:
  /// Must have no effect on the host, since a replay would skip it.
  using Phase = std::function<TensorMap(const TensorMap&)>;

  /// With an empty `recorder`, phases are simply called.
  explicit Replayer(cuda::Recorder recorder) : recorder_(std::move(recorder)) {}

  TensorMap run(const std::string& name, const TensorMap& inputs, const Phase& phase);

 private:
  struct Graph {
    TensorMap inputs, outputs;
    std::function<void()> replay;  // Empty if the phase cannot be captured.
  };

  TensorMap run_and_record(const std::string& name, const TensorMap& inputs, const Phase& phase, Graph& graph);

  cuda::Recorder recorder_;
  std::map<std::string, Graph> graphs_;
};

}  // namespace lockstep
