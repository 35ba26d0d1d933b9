// The registry of optimizers.
#include "optim/adam.h"
#include "optim/lamb.h"
#include "optim/lion.h"
#include "optim/muon.h"
#include "optim/rmsprop.h"
#include "optim/sgd.h"

namespace lockstep {

std::unique_ptr<Optimizer> read_optimizer(const Scope& scope) {
  using Row = Kind<Optimizer>;
  static const std::vector kOptimizers{
      Row::of<Sgd>("sgd"),         Row::of<Adam>("adam"), Row::of<AdamW>("adamw"), Row::of<Lion>("lion"),
      Row::of<RmsProp>("rmsprop"), Row::of<Lamb>("lamb"), Row::of<Muon>("muon"),
  };
  return read_kind(scope, kOptimizers, /*default_name=*/"sgd", "The update rule.");
}

}  // namespace lockstep
