#include "run/k_best.h"

#include <cmath>

namespace lockstep {

void KBest::offer(const KeptWeights& entry, const TensorMap& weights, Progress& progress) {
  const int64_t most = job_.config.checkpoint.keep_best;
  if (most == 0 || !std::isfinite(entry.value)) return;

  const double sign = job_.metric(*job_.config.eval.metric).higher_is_better ? 1 : -1;
  std::vector<KeptWeights>& kept = progress.k_best;
  const auto is_worse = [&](const KeptWeights& other) { return sign * entry.value > sign * other.value; };
  kept.insert(std::ranges::find_if(kept, is_worse), entry);

  // There may now be one too many of this kind, and it may be the new entry itself.
  auto dropped = kept.begin();
  for (int64_t place = 0; dropped != kept.end(); ++dropped) {
    if (dropped->weights == entry.weights) ++place;
    if (place > most) break;
  }

  if (dropped == kept.end() || dropped->step != entry.step)
    folder_.keep(entry, [&] { return WeightsFile{snapshot(weights), entry.weights, entry.step, identity_}.encode(); });
  if (dropped == kept.end()) return;
  folder_.drop(*dropped);
  kept.erase(dropped);
}

std::optional<WeightsFile> KBest::average(const Progress& progress, const std::string& kind) const {
  std::optional<WeightsFile> mean;
  TensorMap sums;
  double count = 0;
  for (const KeptWeights& entry : progress.k_best) {
    if (entry.weights != kind) continue;

    WeightsFile file = WeightsFile::read(folder_.path() / entry.file());
    for (const auto& [name, tensor] : file.tensors)
      sums[name] = count == 0 ? tensor.to(at::kDouble) : sums[name] + tensor;
    if (!mean || file.step > mean->step) mean = std::move(file);
    ++count;
  }
  if (!mean) return std::nullopt;

  for (auto& [name, tensor] : mean->tensors) {
    if (tensor.is_floating_point()) tensor = (sums[name] / count).to(tensor.scalar_type());
  }
  mean->kind = kind == "ema" ? "ema-average" : "average";
  mean->run = identity_;
  return mean;
}

}  // namespace lockstep
