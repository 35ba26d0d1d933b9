#include "data/splits.h"

#include <algorithm>
#include <map>
#include <regex>
#include <set>

#include "core/console.h"
#include "core/random.h"
#include "core/text.h"
#include "data/scaffold_split.h"

namespace lockstep {
namespace {

/// Names the group of a sample: the pattern's first parenthesised part, or else its whole match.
class Grouping {
 public:
  Grouping(const DataConfig& config, const std::string& pattern) : place_(config.scope()["group"]), pattern_(pattern) {}

  std::string operator()(const Sample& sample) const {
    if (sample.group) return *sample.group;
    std::smatch match;
    if (!std::regex_search(sample.name, match, pattern_))
      place_.refuse(fmt::format("the pattern finds nothing in '{}'", sample.name));
    return match[match.size() > 1 ? 1 : 0];
  }

 private:
  Scope place_;
  std::regex pattern_;
};

/// The sets of samples that must stay together, in a seeded order.
std::vector<SampleIds> shuffled_groups(const DataConfig& config, const std::vector<Sample>& samples,
                                       const SampleIds& pool) {
  std::vector<SampleIds> groups;
  if (*config.split == "scaffold") {
    groups = scaffold_groups(samples, pool);
  } else if (config.group || samples[pool[0]].group) {
    const Grouping group_of(config, config.group.value_or(""));
    std::map<std::string, SampleIds> by_name;
    for (const int64_t id : pool) by_name[group_of(samples[id])].push_back(id);
    for (auto& [name, ids] : by_name) groups.push_back(std::move(ids));
  } else {
    for (const int64_t id : pool) groups.push_back({id});
  }
  Random(config.split_seed, Purpose::kSplit).shuffle(groups);
  return groups;
}

/// Deals `pool` into parts with the given shares. Each group goes to the part that is furthest behind its share of the
/// group's strata, by Sainte-Lague's rule: the least (held + half the group) / share. Part 0 wins ties.
std::vector<SampleIds> deal(const DataConfig& config, const std::vector<Sample>& samples, const SampleIds& pool,
                            const std::vector<double>& shares) {
  std::vector<SampleIds> parts(shares.size());
  std::vector<std::map<std::string, double>> held(shares.size());
  for (const SampleIds& group : shuffled_groups(config, samples, pool)) {
    std::map<std::string, double> strata;
    for (const int64_t id : group) strata[*config.split == "random" ? "" : samples[id].stratum] += 1;
    // Among equal claims the smaller part comes first, so that the remainders of the strata even out over folds.
    std::pair least{std::numeric_limits<double>::infinity(), 0.0};
    size_t chosen = 0;
    for (size_t part = 0; part < parts.size(); ++part) {
      if (shares[part] == 0) continue;
      std::pair fullness{0.0, static_cast<double>(parts[part].size()) / shares[part]};
      for (const auto& [stratum, count] : strata)
        fullness.first += count * (held[part][stratum] + count / 2) / shares[part];
      if (fullness < least) std::tie(least, chosen) = std::pair(fullness, part);
    }
    for (const auto& [stratum, count] : strata) held[chosen][stratum] += count;
    parts[chosen].insert(parts[chosen].end(), group.begin(), group.end());
  }
  for (SampleIds& part : parts) std::ranges::sort(part);
  return parts;
}

/// Moves about `share` of `pool` out of it, and never nothing.
SampleIds cut(const DataConfig& config, const std::vector<Sample>& samples, SampleIds& pool, double share,
              const char* key) {
  SampleIds taken = deal(config, samples, pool, {1 - share, share})[1];
  if (taken.empty()) taken = shuffled_groups(config, samples, pool).back();
  std::erase_if(pool, [&](int64_t id) { return std::ranges::binary_search(taken, id); });
  if (pool.empty()) {
    config.scope()[key].refuse(fmt::format(
        "this leaves nothing to train on, out of {}{}; add data or set data.split: none",
        counted(std::ssize(taken), "sample"), config.group || samples[taken[0]].group ? " in one group" : ""));
  }
  return taken;
}

SampleIds cut_fold(const DataConfig& config, const std::vector<Sample>& samples, SampleIds& pool, int64_t folds) {
  const auto parts = deal(config, samples, pool, std::vector<double>(folds, 1));
  if (std::ranges::any_of(parts, &SampleIds::empty)) {
    config.scope()["folds"].refuse(fmt::format(
        "there are too few {} for {} folds",
        config.group || samples[pool[0]].group || *config.split == "scaffold" ? "groups" : "samples", folds));
  }
  std::erase_if(pool, [&](int64_t id) { return std::ranges::binary_search(parts[config.fold], id); });
  return parts[config.fold];
}

void cut_at_random(const DataConfig& config, const std::vector<Sample>& samples, double test_fraction, Splits& splits) {
  auto& [train, val, test] = splits.ids;
  if (test_fraction > 0) test = cut(config, samples, train, test_fraction, "test_fraction");
  if (config.folds) {
    val = cut_fold(config, samples, train, *config.folds);
  } else if (val.empty() && *config.split != "none" && config.val_fraction > 0) {
    val = cut(config, samples, train, std::min(1.0, config.val_fraction / (1 - test_fraction)), "val_fraction");
  }
}

void warn_of_straddling_groups(const Grouping& group_of, const std::vector<Sample>& samples, const Splits& splits) {
  std::map<std::string, std::set<Split>> sides;
  for (const Split split : kSplits) {
    for (const int64_t id : splits[split]) sides[group_of(samples[id])].insert(split);
  }
  std::vector<std::string> straddling;
  for (const auto& [group, found_in] : sides) {
    if (found_in.size() > 1) straddling.push_back(group);
  }
  if (straddling.empty()) return;
  warn("the data's own splits share {} ({}), so scores will be too good; data.split: stratified cuts validation anew",
       counted(std::ssize(straddling), "group"), list_some(straddling, 5));
}

}  // namespace

void check_split_options(const DataConfig& config) {
  const Scope& scope = config.scope();
  const std::string split = config.split ? *config.split : "given";
  if (config.folds && config.fold >= *config.folds) {
    scope["fold"].complain(fmt::format("with {} folds it runs from 0 to {}", *config.folds, *config.folds - 1));
  }
  if (!config.folds && config.fold > 0) scope["fold"].complain("it needs data.folds, the number of folds");
  if (config.folds && split == "none") scope["folds"].complain("it contradicts data.split: none");
  if (config.val && (config.folds || split != "given")) {
    scope["val"].complain(
        "it is used as it is, so it needs data.split: given and no folds; or list it under data.path");
  }
  if (config.group && split == "scaffold") scope["group"].complain("it contradicts data.split: scaffold");
  try {
    static_cast<void>(std::regex(config.group.value_or("")));
  } catch (const std::regex_error& error) {
    scope["group"].complain(fmt::format("this is not a regular expression: {}", error.what()));
  }
}

void settle_split_options(DataConfig& config, const std::vector<Sample>& samples, const Splits& given,
                          double usual_test_fraction) {
  const bool has_val = !given[Split::kVal].empty(), has_test = !given[Split::kTest].empty();
  const bool by_scaffold = !has_val && !has_test && !config.group && have_scaffolds(samples, given[Split::kTrain]);
  const std::string& split = config.split.settle(by_scaffold ? "scaffold" : "given");
  config.test_fraction.settle(has_val || has_test || config.folds || split == "none" ? 0 : usual_test_fraction);
}

Splits make_splits(const DataConfig& config, const std::vector<Sample>& samples, Splits given) {
  auto& [train, val, test] = given.ids;
  const std::string& split = *config.split;
  const double test_fraction = test.empty() ? *config.test_fraction : 0;
  if (split == "scaffold" && !have_scaffolds(samples, train)) {
    if (!val.empty() && !config.folds && samples[val[0]].split_by_scaffold) return given;
    config.split.refuse("a scaffold split needs SMILES; use random or stratified");
  }
  if (split != "given" || config.folds) {
    train.insert(train.end(), val.begin(), val.end());
    std::ranges::sort(train);
    val.clear();
  }
  if (train.empty()) config.scope()["path"].refuse("there are no training samples here, only validation or test ones");

  const bool lacks_val = split == "given" && val.empty() && config.val_fraction > 0 && !config.folds;
  if ((split == "scaffold" && !config.folds) || (lacks_val && !config.group && have_scaffolds(samples, train))) {
    cut_by_scaffold(config, samples, test_fraction, given);
  } else {
    cut_at_random(config, samples, test_fraction, given);
  }
  if (lacks_val) {
    warn("the data has no validation split, so {} held out from training (data.val_fraction, data.split)",
         counted(std::ssize(val), "sample is", "samples are"));
  }
  if (config.group) warn_of_straddling_groups(Grouping(config, *config.group), samples, given);
  return given;
}

SampleIds first_samples(const std::vector<Sample>& samples, SampleIds ids, int64_t limit) {
  if (std::ssize(ids) <= limit) return ids;
  std::map<std::string, int64_t> seen;
  std::map<int64_t, int64_t> turn;
  size_t runs = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    const std::string& stratum = samples[ids[i]].stratum;
    if (i == 0 || stratum != samples[ids[i - 1]].stratum) ++runs;
    turn[ids[i]] = seen[stratum]++;
  }
  if (runs == seen.size()) std::ranges::stable_sort(ids, {}, [&](int64_t id) { return turn[id]; });
  ids.resize(limit);
  std::ranges::sort(ids);
  return ids;
}

}  // namespace lockstep
