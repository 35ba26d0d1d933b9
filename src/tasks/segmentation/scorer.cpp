#include "tasks/segmentation/scorer.h"

namespace lockstep::segmentation {

TensorMap MaskScorer::evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const {
  const Tensor logits = (ensemble_ ? ensemble_ : masks::network_of(model))(batch.at("images"));
  const Tensor& targets = batch.at("classes");
  const Tensor truth = targets.cpu();
  const Tensor found = likeliest_classes(logits);

  std::vector<Tensor> tallies(found.size(0));
  for (int64_t i = 0; i < found.size(0); ++i) tallies[i] = tally_pixels(truth[i], found[i], logits.size(1));

  return {{"tallies", at::stack(tallies)},
          {"maps", purpose == RowsFor::kPredictions ? found : found.narrow(0, 0, 0)},
          {"tile", batch.at("tile")},
          {"terms", loss_->sum_each(logits, targets)},
          {"counts", loss_->count_each(targets)}};
}

Json MaskScorer::score(const TensorMap& rows) const {
  const Tensor terms = loss_->normalise(rows.at("terms").to(at::kDouble).sum(0), rows.at("counts").sum(0));
  Json metrics = {{"loss", terms.sum().item<double>()}};
  metrics.update(score_tally(rows.at("tallies").sum(0), data_, splits_.unscored_names()));
  return metrics;
}

Rescorer MaskScorer::rescorer(const TensorMap& rows) const {
  TensorMap small = rows;
  small.erase("maps");
  return rescore_drawn_rows(small, [this](const TensorMap& drawn) { return score(drawn); });
}

}  // namespace lockstep::segmentation
