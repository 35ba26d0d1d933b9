#include "data/scaffold_split.h"

#include <algorithm>

#include "core/text.h"

namespace lockstep {

bool have_scaffolds(const std::vector<Sample>& samples, const SampleIds& ids) {
  return std::ranges::all_of(ids, [&](int64_t id) { return samples[id].scaffold.has_value(); });
}

void cut_by_scaffold(const DataConfig& config, const std::vector<Sample>& samples, const std::vector<SampleIds>& groups,
                     double test_fraction, Splits& splits) {
  auto& [train, val, test] = splits.ids;
  const SampleIds pool = std::exchange(train, {});
  const auto fits = [&](size_t count, double share) {
    return static_cast<double>(count) <= share * static_cast<double>(pool.size()) + 1e-6;
  };

  for (const SampleIds& group : groups) {
    const bool fits_val = config.val_fraction > 0 && fits(train.size() + val.size() + group.size(), 1 - test_fraction);
    SampleIds& elsewhere = fits_val || test_fraction == 0 ? val : test;
    SampleIds& part = fits(train.size() + group.size(), 1 - config.val_fraction - test_fraction) ? train : elsewhere;
    part.insert(part.end(), group.begin(), group.end());
  }
  if (train.size() < groups[0].size() || (val.empty() && config.val_fraction > 0)) {
    if (const auto& group = samples[groups[0][0]].group) {
      config.scope()["group"].refuse(
          fmt::format("groups such as '{}' share scaffolds, so that {} fall into only {} and cannot be split. To split "
                      "by scaffold alone, set data.group=none; by group alone, data.split=random",
                      *group, counted(std::ssize(pool), "molecule"), counted(std::ssize(groups), "separate set")));
    }
    config.split.refuse(fmt::format(
        "{} with {} cannot be split by scaffold: {} would be trained on and {} validated on; use data.split: random",
        counted(std::ssize(pool), "molecule"), counted(std::ssize(groups), "separate scaffold"), train.size(),
        val.size()));
  }
  for (SampleIds& part : splits.ids) std::ranges::sort(part);
}

}  // namespace lockstep
