#include "data/known_samples.h"

#include <algorithm>

#include "core/hash.h"

namespace lockstep {
namespace {

void sort_and_deduplicate(std::vector<uint64_t>& hashes) {
  std::ranges::sort(hashes);
  hashes.erase(std::ranges::unique(hashes).begin(), hashes.end());
}

}  // namespace

KnownSamples KnownSamples::of(const std::vector<Sample>& samples, const Splits& splits, KnownSamples before) {
  KnownSamples known{.trained = std::move(before.trained), .groups = std::move(before.groups)};
  for (const int64_t id : splits[Split::kTrain]) {
    known.trained.push_back(samples[id].identity);
    if (samples[id].cut_from != 0) known.trained.push_back(samples[id].cut_from);
    if (const auto& group = samples[id].group) known.groups.push_back(hash_bytes(*group));
  }
  for (const int64_t id : splits[Split::kVal]) known.val.push_back(samples[id].identity);
  for (const int64_t id : splits[Split::kTest]) known.test.push_back(samples[id].identity);
  for (const int64_t id : splits.set_aside) known.set_aside.push_back(samples[id].identity);

  sort_and_deduplicate(known.trained);
  sort_and_deduplicate(known.val);
  sort_and_deduplicate(known.test);
  sort_and_deduplicate(known.set_aside);
  sort_and_deduplicate(known.groups);
  return known;
}

bool KnownSamples::has(Split split, uint64_t identity) const {
  if (split == Split::kTrain) return std::ranges::binary_search(trained, identity);
  if (split == Split::kVal) return std::ranges::binary_search(val, identity);
  return std::ranges::binary_search(test, identity);
}

bool KnownSamples::has_group_of(const Sample& sample) const {
  return sample.group && std::ranges::binary_search(groups, hash_bytes(*sample.group));
}

}  // namespace lockstep
