#include "data/catalog.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "core/console.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/text.h"
#include "data/groups.h"
#include "data/split_names.h"
#include "data/splits.h"
#include "formats/archive.h"
#include "formats/csv.h"
#include "formats/image/image.h"

namespace lockstep {
namespace {

void append(SampleIds& ids, const SampleIds& more) { ids.insert(ids.end(), more.begin(), more.end()); }

std::string location_in(const fs::path& root, const std::string& name) {
  // A table or a list names files that lie beside it.
  const bool beside_the_root =
      !fs::is_directory(root) && (name.starts_with(root.filename().string()) || !is_archive(root));
  return ((beside_the_root ? root.parent_path() : root) / name).string();
}

/// A folder far above the data, such as `test_project`, may have a split's word in its name by chance.
std::optional<Split> split_of_root(const fs::path& root) {
  const fs::path whole = root.has_filename() ? root : root.parent_path();
  std::optional<Split> split = split_in_name(whole.filename().string());
  for (fs::path above = whole.parent_path(); !split && above.has_filename(); above = above.parent_path())
    split = split_named(above.filename().string());
  return split;
}

/// Beside samples that are named for training, others with no such name may be meant to be held out.
void refuse_unnamed_splits(const fs::path& root, const std::vector<Sample>& samples, const SampleIds& ids) {
  const auto first_in = [&](std::optional<Split> split) {
    return std::ranges::find(ids, split, [&](int64_t id) { return samples[id].split; });
  };
  const auto trained = first_in(Split::kTrain), unnamed = first_in(std::nullopt);
  if (trained == ids.end() || unnamed == ids.end()) return;
  throw InputError(
      "{}: {} is named for training, but nothing says whether {} is for training or is to be held out. Give its file "
      "or folder the name of a split; or list the parts to train on in data.path, and the others as data.val and "
      "data.test",
      root.string(), samples[*trained].name, samples[*unnamed].name);
}

void adopt_former_identities(std::vector<Sample>& samples, const KnownSamples& known) {
  for (Sample& sample : samples) {
    const auto is_in = [&](Split split) { return known.has(split, sample.former_identity); };
    if (sample.former_identity != 0 && std::ranges::any_of(kSplits, is_in)) sample.identity = sample.former_identity;
  }
}

}  // namespace

Catalog::Catalog(Dataset& dataset, DataConfig& config, const EarlierSplit* earlier, int64_t threads)
    : legacy_(earlier != nullptr && earlier->reads_as_legacy()),
      guard_(config, samples_, [this](int64_t id) { return name(id); }) {
  list_given_splits(dataset, config);
  SampleIds offered = splits_[Split::kTrain];
  inspect(dataset, config, threads);
  if (earlier != nullptr) adopt_former_identities(samples_, earlier->known);
  if (const std::string by = group_by_paths(config, !legacy_, splits_.all(), samples_); !by.empty()) grouped_by_ = by;

  const Splits given = splits_;
  settle_split_options(config, samples_, given, dataset.defaults.test_fraction);
  if (legacy_) {
    split_as_legacy(config, *earlier);
    offered.clear();
  } else {
    split(config, earlier);
  }
  splits_are_ours_ = splits_.ids != given.ids;

  append(offered, splits_[Split::kTrain]);
  dataset.settle(splits_, offered);
  settle_unscored(dataset, config);
  weigh(dataset, config);
}

void Catalog::list_given_splits(Dataset& dataset, const DataConfig& config) {
  const auto add = [&](const char* key, const fs::path& root) {
    if (!fs::exists(root)) config.scope()[key].refuse(root.string() + " does not exist");
    return add_root(dataset, root);
  };

  SampleIds all;
  for (const fs::path& root : config.path) {
    const SampleIds ids = add("path", root);
    if (!legacy_) refuse_unnamed_splits(root, samples_, ids);
    append(all, ids);
  }
  name_splits_after_roots();
  for (const int64_t id : all) splits_[samples_[id].split.value_or(Split::kTrain)].push_back(id);

  for (const auto& [split, root] : {std::pair(Split::kVal, config.val), std::pair(Split::kTest, config.test)}) {
    if (!root) continue;
    const SampleIds ids = add(name_of(split), *root);
    SampleIds named = ids;
    std::erase_if(named, [&, wanted = split](int64_t id) { return samples_[id].split != wanted; });
    splits_[split] = named.empty() ? ids : named;
  }
}

/// As in `data.path: [ds/train, ds/test]`. Only the part in which the paths differ counts.
void Catalog::name_splits_after_roots() {
  fs::path common = roots_[0];
  for (const fs::path& root : roots_) {
    while (common.has_relative_path() && root.lexically_relative(common).string().starts_with(".."))
      common = common.parent_path();
  }

  std::vector<std::optional<Split>> named(roots_.size());
  std::ranges::transform(roots_, named.begin(),
                         [&](const fs::path& root) { return split_of_root(root.lexically_relative(common)); });
  for (size_t id = 0; id < samples_.size(); ++id) {
    if (!samples_[id].split) samples_[id].split = named[root_of_[id]];
  }
}

void Catalog::split(const DataConfig& config, const EarlierSplit* earlier) {
  using enum EarlierSplit::Use;
  KnownSamples before = earlier != nullptr ? earlier->known : KnownSamples{};
  if (const auto found = earlier != nullptr && before.empty() ? find_legacy_split(config, *earlier) : std::nullopt)
    before = KnownSamples::of(samples_, *found, {});
  const bool is_new = before.empty() || earlier->use == kInherit;
  const bool in_a_run = is_new || earlier->use == kResume;

  Cutter cutter(config, samples_, splits_);
  Splits& splits = cutter.splits();
  const bool lacks_val = *config.split == "given" && splits[Split::kVal].empty() && !config.folds;
  for (const Split scored : {Split::kVal, Split::kTest})
    guard_.remove_trained(before, splits[scored], fmt::format("the {} split", name_of(scored)), in_a_run);
  guard_.separate(splits);

  if (!is_new) {
    cutter.cut_as_stored(before, /*keep_unknown=*/in_a_run);
    if (earlier->use == kScoreSetAside) {
      splits[Split::kTest] = splits.set_aside;
      if (KnownSamples::of(samples_, splits, {}).set_aside != before.set_aside)
        warn("the test split has gained or lost samples since the folds were trained");
      guard_.remove_trained(before, splits[Split::kTest], "the test split", /*in_a_run=*/false);
    }
  } else if (config.allow_leaks || config.test_on_fold || (config.folds && before.val.empty())) {
    // A fold is what it is. If the weights have learnt a few of its samples, those go back to training.
    cutter.cut();
    for (const Split scored : {Split::kVal, Split::kTest})
      append(splits[Split::kTrain], guard_.remove_trained(before, splits[scored], "this fold", /*in_a_run=*/true));
    std::ranges::sort(splits[Split::kTrain]);
  } else {
    cutter.cut_around(before);
  }

  if (is_new && lacks_val && !splits[Split::kVal].empty()) {
    warn("the data has no validation split, so {} held out from training (data.val_fraction, data.split)",
         counted(std::ssize(splits[Split::kVal]), "sample is", "samples are"));
  }

  splits_ = splits;
  known_ = KnownSamples::of(samples_, splits_, std::move(before));
  describe(cutter.kind());
}

void Catalog::describe(const std::string& kind) {
  std::set<std::string> groups;
  for (const int64_t id : splits_.all()) {
    if (const auto& group = samples_[id].group) groups.insert(*group);
  }

  uint64_t val_samples = 0;
  for (const uint64_t identity : known_.val) val_samples = hash_bytes(to_hex(identity), val_samples);

  report_ = {{"kind", kind},
             {"groups", groups.size()},
             {"grouped_by", groups.empty() ? Json() : Json(grouped_by_)},
             {"left_out", guard_.counts()},
             {"val_samples", to_hex(val_samples)}};
}

int64_t Catalog::count_known(Split ours, const KnownSamples& known, Split split) const {
  return std::ranges::count_if(splits_[ours], [&](int64_t id) { return known.has(split, samples_[id].identity); });
}

/// The means of different folds can be averaged only if they are over the same labels.
void Catalog::settle_unscored(const Dataset& dataset, DataConfig& config) const {
  std::set<std::string> names;
  for (const SampleIds& fold : splits_.folds)
    std::ranges::copy(dataset.unscorable(fold), std::inserter(names, names.end()));
  if (config.unscored.settle({names.begin(), names.end()}).empty() || names.empty()) return;

  const std::vector<std::string> all = dataset.unscorable({});
  if (std::ranges::none_of(all, [&](const std::string& name) { return config.is_scored(name); })) {
    config.scope()["folds"].refuse(
        "nothing can be scored in every fold; use fewer folds, or set data.unscored=[] to score what each fold can");
  }
  warn("{} cannot be scored in every fold, and so counts in the mean scores of none", list_some(*config.unscored, 8));
}

void Catalog::weigh(const Dataset& dataset, DataConfig& config) {
  const bool balanced = config.sampling.settle(dataset.defaults.sampling) == "balanced";
  std::map<size_t, SampleIds> sets;
  for (const int64_t id : splits_[Split::kTrain]) sets[config.mix == "join" ? 0 : root_of_[id]].push_back(id);
  if (!balanced && sets.size() == 1) return;

  std::map<std::string, int64_t> strata;
  for (const auto& [root, ids] : sets) {
    std::vector<std::map<int64_t, double>> amounts(ids.size(), {{0, 1}});
    for (size_t i = 0; balanced && i < ids.size(); ++i) {
      amounts[i] = dataset.class_amounts(ids[i]);
      if (amounts[i].empty()) amounts[i][strata.try_emplace(samples_[ids[i]].stratum, strata.size()).first->second] = 1;
    }

    std::vector<double> weights = balancing_weights(amounts);
    std::partial_sum(weights.begin(), weights.end(), weights.begin());
    weighted_.push_back({ids, weights});
  }
  if (strata.size() == 1) config.sampling.refuse("these samples have no classes to balance");
}

SampleStream Catalog::stream(int64_t batch_size, int64_t seed) const {
  return weighted_.empty() ? SampleStream(splits_[Split::kTrain], seed) : SampleStream(weighted_, batch_size, seed);
}

Catalog::Catalog(Dataset& dataset, const DataConfig& config, const std::vector<fs::path>& roots,
                 const EarlierSplit* scored, int64_t threads)
    : guard_(config, samples_, [this](int64_t id) { return name(id); }) {
  for (const fs::path& root : roots) append(splits_[Split::kTest], add_root(dataset, root));
  inspect(dataset, config, threads);
  if (scored != nullptr) {
    adopt_former_identities(samples_, scored->known);
    group_where_possible(config, splits_[Split::kTest], samples_);
    guard_.remove_trained(scored->known, splits_[Split::kTest], roots[0].string(), /*in_a_run=*/false);
  }
  describe("given");
  dataset.settle(splits_, {});
}

SampleIds Catalog::add_root(Dataset& dataset, const fs::path& root) {
  Listing listing = dataset.list(root);
  SampleIds ids;
  for (Sample& sample : listing.samples) {
    if (sample.group && !legacy_) sample.group = plain_group(*sample.group);
    if (!legacy_ || !has_rare_image_extension(sample.name)) ids.push_back(std::ssize(samples_));
    samples_.push_back(std::move(sample));
  }
  root_of_.resize(samples_.size(), roots_.size());
  roots_.push_back(root);

  if (!listing.group_column.empty()) grouped_by_ = listing.group_column;
  for (const auto& [name, problem] : listing.unread) {
    if (!legacy_) unread_.push_back({location_in(root, name), problem});
  }
  return ids;
}

void Catalog::inspect(Dataset& dataset, const DataConfig& config, int64_t threads) {
  if (config.limit) {
    for (SampleIds& ids : splits_.ids) ids = first_samples(samples_, ids, *config.limit);
  }
  const SampleIds ids = splits_.all();
  const std::vector<Inspection> inspections = dataset.inspect(ids, threads);

  hashes_.resize(samples_.size());
  std::vector<bool> unusable(samples_.size());
  std::vector<Unread> unread = std::move(unread_);
  for (size_t i = 0; i < ids.size(); ++i) {
    const Inspection& found = inspections[i];
    Sample& sample = samples_[ids[i]];
    hashes_[ids[i]] = found.hash;
    sample.scaffold = found.scaffold;
    sample.identity = found.identity;
    sample.cut_from = found.cut_from;
    sample.former_identity = found.former_identity;
    sample.patient = found.patient;

    if (found.problem.empty()) continue;
    unusable[ids[i]] = !found.usable_in_part;
    unread.push_back({location(ids[i]), found.problem});
  }

  for (SampleIds& split : splits_.ids) std::erase_if(split, [&](int64_t id) { return unusable[id]; });
  usable_ = splits_.all();
  if (!unread.empty()) report_unreadable(config, unread, /*all=*/usable_.empty());
}

void Catalog::report_unreadable(const DataConfig& config, const std::vector<Unread>& unread, bool all) {
  // If no sample can be read, the cause is most often one key of the config, and a list of all files would hide it.
  constexpr int64_t kExamples = 3;
  std::map<std::string, int64_t> with_problem;
  std::string lines;
  for (const auto& [place, problem] : unread) {
    skipped_.push_back(place);
    if (!all || ++with_problem[problem] <= kExamples) lines += fmt::format("\n  {}: {}", place, problem);
  }

  int64_t unlisted = 0;
  for (const auto& [problem, times] : with_problem) unlisted += std::max<int64_t>(0, times - kExamples);
  if (unlisted > 0) lines += fmt::format("\n  and {} like these", counted(unlisted, "more", "more"));

  const std::string count = counted(std::ssize(unread), "unreadable sample");
  if (all) throw InputError("no sample can be read:{}", lines);
  if (!config.skip_unreadable)
    throw InputError("{}; fix or remove them, or set data.skip_unreadable=true:{}", count, lines);
  warn("leaving out {}:{}", count, lines);
}

std::string Catalog::location(int64_t id) const { return location_in(roots_[root_of_[id]], samples_[id].name); }

std::vector<std::string> Catalog::names(const SampleIds& ids, bool with_roots) const {
  std::vector<std::string> result(ids.size());
  std::ranges::transform(ids, result.begin(), [&](int64_t id) { return with_roots ? location(id) : name(id); });
  return result;
}

std::vector<SampleIds> Catalog::independent_sets(const SampleIds& ids) const { return tied_sets(samples_, ids, {}); }

Json Catalog::fingerprint_of(const Splits& splits) const {
  Json result;
  for (const Split split : kSplits) {
    uint64_t hash = 0;
    for (const int64_t id : splits[split]) hash = hash_bytes(to_hex(hashes_[id]), hash);
    result[name_of(split)] = {{"samples", splits[split].size()}, {"hash", to_hex(hash)}};
  }
  return result;
}

std::string Catalog::splits_table() const {
  if (!splits_are_ours_) return {};
  std::string table = csv_row({"sample", "split"});
  for (const Split split : kSplits) {
    for (const int64_t id : splits_[split]) table += csv_row({name(id), name_of(split)});
  }
  return table;
}

}  // namespace lockstep
