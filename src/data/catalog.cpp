#include "data/catalog.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "core/console.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/text.h"
#include "data/splits.h"
#include "formats/archive.h"
#include "formats/csv.h"

namespace lockstep {
namespace {

void append(SampleIds& ids, const SampleIds& more) { ids.insert(ids.end(), more.begin(), more.end()); }

}  // namespace

Catalog::Catalog(Dataset& dataset, DataConfig& config, int64_t threads) {
  const auto add = [&](const char* key, const fs::path& root) {
    if (!fs::exists(root)) config.scope()[key].refuse(root.string() + " does not exist");
    return add_root(dataset, root);
  };
  for (const fs::path& root : config.path) {
    const Splits found = add("path", root);
    for (const Split split : kSplits) append(splits_[split], found[split]);
  }
  for (const auto& [split, root] : {std::pair(Split::kVal, config.val), std::pair(Split::kTest, config.test)}) {
    if (!root) continue;
    const Splits found = add(name_of(split), *root);
    splits_[split] = found[split].empty() ? found.all() : found[split];
  }
  SampleIds offered = splits_[Split::kTrain];
  inspect(dataset, config, threads);
  const Splits given = splits_;
  settle_split_options(config, samples_, given, dataset.usual_test_fraction());
  splits_ = make_splits(config, samples_, given);
  splits_are_ours_ = splits_.ids != given.ids;
  warn_of_leaks();
  append(offered, splits_[Split::kTrain]);
  dataset.settle(splits_, offered);
  weigh(dataset, config);
}

void Catalog::weigh(const Dataset& dataset, DataConfig& config) {
  const bool balanced = config.sampling.settle(dataset.usual_sampling()) == "balanced";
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

Catalog::Catalog(Dataset& dataset, const DataConfig& config, const std::vector<fs::path>& roots, int64_t threads) {
  for (const fs::path& root : roots) append(splits_[Split::kTest], add_root(dataset, root).all());
  std::ranges::sort(splits_[Split::kTest]);
  inspect(dataset, config, threads);
  dataset.settle(splits_, {});
}

Splits Catalog::add_root(Dataset& dataset, const fs::path& root) {
  Splits found;
  for (Sample& sample : dataset.list(root)) {
    found[sample.split].push_back(std::ssize(samples_));
    samples_.push_back(std::move(sample));
  }
  root_of_.resize(samples_.size(), roots_.size());
  roots_.push_back(root);
  return found;
}

void Catalog::inspect(Dataset& dataset, const DataConfig& config, int64_t threads) {
  if (config.limit) {
    for (SampleIds& ids : splits_.ids) ids = first_samples(samples_, ids, *config.limit);
  }
  const SampleIds ids = splits_.all();
  const std::vector<Inspection> inspections = dataset.inspect(ids, threads);
  hashes_.resize(samples_.size());
  std::vector<bool> unreadable(samples_.size());
  std::string report;
  for (size_t i = 0; i < ids.size(); ++i) {
    hashes_[ids[i]] = inspections[i].hash;
    samples_[ids[i]].scaffold = inspections[i].scaffold;
    if (inspections[i].problem.empty()) continue;
    unreadable[ids[i]] = true;
    skipped_.push_back(location(ids[i]));
    report += fmt::format("\n  {}: {}", skipped_.back(), inspections[i].problem);
  }
  if (skipped_.empty()) return;
  const std::string count = counted(std::ssize(skipped_), "unreadable sample");
  if (skipped_.size() == ids.size()) throw InputError("no sample can be read:{}", report);
  if (!config.skip_unreadable)
    throw InputError("{}; fix or remove them, or set data.skip_unreadable=true:{}", count, report);
  warn("leaving out {}:{}", count, report);
  for (SampleIds& split : splits_.ids) std::erase_if(split, [&](int64_t id) { return unreadable[id]; });
}

void Catalog::warn_of_leaks() const {
  std::unordered_map<uint64_t, int64_t> trained_on;
  for (const int64_t id : splits_[Split::kTrain]) trained_on.emplace(hashes_[id], id);
  for (const Split split : {Split::kVal, Split::kTest}) {
    SampleIds copies = splits_[split];
    std::erase_if(copies, [&](int64_t id) { return !trained_on.contains(hashes_[id]); });
    if (copies.empty()) continue;
    warn("the {} split has {} of training samples, which flatters its score: {} equals {}", name_of(split),
         counted(std::ssize(copies), "exact copy", "exact copies"), name(copies[0]),
         name(trained_on[hashes_[copies[0]]]));
  }
}

std::string Catalog::location(int64_t id) const {
  const fs::path& root = roots_[root_of_[id]];
  const std::string& name = samples_[id].name;
  const std::string file = root.filename().string();
  // A table or a list names files that lie beside it.
  const bool beside_the_root = !fs::is_directory(root) && (name.starts_with(file) || !is_archive(root));
  return ((beside_the_root ? root.parent_path() : root) / name).string();
}

std::vector<std::string> Catalog::names(const SampleIds& ids, bool with_roots) const {
  std::vector<std::string> result(ids.size());
  std::ranges::transform(ids, result.begin(), [&](int64_t id) { return with_roots ? location(id) : name(id); });
  return result;
}

Json Catalog::fingerprint() const {
  Json result;
  for (const Split split : kSplits) {
    uint64_t hash = 0;
    for (const int64_t id : splits_[split]) hash = hash_bytes(to_hex(hashes_[id]), hash);
    result[name_of(split)] = {{"samples", splits_[split].size()}, {"hash", to_hex(hash)}};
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
