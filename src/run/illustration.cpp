#include "run/illustration.h"

#include "run/evaluation.h"

namespace lockstep {
namespace {

TensorMap batch_on_host(const Job& job, const Pick& pick) {
  const at::NoGradGuard no_grad;
  return snapshot(job.dataset->prepare(job.device.upload(job.dataset->load(pick))));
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

  SampleIds ids(std::min(std::ssize(all), illustrator.most_samples));
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = all[i * all.size() / ids.size()];

  Group alone({}, job.device.get());
  const auto rows = evaluate(job, scorer, alone, ids, RowsFor::kPredictions);
  if (!rows) return {};

  ReportFigures figures;
  const auto batch_of = [&](int64_t row) { return batch_on_host(job, {.ids = {ids[row]}}); };
  illustrator.draw_results({.rows = *rows, .names = job.catalog->names(ids), .batch_of = batch_of}, figures);
  return figures;
}

}  // namespace lockstep
