#include "run/illustration.h"

#include "run/evaluation.h"

namespace lockstep {
namespace {

TensorMap batch_on_host(const Job& job, const Pick& pick) {
  const at::NoGradGuard no_grad;
  return snapshot(job.dataset->prepare(job.device.upload(job.dataset->load(pick))));
}

}  // namespace

Exhibits illustrate_samples(const Job& job) {
  constexpr int64_t kSamples = 16, kMostBytesAtOnce = 64 << 20;
  Exhibits exhibits;
  const TensorMap first = batch_on_host(job, job.stream().take(0, 1));
  if (!first.contains("images")) return exhibits;
  const auto at_once =
      std::clamp<int64_t>(kMostBytesAtOnce / static_cast<int64_t>(first.at("images").nbytes()), 1, kSamples);

  exhibits.add_gallery("Training samples, augmented");
  SampleStream stream = job.stream();
  for (int64_t shown = 0; shown < kSamples; shown += at_once) {
    const Pick pick = stream.take(shown, std::min(at_once, kSamples - shown));
    const TensorMap batch = batch_on_host(job, pick);
    for (int64_t i = 0; i < std::ssize(pick.ids); ++i)
      exhibits.add_picture(job.task->picture_of(batch, i), job.catalog.name(pick.ids[i]));
  }
  return exhibits;
}

Exhibits illustrate_results(Job& job) {
  const SampleIds& all = job.catalog.splits()[Split::kVal];
  const int64_t count = std::min(std::ssize(all), job.task->samples_to_illustrate());
  SampleIds ids(count);
  for (int64_t i = 0; i < count; ++i) ids[i] = all[i * all.size() / count];
  Exhibits exhibits;
  Group alone({}, job.device.get());
  if (const auto rows = count > 0 ? evaluate(job, alone, ids, true) : std::nullopt)
    job.task->illustrate({*rows, job.catalog.names(ids), [&](int64_t row) { return batch_on_host(job, {{ids[row]}}); }},
                         exhibits);
  return exhibits;
}

}  // namespace lockstep
