#include "tasks/detection/detector.h"

#include <c10/util/ScopeExit.h>

#include "tasks/detection/findings.h"

namespace lockstep::detection {
namespace {

std::shared_ptr<Backbone> build_backbone(Config& config) {
  DetrConfig& model = config.model;
  const auto [height, width] = config.set->largest_canvas();
  auto backbone = model.backbone->build(
      {.frozen_norms = model.frozen_norms.settle(false), .frozen_stages = model.frozen_stages.settle(0)});
  const int64_t stride = backbone->stages().back().stride, cells = (std::max(height, width) + stride - 1) / stride;
  if (model.transformer.positions == "learned" && cells > model.transformer.position_cells) {
    model.scope()["position_cells"].refuse(
        fmt::format("inputs of up to {} pixels give {} cells a side; set it to that, or use sine positions",
                    std::max(height, width), cells));
  }
  return backbone;
}

}  // namespace

Detector::Detector(Config& config)
    : config_(config),
      detr_(config.model.transformer, build_backbone(config), std::ssize(*config.data.classes), config.geometry.size()),
      loss_(config.loss, config.geometry) {}

Tensor Detector::count(const TensorMap& batch) const {
  return SetLoss::count(Targets(batch), config_.model.transformer.queries).sum(0);
}

Tensor Detector::loss(const TensorMap& batch, const Tensor& counts) {
  const Tensor sizes = batch.contains("sizes") ? batch.at("sizes") : Tensor();
  const Guesses guesses = detr_.forward(batch.at("images"), sizes, config_.loss.auxiliary);
  const auto [terms, labels] = loss_.sum(guesses, Targets(batch));

  const Tensor logits = guesses.logits[-1].detach(), wanted = labels[-1];
  const Tensor wrong = (wanted < logits.size(2) - 1) & (logits.argmax(2) != wanted);
  class_error_ = 100 * wrong.sum(terms.scalar_type()) / counts[1].clamp_min(1);
  return loss_.normalise(terms.sum(0), counts);
}

void Detector::check_micro_batch(int64_t samples) const {
  const auto [height, width] = config_.set->largest_canvas();
  detr_.backbone().check_micro_batch(samples, std::max(height, width));
}

// Padding changes a little what the backbone sees. So that an image's detections do not depend on its batch, images of
// each size run by themselves.
TensorMap Detector::evaluate(const TensorMap& batch, bool /*predictions*/) {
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

  if (!batch.contains("sizes")) return evaluate_unpadded(batch);

  const Tensor sizes = batch.at("sizes").cpu();
  std::map<std::pair<int64_t, int64_t>, std::vector<int64_t>> by_size;
  for (int64_t i = 0; i < sizes.size(0); ++i)
    by_size[{sizes[i][0].item<int64_t>(), sizes[i][1].item<int64_t>()}].push_back(i);
  TensorMap rows;
  for (const auto& [size, members] : by_size) {
    const Tensor index = at::tensor(members).to(batch.at("sizes").device());
    TensorMap part = map_tensors(batch, [&](const Tensor& tensor) { return tensor.index_select(0, index); });
    part["images"] = part["images"]
                         .narrow(2, 0, size.first)
                         .narrow(3, 0, size.second)
                         .contiguous(batch.at("images").suggest_memory_format());
    for (const auto& [name, values] : evaluate_unpadded(part)) {
      std::vector<int64_t> shape = values.sizes().vec();
      shape[0] = sizes.size(0);
      rows.try_emplace(name, values.new_empty(shape)).first->second.index_copy_(0, index, values);
    }
  }
  return rows;
}

TensorMap Detector::evaluate_unpadded(const TensorMap& batch) const {
  const bool labelled = batch.contains("labels");
  const Guesses guesses = detr_.forward(batch.at("images"), {}, labelled && config_.loss.auxiliary);
  const Tensor logits = guesses.logits[-1];
  TensorMap rows{{"id", batch.at("id")}, {"place", guesses.places[-1]}};
  std::tie(rows["score"], rows["label"]) = logits.softmax(2).slice(2, 0, -1).max(2);
  if (!labelled) return rows;
  const Targets targets(batch);
  const auto [terms, labels] = loss_.sum(guesses, targets);
  const Tensor said = logits.argmax(2), is_object = said < logits.size(2) - 1;
  rows["terms"] = terms;
  rows["counts"] = SetLoss::count(targets, logits.size(1));
  rows["right"] = (is_object & (said == labels[-1])).sum(1);
  rows["miscount"] = (is_object.sum(1) - targets.counts).abs();
  return rows;
}

TensorMap Detector::combine(const std::vector<TensorMap>& members) const {
  std::vector<Findings> found(members.size());
  std::ranges::transform(members, found.begin(), findings_of);
  return rows_of(fuse(found, *config_.set), config_.geometry.size());
}

Json Detector::score(const TensorMap& rows) const {
  const auto total = [&](const char* name) { return rows.at(name).to(at::kDouble).sum(0); };
  const Tensor counts = total("counts"), terms = loss_.normalise(total("terms"), counts);
  Json figures = {{"loss", terms.sum().item<double>()}};
  figures.update(config_.set->score(findings_of(rows)));
  figures["class_error"] = 100 - 100 * (total("right") / counts[1]).item<double>();
  figures["cardinality_error"] = total("miscount").item<double>() / static_cast<double>(rows.at("id").size(0));
  for (int64_t i = 0; const std::string& name : loss_.terms()) figures["loss_" + name] = terms[i++].item<double>();
  return figures;
}

fs::path Detector::write_predictions(const fs::path& folder, const std::vector<std::string>& /*names*/,
                                     const TensorMap& rows) const {
  const Findings findings = findings_of(rows);
  config_.set->refuse_crowded(findings);
  return config_.set->write(folder, findings);
}

std::vector<std::string> Detector::result_files() const {
  std::vector<std::string> names = config_.set->result_files();
  if (config_.results.pictures > 0) names.emplace_back("pictures");
  return names;
}

void Detector::draw_predictions(const fs::path& folder, const TensorMap& rows) const {
  if (config_.results.pictures == 0) return;
  fs::create_directories(folder / "pictures");
  config_.set->draw(folder / "pictures", findings_of(rows));
}

}  // namespace lockstep::detection
