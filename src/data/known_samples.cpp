#include "data/known_samples.h"

#include <algorithm>

#include "core/hash.h"

namespace lockstep {

KnownSamples KnownSamples::of(const std::vector<Sample>& samples, const Splits& splits, KnownSamples before) {
  KnownSamples known{.trained = std::move(before.trained), .groups = std::move(before.groups)};
  for (const int64_t id : splits[Split::kTrain]) {
    known.trained.push_back(samples[id].identity);
    if (samples[id].cut_from != 0) known.trained.push_back(samples[id].cut_from);
    if (const auto& group = samples[id].group) known.groups.push_back(hash_bytes(*group));
  }
  for (const int64_t id : splits[Split::kVal]) known.val.push_back(samples[id].identity);
  for (const int64_t id : splits[Split::kTest]) known.test.push_back(samples[id].identity);

  for (std::vector<uint64_t>* identities : {&known.trained, &known.val, &known.test, &known.groups}) {
    std::ranges::sort(*identities);
    identities->erase(std::ranges::unique(*identities).begin(), identities->end());
  }
  return known;
}

bool KnownSamples::has(Split split, uint64_t identity) const {
  return std::ranges::binary_search(*std::array{&trained, &val, &test}.at(static_cast<size_t>(split)), identity);
}

bool KnownSamples::has_group_of(const Sample& sample) const {
  return sample.group && std::ranges::binary_search(groups, hash_bytes(*sample.group));
}

}  // namespace lockstep
