#include "data/splits.h"

#include <algorithm>
#include <map>

#include "core/random.h"
#include "core/text.h"
#include "data/groups.h"
#include "data/scaffold_split.h"

namespace lockstep {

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
}

void settle_split_options(DataConfig& config, const std::vector<Sample>& samples, const Splits& given,
                          double usual_test_fraction) {
  const bool has_val = !given[Split::kVal].empty(), has_test = !given[Split::kTest].empty();
  const bool by_scaffold = !has_val && !has_test && have_scaffolds(samples, given[Split::kTrain]);
  const std::string& split = config.split.settle(by_scaffold ? "scaffold" : "given");
  config.test_fraction.settle(has_val || has_test || config.folds || split == "none" ? 0 : usual_test_fraction);
}

Cutter::Cutter(const DataConfig& config, const std::vector<Sample>& samples, Splits given, bool legacy)
    : config_(config), samples_(samples), splits_(std::move(given)), legacy_(legacy) {
  auto& [train, val, test] = splits_.ids;
  const std::string& split = *config.split;
  if (split == "scaffold" && !have_scaffolds(samples, train)) {
    if (!val.empty() && !config.folds && samples[val[0]].split_by_scaffold) return;
    config.split.refuse("a scaffold split needs SMILES; use random or stratified");
  }

  if (split != "given" || config.folds) {
    train.insert(train.end(), val.begin(), val.end());
    std::ranges::sort(train);
    val.clear();
  }
  if (train.empty()) config.scope()["path"].refuse("there are no training samples here, only validation or test ones");

  if (test.empty()) test_share_ = *config.test_fraction;
  if (val.empty() && split != "none")
    val_share_ = config.folds ? (1 - test_share_) / static_cast<double>(*config.folds) : config.val_fraction;
  const bool is_open = split == "given" && val_share_ > 0 && !(legacy && (config.group || config.folds));
  by_scaffold_ = split == "scaffold" || (is_open && have_scaffolds(samples, train));
}

std::string Cutter::kind() const {
  if (!cuts()) return *config_.split == "none" ? "none" : "given";
  if (by_scaffold_) return "scaffold";
  const bool has_strata = std::ranges::any_of(samples_, [](const Sample& sample) { return !sample.stratum.empty(); });
  return has_strata && *config_.split != "random" ? "stratified" : "random";
}

/// The sets of samples that must stay together, in a seeded order.
std::vector<SampleIds> Cutter::shuffled_sets(const SampleIds& pool) const {
  std::vector<SampleIds> sets = tied_sets(samples_, pool, {.copies = !legacy_, .scaffolds = by_scaffold_});
  Random(config_.split_seed, Purpose::kSplit).shuffle(sets);
  return sets;
}

/// Deals `sets` into parts with the given shares, on top of what `parts` hold. Each set goes to the part that is
/// furthest behind its share of the set's strata, by Sainte-Lague's rule: the least (held + half the set) / share. Part
/// 0 wins ties.
std::vector<SampleIds> Cutter::deal(const std::vector<SampleIds>& sets, const std::vector<double>& shares,
                                    std::vector<SampleIds> parts) const {
  const auto strata_of = [&](const SampleIds& ids) {
    std::map<std::string, double> strata;
    for (const int64_t id : ids) strata[*config_.split == "random" ? "" : samples_[id].stratum] += 1;
    return strata;
  };
  parts.resize(shares.size());
  std::vector<std::map<std::string, double>> held(shares.size());
  std::ranges::transform(parts, held.begin(), strata_of);

  for (const SampleIds& set : sets) {
    const std::map<std::string, double> strata = strata_of(set);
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
    parts[chosen].insert(parts[chosen].end(), set.begin(), set.end());
  }
  for (SampleIds& part : parts) std::ranges::sort(part);
  return parts;
}

/// Moves about `share` of the training split out of it, and never nothing.
SampleIds Cutter::take_share(double share, const char* key) {
  SampleIds& pool = splits_[Split::kTrain];
  const std::vector<SampleIds> sets = shuffled_sets(pool);
  SampleIds taken = deal(sets, {1 - share, share})[1];
  if (taken.empty()) taken = sets.back();

  std::erase_if(pool, [&](int64_t id) { return std::ranges::binary_search(taken, id); });
  if (pool.empty()) {
    const char* tied = sets.size() < taken.size() ? " that are in one group or are copies (see data.group)" : "";
    config_.scope()[key].refuse(
        fmt::format("this leaves nothing to train on, out of {}{}; add data or set data.split: none",
                    counted(std::ssize(taken), "sample"), tied));
  }
  return taken;
}

