#include "models/own/own_loss.h"

namespace lockstep {

void OwnLoss::open(int64_t channels, bool labels, bool pixels) {
  if (!file_) return;
  module_ = file_->open({"loss"});
  const int64_t rows = channels + 1;  // So that the two axes cannot pass for each other.
  const Tensor outputs = pixels ? at::zeros({rows, channels, 2, 2}) : at::zeros({rows, channels});
  (*this)(outputs, labels ? outputs.select(1, 0).to(at::kLong) : outputs);
}

Tensor OwnLoss::operator()(const Tensor& outputs, const Tensor& targets) const {
  const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
  Tensor losses = module_->run({outputs, targets}, /*training=*/true)[0];
  if (losses.sizes() != targets.sizes()) {
    module_->refuse(fmt::format("gives {} for outputs of {} and targets of {}; it must give a loss for each target",
                                losses.sizes().vec(), outputs.sizes().vec(), targets.sizes().vec()));
  }
  return losses;
}

}  // namespace lockstep
