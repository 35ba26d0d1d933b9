#include "tasks/detection/detr/set_loss.h"

#include "kernels/assignment.h"
#include "kernels/box_overlap.h"
#include "kernels/scalars.h"

namespace lockstep::detection {

std::vector<std::string> SetLoss::terms() const {
  std::vector<std::string> names{"class", "distance"};
  if (geometry_.is_box()) names.emplace_back("giou");
  return names;
}

Tensor SetLoss::count(const Targets& targets, int64_t queries) {
  const Tensor matched = targets.counts.clamp_max(queries);
  return at::stack({targets.counts, matched, at::rsub(matched, queries)}, 1);
}

Tensor SetLoss::costs(const Predictions& predictions, const Targets& targets) const {
  const at::NoGradGuard no_grad;
  const Tensor predicted = predictions.places.unsqueeze(2);
  const Tensor wanted = targets.places.unsqueeze(2);
  const Tensor rows = targets.labels.unsqueeze(2).expand({predicted.size(0), -1, -1, predicted.size(3)});

  Tensor total = predictions.logits.softmax(3).transpose(2, 3).gather(2, rows) * -config_.costs.label;
  total.add_(geometry_.distance(predicted, wanted, /*squared=*/false), config_.costs.distance);
  if (geometry_.is_box())
    total.sub_(generalised_iou(predicted, wanted, kernel_or_twin(Kernel::kBoxOverlap, predicted)), config_.costs.giou);
  return total;
}

SetLoss::Sums SetLoss::sum(const Predictions& predictions, const Targets& targets) const {
  const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
  const Tensor table = costs(predictions, targets).to(at::kFloat);
  const Tensor match = assign(table, targets.counts, loop_unless_on_gpu(Kernel::kAssignment, table));

  // What each query should say. One that has no object has the match -1.
  const Tensor spare = match < 0;
  const Tensor index = match.clamp_min(0);
  const int64_t layers = match.size(0);
  const int64_t no_object = predictions.logits.size(3) - 1;
  const Tensor labels = targets.labels.expand({layers, -1, -1}).gather(2, index).masked_fill_(spare, no_object);
  const Tensor places =
      targets.places.expand({layers, -1, -1, -1}).gather(2, index.unsqueeze(3).expand_as(predictions.places));

  const Tensor logits = predictions.logits.flatten(0, 2);
  Tensor class_loss = (config_.own ? config_.own(logits, labels.flatten())
                                   : at::cross_entropy_loss(logits, labels.flatten(), {}, at::Reduction::None))
                          .view_as(labels);
  // The floor keeps the gradient finite where p is 1 and gamma is below 1.
  if (config_.name == "focal") class_loss = class_loss * (-at::expm1(-class_loss)).clamp_min(1e-30).pow(config_.gamma);

  const Tensor matched = spare.logical_not().type_as(class_loss);
  std::vector<Tensor> terms{class_loss * matched.masked_fill(spare, config_.no_object_weight),
                            geometry_.distance(predictions.places, places, config_.distance == "l2") * matched};
  if (geometry_.is_box())
    terms.push_back(
        at::rsub(generalised_iou(predictions.places, places, kernel_or_twin(Kernel::kBoxOverlap, places)), 1) *
        matched);
  return {at::stack(terms, 3).sum(at::IntArrayRef{0, 2}), labels};
}

Tensor SetLoss::normalise(const Tensor& sums, const Tensor& counts) const {
  const std::vector<Tensor> totals = counts.type_as(sums).unbind();
  const Tensor objects = totals[kObjects].clamp_min(1);
  const Tensor factors =
      at::stack({over(config_.weights.label, totals[kMatched].add(totals[kUnmatched], config_.no_object_weight)),
                 over(config_.weights.distance, objects), over(config_.weights.giou, objects)});
  return sums * factors.narrow(0, 0, sums.size(0));
}

}  // namespace lockstep::detection
