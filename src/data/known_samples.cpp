#include "data/known_samples.h"

#include <algorithm>

namespace lockstep {

KnownSamples KnownSamples::of(const std::vector<Sample>& samples, const Splits& splits,
                              std::vector<uint64_t> trained_before) {
  KnownSamples known{std::move(trained_before)};
  for (const int64_t id : splits[Split::kTrain]) {
    known.trained.push_back(samples[id].identity);
    if (samples[id].cut_from != 0) known.trained.push_back(samples[id].cut_from);
  }
  for (const int64_t id : splits[Split::kVal]) known.val.push_back(samples[id].identity);
  for (const int64_t id : splits[Split::kTest]) known.test.push_back(samples[id].identity);

  for (std::vector<uint64_t>* identities : {&known.trained, &known.val, &known.test}) {
    std::ranges::sort(*identities);
    identities->erase(std::ranges::unique(*identities).begin(), identities->end());
  }
  return known;
}

bool KnownSamples::has(Split split, uint64_t identity) const {
  return std::ranges::binary_search(*std::array{&trained, &val, &test}.at(static_cast<size_t>(split)), identity);
}

}  // namespace lockstep
