#include "tasks/detection/object_scorer.h"

#include <c10/util/ScopeExit.h>

#include "tasks/detection/boxes/coco_metrics.h"
#include "tasks/detection/findings.h"
#include "tasks/detection/logs/pick_metrics.h"

namespace lockstep::detection {
namespace {

/// The rows `index` of a batch, whose images all have this size, without their padding.
TensorMap unpadded_part(const TensorMap& batch, const Tensor& index, int64_t height, int64_t width) {
  TensorMap part = map_tensors(batch, [&](const Tensor& tensor) { return tensor.index_select(0, index); });
  part["images"] =
      part["images"].narrow(2, 0, height).narrow(3, 0, width).contiguous(batch.at("images").suggest_memory_format());
  part.erase("sizes");
  return part;
}

}  // namespace

std::vector<Metric> ObjectScorer::metrics() const {
  std::vector<Metric> all = set_.geometry().is_box() ? coco_metrics() : pick_metrics();
  std::ranges::copy(of_detector_->metrics(), std::back_inserter(all));
  return all;
}

TensorMap ObjectScorer::evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const {
  // With so many shapes, cuDNN would take longer to time its convolutions and to plan its attention than to do the
  // work.
  at::Context& torch = at::globalContext();
  const auto restore =
      c10::make_scope_exit([&torch, timed = torch.benchmarkCuDNN(), attends = torch.userEnabledCuDNNSDP()] {
        torch.setBenchmarkCuDNN(timed);
        torch.setSDPUseCuDNN(attends);
      });
  torch.setBenchmarkCuDNN(false);
  torch.setSDPUseCuDNN(false);

  TensorMap rows =
      batch.contains("sizes") ? evaluate_by_size(model, batch, purpose) : of_detector_->evaluate(model, batch, purpose);
  rows["id"] = batch.at("id");
  return rows;
}

TensorMap ObjectScorer::evaluate_by_size(const Model& model, const TensorMap& batch, RowsFor purpose) const {
  const Tensor sizes = batch.at("sizes").cpu();
  std::map<std::pair<int64_t, int64_t>, std::vector<int64_t>> by_size;
  for (int64_t i = 0; i < sizes.size(0); ++i)
    by_size[{sizes[i][0].item<int64_t>(), sizes[i][1].item<int64_t>()}].push_back(i);

  TensorMap rows;
  for (const auto& [size, members] : by_size) {
    const Tensor index = at::tensor(members).to(batch.at("sizes").device());
    const TensorMap part = unpadded_part(batch, index, size.first, size.second);

    for (const auto& [name, values] : of_detector_->evaluate(model, part, purpose)) {
      if (!rows.contains(name)) {
        std::vector<int64_t> shape = values.sizes().vec();
        shape[0] = sizes.size(0);
        rows[name] = values.new_empty(shape);
      }
      rows[name].index_copy_(0, index, values);
    }
  }
  return rows;
}

Json ObjectScorer::score(const TensorMap& rows) const {
  const Findings findings = findings_of(rows);
  if (findings.from_ensemble) return set_.score(findings);  // Fused detections have no loss.

  // The console shows only the first few metrics, so the loss and those of the data come before the detector's others.
  const Json of_detector = of_detector_->score(rows);
  Json metrics = {{"loss", of_detector.at("loss")}};
  metrics.update(set_.score(findings));
  metrics.update(of_detector);
  return metrics;
}

Rescorer ObjectScorer::rescorer(const TensorMap& rows) const {
  const Findings findings = findings_of(rows);
  if (findings.from_ensemble) return set_.rescorer(findings);

  return [of_data = set_.rescorer(findings), of_detector = of_detector_->rescorer(rows)](Draws draws) {
    Json metrics = of_data(draws);
    metrics.update(of_detector(draws));
    return metrics;
  };
}

}  // namespace lockstep::detection
