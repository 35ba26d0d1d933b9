#include "run/illustration.h"

#include <c10/util/ScopeExit.h>

#include "report/or_warn.h"
#include "run/evaluation.h"

namespace lockstep {
namespace {

TensorMap batch_on_device(const Job& job, const Pick& pick) {
  const at::NoGradGuard no_grad;
  return job.dataset->prepare(job.device.upload(job.dataset->load(pick)));
}

TensorMap batch_on_host(const Job& job, const Pick& pick) { return snapshot(batch_on_device(job, pick)); }

SampleIds spread_evenly(const SampleIds& all, int64_t most) {
  SampleIds ids(std::min(std::ssize(all), most));
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = all[i * all.size() / ids.size()];
  return ids;
}

Json rows_as_lists(const Tensor& grid) {
  Json rows = Json::array();
  for (int64_t row = 0; row < grid.size(0); ++row) {
    const float* first = grid.const_data_ptr<float>() + row * grid.size(1);
    rows.push_back(std::vector(first, first + grid.size(1)));
  }
  return rows;
}

/// Shows some validation samples, each beside its class activation map.
void add_activation_maps(const Job& job, ReportFigures& figures) {
  constexpr int64_t kMostMaps = 12;
  const Model& model = job.task.model;
  const auto restore = c10::make_scope_exit([&] { model.module->train(); });
  model.module->eval();

  bool has_gallery = false;
  for (const int64_t id : spread_evenly(job.samples(Split::kVal), kMostMaps)) {
    const TensorMap batch = batch_on_device(job, {.ids = {id}});
    const std::optional<ActivationMap> map = model.activation_map(job.model.conform(batch));
    if (!map) continue;
    if (!std::exchange(has_gallery, true)) figures.add_gallery("Class activation maps: red marks the evidence");

    const Picture input = job.task.illustrator.draw_sample(snapshot(batch), /*row=*/0);
    const std::string name = job.catalog->name(id);
    figures.add_picture(input.beside(input.under_heat_map(map->values)),
                        fmt::format("for {}; labelled {}\n{}", map->output, job.dataset->label_in_words(id), name),
                        {{"sample", name}, {"output", map->output}, {"map", rows_as_lists(map->values)}});
  }
}

int64_t bytes_of_largest(const TensorMap& batch) {
  size_t bytes = 1;
  for (const auto& [name, tensor] : batch) bytes = std::max(bytes, tensor.nbytes());
  return static_cast<int64_t>(bytes);
}

}  // namespace

ReportFigures illustrate_samples(const Job& job) {
  constexpr int64_t kSamples = 16;
  constexpr int64_t kMostBytesAtOnce = 64 << 20;
  const auto& draw_sample = job.task.illustrator.draw_sample;
  if (!draw_sample) return {};

  const TensorMap one_sample = batch_on_host(job, job.stream().take(0, 1));
  const auto at_once = std::clamp<int64_t>(kMostBytesAtOnce / bytes_of_largest(one_sample), 1, kSamples);

  ReportFigures figures;
  figures.add_gallery("Training samples, augmented");
  SampleStream stream = job.stream();
  for (int64_t shown = 0; shown < kSamples; shown += at_once) {
    const Pick pick = stream.take(shown, std::min(at_once, kSamples - shown));
    const TensorMap batch = batch_on_host(job, pick);
    for (int64_t row = 0; row < std::ssize(pick.ids); ++row)
      figures.add_picture(draw_sample(batch, row), job.catalog->name(pick.ids[row]));
  }
  return figures;
}

ReportFigures illustrate_results(const Job& job, const Scorer& scorer) {
  const Illustrator& illustrator = job.task.illustrator;
  const SampleIds& all = job.samples(Split::kVal);
  if (!illustrator.draw_results || all.empty()) return {};

  const SampleIds ids = spread_evenly(all, illustrator.most_samples);
  Group alone({}, job.device.get());
  const auto rows = evaluate(job, scorer, alone, ids, RowsFor::kPredictions);
  if (!rows) return {};

  ReportFigures figures;
  const auto batch_of = [&](int64_t row) { return batch_on_host(job, {.ids = {ids[row]}}); };
  illustrator.draw_results({.rows = *rows, .names = job.catalog->names(ids), .batch_of = batch_of}, figures);
  if (job.task.model.activation_map)
    or_warn("the report has no class activation maps", [&] { add_activation_maps(job, figures); });
  return figures;
}

ReportFigures illustrate_suspects(const Job& job, const std::vector<Suspect>& suspects) {
  constexpr int64_t kMostSuspects = 16;
  ReportFigures figures;
  for (const bool in_training : {true, false}) {
    int64_t shown = 0;
    for (const auto& [id, split, verdict, doubt] : suspects) {
      if ((split == Split::kTrain) != in_training) continue;
      if (shown == kMostSuspects || verdict.margin >= 0) break;

      const char* kind = in_training ? "Training" : "Validation and test";
      if (shown++ == 0) figures.add_gallery(fmt::format("{} samples; {} has the whole list", kind, kSuspectsTable));
      figures.add_picture(job.task.illustrator.draw_sample(batch_on_host(job, {.ids = {id}}), /*row=*/0),
                          fmt::format("labelled {}\nperhaps {}\n{}", job.dataset->label_in_words(id),
                                      job.task.label_judge.suggestions[verdict.suggestion], job.catalog->name(id)));
    }
  }
  return figures;
}

}  // namespace lockstep
