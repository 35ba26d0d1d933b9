#include "data/splits.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/error.h"
#include "core/random.h"
#include "core/text.h"
#include "data/groups.h"
#include "data/scaffold_split.h"

namespace lockstep {
namespace {

/// The number of samples in each stratum.
using StratumCounts = std::map<std::string, double>;

/// Chooses the part for a set with these `strata` by the Sainte-Lague rule: the part with the least
/// (held + half the set) / share, summed over the strata. Ties go to the part that is smallest for its share, so that
/// the remainders of the strata even out over folds, and then to the first part.
size_t choose_part(const StratumCounts& strata, const std::vector<double>& shares, const std::vector<SampleIds>& parts,
                   std::vector<StratumCounts>& held) {
  size_t chosen = 0;
  std::pair least{std::numeric_limits<double>::infinity(), 0.0};
  for (size_t part = 0; part < parts.size(); ++part) {
    if (shares[part] == 0) continue;

    double fullness = 0;
    for (const auto& [stratum, count] : strata) fullness += count * (held[part][stratum] + count / 2) / shares[part];
    const double relative_size = static_cast<double>(parts[part].size()) / shares[part];

    const std::pair rank{fullness, relative_size};
    if (rank < least) {
      least = rank;
      chosen = part;
    }
  }
  return chosen;
}

}  // namespace

void check_split_options(const DataConfig& config) {
  const Scope& scope = config.scope();
  const std::string split = config.split ? *config.split : "given";

  if (config.folds && config.fold >= *config.folds) {
    scope["fold"].complain(fmt::format("with {} folds it runs from 0 to {}", *config.folds, *config.folds - 1));
  }
  if (!config.folds && config.fold > 0) scope["fold"].complain("it needs data.folds, the number of folds");
  if (!config.folds && config.test_on_fold) scope["test_on_fold"].complain("it needs data.folds, the number of folds");
  if (config.folds && split == "none") scope["folds"].complain("it contradicts data.split: none");
  if (config.val && (config.folds || split != "given")) {
    scope["val"].complain(
        "it is used as it is, so it needs data.split: given and no folds; or list it under data.path");
  }
}

void settle_split_options(DataConfig& config, const std::vector<Sample>& samples, const Splits& given,
                          double default_test_fraction) {
  const bool has_val = !given[Split::kVal].empty(), has_test = !given[Split::kTest].empty();
  const bool by_scaffold = !has_val && !has_test && have_scaffolds(samples, given[Split::kTrain]);
  const std::string& split = config.split.settle(by_scaffold ? "scaffold" : "given");
  config.test_fraction.settle(has_val || has_test || config.folds || split == "none" ? 0 : default_test_fraction);
}

Cutter::Cutter(const DataConfig& config, const std::vector<Sample>& samples, Splits given, bool legacy)
    : config_(config), samples_(samples), splits_(std::move(given)), legacy_(legacy) {
  auto& [train, val, test] = splits_.ids;
  const std::string& split = *config.split;

  // Data without SMILES cannot be split by scaffold, but it may say that its own split was made so.
  if (split == "scaffold" && !have_scaffolds(samples, train)) {
    if (!val.empty() && !config.folds && samples[val[0]].split_by_scaffold) return;
    config.split.refuse("a scaffold split needs SMILES; use random or stratified");
  }

  // The given validation samples return to the pool if validation is to be cut anew.
  if (split != "given" || config.folds) {
    train.insert(train.end(), val.begin(), val.end());
    std::ranges::sort(train);
    val.clear();
  }
  if (train.empty()) config.scope()["path"].refuse("there are no training samples here, only validation or test ones");

  if (test.empty()) test_share_ = *config.test_fraction;
  if (val.empty() && split != "none") {
    const bool validates_on_fold = config.folds && !config.test_on_fold;
    val_share_ = validates_on_fold ? (1 - test_share_) / static_cast<double>(*config.folds) : config.val_fraction;
  }

  // Molecules are split by scaffold if the config leaves the choice open. Format 1 did not do so with groups or folds.
  const bool choice_is_open =
      split == "given" && (val_share_ > 0 || config.test_on_fold) && !(legacy && (config.group || config.folds));
  by_scaffold_ = split == "scaffold" || (choice_is_open && have_scaffolds(samples, train));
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

/// Deals `sets` into parts with the given shares, on top of what `parts` already hold. Each set goes to the part that
/// is furthest behind its share of the set's strata.
std::vector<SampleIds> Cutter::deal(const std::vector<SampleIds>& sets, const std::vector<double>& shares,
                                    std::vector<SampleIds> parts) const {
  const auto strata_of = [&](const SampleIds& ids) {
    StratumCounts strata;
    for (const int64_t id : ids) strata[*config_.split == "random" ? "" : samples_[id].stratum] += 1;
    return strata;
  };

  parts.resize(shares.size());
  std::vector<StratumCounts> held(shares.size());
  std::ranges::transform(parts, held.begin(), strata_of);

  for (const SampleIds& set : sets) {
    const StratumCounts strata = strata_of(set);
    const size_t chosen = choose_part(strata, shares, parts, held);
    for (const auto& [stratum, count] : strata) held[chosen][stratum] += count;
    parts[chosen].insert(parts[chosen].end(), set.begin(), set.end());
  }

  for (SampleIds& part : parts) std::ranges::sort(part);
  return parts;
}

/// Removes about `share` of the training split, and at least one set, and returns it. `key` is the option to blame if
/// nothing is left.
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

/// Deals the training split into folds, removes the one that `data.fold` names, and returns it.
SampleIds Cutter::take_fold(int64_t folds) {
  SampleIds& pool = splits_[Split::kTrain];
  const std::vector<SampleIds> sets = shuffled_sets(pool);
  splits_.folds = deal(sets, std::vector<double>(folds, 1));
  if (std::ranges::any_of(splits_.folds, &SampleIds::empty)) {
    const char* tied = by_scaffold_ ? "separate scaffolds" : "groups";
    config_.scope()["folds"].refuse(
        fmt::format("there are too few {} for {} folds", sets.size() < pool.size() ? tied : "samples", folds));
  }

  const SampleIds& fold = splits_.folds[config_.fold];
  std::erase_if(pool, [&](int64_t id) { return std::ranges::binary_search(fold, id); });
  return fold;
}

void Cutter::cut() {
  if (!cuts()) return;
  if (by_scaffold_ && !config_.folds) {
    const Ties ties{.copies = !legacy_, .scaffolds = true};
    cut_by_scaffold(config_, samples_, tied_sets(samples_, splits_[Split::kTrain], ties), test_share_, splits_);
    return;
  }

  if (test_share_ > 0) splits_[Split::kTest] = take_share(test_share_, "test_fraction");
  if (config_.folds && config_.test_on_fold) {
    splits_.set_aside = std::exchange(splits_[Split::kTest], take_fold(*config_.folds));
    if (val_share_ > 0) splits_[Split::kVal] = take_share(val_share_, "val_fraction");
  } else if (config_.folds) {
    splits_[Split::kVal] = take_fold(*config_.folds);
  } else if (val_share_ > 0) {
    splits_[Split::kVal] = take_share(std::min(1.0, val_share_ / (1 - test_share_)), "val_fraction");
  }
}

/// The split in which a stored run had this sample, among the splits that this cutter makes.
std::optional<Split> Cutter::stored_place(const KnownSamples& known, int64_t id) const {
  const uint64_t identity = samples_[id].identity;
  if ((test_share_ > 0 || config_.test_on_fold) && known.has(Split::kTest, identity)) return Split::kTest;
  if (val_share_ > 0 && known.has(Split::kVal, identity)) return Split::kVal;
  return known.has(Split::kTrain, identity) ? std::optional(Split::kTrain) : std::nullopt;
}

void Cutter::cut_as_stored(const KnownSamples& known, bool keep_unknown) {
  const SampleIds pool = splits_[Split::kTrain];
  splits_[Split::kTrain].clear();
  if (config_.test_on_fold) splits_.set_aside = std::exchange(splits_[Split::kTest], {});

  for (const int64_t id : pool) {
    const auto place = stored_place(known, id);
    if (!place && std::ranges::binary_search(known.set_aside, samples_[id].identity)) {
      splits_.set_aside.push_back(id);
    } else if (place || keep_unknown) {
      splits_[place.value_or(Split::kTrain)].push_back(id);
    }
  }
}

/// The first split, in the order train, val, test, in which a stored run had any member of `set`.
std::optional<Split> Cutter::inherited_place(const KnownSamples& known, const SampleIds& set) const {
  std::optional<Split> place;
  for (const int64_t id : set) {
    const bool is_learnt = known.has(Split::kTrain, samples_[id].identity) || known.has_group_of(samples_[id]);
    const auto own = is_learnt ? Split::kTrain : stored_place(known, id);
    if (own && (!place || own < place)) place = own;
  }
  return place;
}

void Cutter::cut_around(const KnownSamples& known) {
  // The sets that the stored run knows stay where it had them.
  std::vector<SampleIds> parts(kSplits.size());
  std::vector<SampleIds> unknown;
  for (SampleIds& set : shuffled_sets(splits_[Split::kTrain])) {
    if (const auto place = inherited_place(known, set)) {
      std::ranges::copy(set, std::back_inserter(parts[static_cast<size_t>(*place)]));
    } else {
      unknown.push_back(std::move(set));
    }
  }
  if (!cuts() || std::ranges::all_of(parts, &SampleIds::empty)) {
    cut();
    return;
  }

  // The new sets fill each split up to its share.
  const std::vector shares{1 - val_share_ - test_share_, val_share_, test_share_};
  parts = deal(unknown, shares, std::move(parts));
  for (size_t i = 0; i < parts.size(); ++i) {
    if (shares[i] <= 0) continue;

    const Split split = kSplits.at(i);
    splits_[split] = parts[i];
    if (parts[i].empty() && split != Split::kTrain) {
      throw InputError(
          "the weights that this run starts from were trained on all that could be its {0} split, or on their groups. "
          "Add data that they have not seen, or set data.{0}_fraction=0. To score samples that they have learnt, set "
          "data.allow_leaks=true",
          name_of(split));
    }
  }
}

SampleIds first_samples(const std::vector<Sample>& samples, SampleIds ids, int64_t limit) {
  if (std::ssize(ids) <= limit) return ids;

  // Number the samples within each stratum, and count the runs of equal strata.
  std::map<std::string, int64_t> seen;
  std::map<int64_t, int64_t> index_in_stratum;
  size_t runs = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    const std::string& stratum = samples[ids[i]].stratum;
    if (i == 0 || stratum != samples[ids[i - 1]].stratum) ++runs;
    index_in_stratum[ids[i]] = seen[stratum]++;
  }

  const bool sorted_by_stratum = runs == seen.size();
  if (sorted_by_stratum) std::ranges::stable_sort(ids, {}, [&](int64_t id) { return index_in_stratum[id]; });
  ids.resize(limit);
  std::ranges::sort(ids);
  return ids;
}

}  // namespace lockstep
