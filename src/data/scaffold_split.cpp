#include "data/scaffold_split.h"

#include <algorithm>

#include "core/text.h"

namespace lockstep {
namespace {

[[noreturn]] void refuse_scaffold_split(const DataConfig& config, const std::vector<Sample>& samples,
                                        const std::vector<SampleIds>& groups, int64_t molecules, const Splits& splits) {
  if (const auto& group = samples[groups[0][0]].group) {
    config.scope()["group"].refuse(
        fmt::format("groups such as '{}' share scaffolds, so that {} fall into only {} and cannot be split. To split "
                    "by scaffold alone, set data.group=none; by group alone, data.split=random",
                    *group, counted(molecules, "molecule"), counted(std::ssize(groups), "separate set")));
  }
  config.split.refuse(fmt::format(
      "{} with {} cannot be split by scaffold: {} would be trained on and {} validated on; use data.split: random",
      counted(molecules, "molecule"), counted(std::ssize(groups), "separate scaffold"), splits[Split::kTrain].size(),
      splits[Split::kVal].size()));
}

}  // namespace

bool have_scaffolds(const std::vector<Sample>& samples, const SampleIds& ids) {
  return std::ranges::all_of(ids, [&](int64_t id) { return samples[id].scaffold.has_value(); });
}

void cut_by_scaffold(const DataConfig& config, const std::vector<Sample>& samples, const std::vector<SampleIds>& groups,
                     double test_fraction, Splits& splits) {
  auto& [train, val, test] = splits.ids;
  const int64_t molecules = std::ssize(train);
  train.clear();

  const auto fits = [&](size_t count, double share) {
    constexpr double kRoundingSlack = 1e-6;
    return static_cast<double>(count) <= share * static_cast<double>(molecules) + kRoundingSlack;
  };

  // Each group, from the largest down, goes to the first split that still has room for it.
  for (const SampleIds& group : groups) {
    const bool fits_train = fits(train.size() + group.size(), 1 - config.val_fraction - test_fraction);
    const bool fits_val = config.val_fraction > 0 && fits(train.size() + val.size() + group.size(), 1 - test_fraction);
    if (fits_train) {
      train.insert(train.end(), group.begin(), group.end());
    } else if (fits_val || test_fraction == 0) {
      val.insert(val.end(), group.begin(), group.end());
    } else {
      test.insert(test.end(), group.begin(), group.end());
    }
  }

  if (train.size() < groups[0].size() || (val.empty() && config.val_fraction > 0)) {
    refuse_scaffold_split(config, samples, groups, molecules, splits);
  }
  for (SampleIds& part : splits.ids) std::ranges::sort(part);
}

}  // namespace lockstep
