// Captures the phases of a training step as CUDA graphs, checks each graph against an uncaptured run, and replays it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "device/device.h"

namespace lockstep {

/// One part of a step, which is captured as a whole.
struct Phase {
  std::string name;

  /// Computes the phase's outputs from its inputs. It must have no effect on the host, since a replay would skip that.
  std::function<TensorMap(const TensorMap&)> run;

  /// All the tensors on the device that `run` may change. No two of them overlap.
  std::span<const Tensor> state;

  /// Whether the last bits of its results may vary, as those of a nondeterministic backward pass do.
  bool may_vary = false;
};

/// Runs the phases of a step, as captured graphs where it can: one for each phase and set of input shapes.
///
/// The first call is the warm-up, and the phase is recorded after it. The second is both replayed and run uncaptured,
/// and only if the two agree is the graph used from then on.
class Replayer {
 public:
  /// With no `recorder`, phases are simply called.
  Replayer(const Device& device, std::unique_ptr<Recorder> recorder)
      : device_(device), recorder_(std::move(recorder)) {}

  TensorMap run(const Phase& phase, const TensorMap& inputs);

  /// Why a graph could not be trusted; empty if none has failed. Nothing is captured after that.
  [[nodiscard]] const std::string& failure() const { return failure_; }

  /// Whether every phase so far has a graph that has passed its check.
  [[nodiscard]] bool replays_everything() const;

  void stop_capturing();

  /// Stops capturing, so that `what` can have the graphs' memory. Returns false if nothing was being captured.
  bool make_room_for(const std::string& what);

 private:
  struct Graph {
    TensorMap inputs, outputs;  // These are in the graphs' memory pool, where other graphs may use the same memory.
    Recorder::Work replay;      // Empty if the phase cannot be captured.
    bool is_checked = false;
  };

  [[nodiscard]] TensorMap run_uncaptured(const Phase& phase, const TensorMap& inputs) const;

  /// Runs the phase uncaptured. If it runs out of memory beside other graphs, this drops them, undoes the phase and
  /// returns nothing.
  std::optional<TensorMap> warm_up(const Phase& phase, const TensorMap& inputs);

  /// Handles the first call with some shapes: runs the phase, and then records it if it can be captured.
  TensorMap run_and_record(const Phase& phase, const TensorMap& inputs, Graph& graph);

  /// Handles the second call: replays the graph, runs the phase uncaptured from the same state, and compares the two.
  TensorMap run_both_ways(const Phase& phase, const TensorMap& inputs, Graph& graph);

  static TensorMap replay(const Graph& graph, const TensorMap& inputs);
  void fail(const Phase& phase, const std::string& problem);

  const Device& device_;
  std::unique_ptr<Recorder> recorder_;
  std::map<std::string, Graph> graphs_;
  std::string failure_;
};

}  // namespace lockstep