void Cutter::take_fold(int64_t folds) {
  SampleIds& pool = splits_[Split::kTrain];
  const std::vector<SampleIds> sets = shuffled_sets(pool);
  splits_.folds = deal(sets, std::vector<double>(folds, 1));
  if (std::ranges::any_of(splits_.folds, &SampleIds::empty)) {
    const char* tied = by_scaffold_ ? "separate scaffolds" : "groups";
    config_.scope()["folds"].refuse(
        fmt::format("there are too few {} for {} folds", sets.size() < pool.size() ? tied : "samples", folds));
  }
  const SampleIds& val = splits_[Split::kVal] = splits_.folds[config_.fold];
  std::erase_if(pool, [&](int64_t id) { return std::ranges::binary_search(val, id); });
}

void Cutter::cut() {
  if (!cuts()) return;
  if (by_scaffold_ && !config_.folds) {
    const Ties ties{.copies = !legacy_, .scaffolds = true};
    cut_by_scaffold(config_, samples_, tied_sets(samples_, splits_[Split::kTrain], ties), test_share_, splits_);
    return;
  }

  if (test_share_ > 0) splits_[Split::kTest] = take_share(test_share_, "test_fraction");
  if (config_.folds) {
    take_fold(*config_.folds);
  } else if (val_share_ > 0) {
    splits_[Split::kVal] = take_share(std::min(1.0, val_share_ / (1 - test_share_)), "val_fraction");
  }
}

/// Where a stored run had this sample, among the splits that are cut now.
std::optional<Split> Cutter::stored_place(const KnownSamples& known, int64_t id) const {
  const uint64_t identity = samples_[id].identity;
  if (test_share_ > 0 && known.has(Split::kTest, identity)) return Split::kTest;
  if (val_share_ > 0 && known.has(Split::kVal, identity)) return Split::kVal;
  return known.has(Split::kTrain, identity) ? std::optional(Split::kTrain) : std::nullopt;
}

void Cutter::cut_as_stored(const KnownSamples& known, bool keep_unknown) {
  for (const int64_t id : std::exchange(splits_[Split::kTrain], {})) {
    const auto place = stored_place(known, id);
    if (place || keep_unknown) splits_[place.value_or(Split::kTrain)].push_back(id);
  }
}

void Cutter::cut_around(const KnownSamples& known) {
  std::vector<SampleIds> parts(kSplits.size()), unknown;
  for (SampleIds& set : shuffled_sets(splits_[Split::kTrain])) {
    std::optional<Split> place;  // The first in the order train, val, test that any member had.
    for (const int64_t id : set) {
      const bool is_learnt = known.has(Split::kTrain, samples_[id].identity) || known.has_group_of(samples_[id]);
      const auto own = is_learnt ? Split::kTrain : stored_place(known, id);
      if (own && (!place || own < place)) place = own;
    }
    if (place) {
      std::ranges::copy(set, std::back_inserter(parts[static_cast<size_t>(*place)]));
    } else {
      unknown.push_back(std::move(set));
    }
  }
  if (!cuts() || std::ranges::all_of(parts, &SampleIds::empty)) {
    cut();
    return;
  }

  const std::vector shares{1 - val_share_ - test_share_, val_share_, test_share_};
  parts = deal(unknown, shares, std::move(parts));
  for (size_t i = 0; i < parts.size(); ++i) {
    if (shares[i] <= 0) continue;
    splits_.ids.at(i) = parts[i];
    if (!parts[i].empty() || i == 0) continue;
    throw InputError(
        "the weights that this run starts from were trained on all that could be its {} split, or on their groups. Add "
        "data that they have "
        "not seen, or set data.{}_fraction=0. To score samples that they have learnt, set data.allow_leaks=true",
        name_of(kSplits.at(i)), name_of(kSplits.at(i)));
  }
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
