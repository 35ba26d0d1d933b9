// Asynchronous successive halving (Li et al., 2020), in its stopping form: one bracket, and no trial is ever paused.
#pragma once

#include <cstdint>
#include <map>

namespace lockstep::sweep {

/// Rung k lies at evaluation number `grace` * `reduction`^k. One trial in `reduction` passes each rung.
class Asha {
 public:
  Asha(int64_t grace, double reduction) : grace_(grace), reduction_(reduction) {}

  /// Whether a trial may go on, having scored `value` at its evaluation number `evaluations`. Higher is better.
  bool passes(int64_t trial, int64_t evaluations, double value);

 private:
  int64_t grace_;
  double reduction_;
  std::map<int64_t, std::map<int64_t, double>> rungs_;  // The scores so far, by rung and then by trial.
};

}  // namespace lockstep::sweep
