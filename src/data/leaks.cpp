#include "data/leaks.h"

#include <set>
#include <unordered_map>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"

namespace lockstep {
namespace {

constexpr const char* kToAllowLeaks = "To score samples that the model has learnt, set data.allow_leaks=true";

/// Removes from `ids` the samples for which `should_go` is true, and returns them. Both lists keep their order.
SampleIds take_out(SampleIds& ids, const std::function<bool(int64_t)>& should_go) {
  const auto tail = std::ranges::stable_partition(ids, std::not_fn(should_go));
  SampleIds taken(tail.begin(), tail.end());
  ids.erase(tail.begin(), tail.end());
  return taken;
}

}  // namespace

void LeakGuard::separate(Splits& splits) {
  if (config_.allow_leaks) return;

  remove_overlap(splits, /*from=*/Split::kTrain, /*scored=*/Split::kVal);
  remove_overlap(splits, /*from=*/Split::kTrain, /*scored=*/Split::kTest);
  remove_overlap(splits, /*from=*/Split::kVal, /*scored=*/Split::kTest);
}

void LeakGuard::remove_overlap(Splits& splits, Split from, Split scored) {
  remove_copies(splits, from, scored);
  remove_shared_groups(splits, from, scored);
}

void LeakGuard::remove_copies(Splits& splits, Split from, Split scored) {
  std::unordered_map<uint64_t, int64_t> originals;
  for (const int64_t id : splits[scored]) originals.emplace(samples_[id].identity, id);

  // A sample is a copy if it, or the whole input that it was cut from, is among the scored samples.
  const auto original_of = [&](int64_t id) {
    const Sample& sample = samples_[id];
    const auto found = originals.find(sample.identity);
    if (found != originals.end() || sample.cut_from == 0) return found;
    return originals.find(sample.cut_from);
  };

  const size_t before = splits[from].size();
  const SampleIds copies = take_out(splits[from], [&](int64_t id) { return original_of(id) != originals.end(); });
  if (copies.empty()) return;

  const std::string example =
      fmt::format("{} equals {}", name_of_(copies[0]), name_of_(original_of(copies[0])->second));
  if (splits[from].size() < copies.size()) {
    throw InputError("{} of the {} {} samples are copies of {} samples: {}. Give each split its own samples. {}",
                     copies.size(), before, name_of(from), name_of(scored), example, kToAllowLeaks);
  }

  warn("leaving {} of {} samples out of the {} split: {}", counted(std::ssize(copies), "copy", "copies"),
       name_of(scored), name_of(from), example);
  count("copies", copies);
}

void LeakGuard::remove_shared_groups(Splits& splits, Split from, Split scored) {
  std::set<std::string> scored_groups;
  for (const int64_t id : splits[scored]) {
    if (const auto& group = samples_[id].group) scored_groups.insert(*group);
  }

  std::set<std::string> shared;
  const SampleIds members = take_out(splits[from], [&](int64_t id) {
    const auto& group = samples_[id].group;
    if (!group || !scored_groups.contains(*group)) return false;
    shared.insert(*group);
    return true;
  });
  if (members.empty()) return;

  const std::string found =
      fmt::format("the data's own {} and {} splits share {} ({})", name_of(from), name_of(scored),
                  counted(std::ssize(shared), "group"), list_some({shared.begin(), shared.end()}, 5));
  if (splits[from].empty()) {
    throw InputError(
        "{}, which leaves no {} sample of another group. Put all the data in one folder or table with no splits, and "
        "lockstep cuts it by group. If these are not groups, set data.group=none",
        found, name_of(from));
  }
  if (config_.shared_groups == "refuse") {
    throw InputError(
        "{}, so the scores would be too good. Set data.shared_groups=drop to leave their {} out of the {} split. If "
        "these are not groups, set data.group=none",
        found, counted(std::ssize(members), "sample"), name_of(from));
  }

  warn("{}; leaving their {} out of the {} split", found, counted(std::ssize(members), "sample"), name_of(from));
  count("groups", members);
}

SampleIds LeakGuard::remove_trained(const KnownSamples& known, SampleIds& ids, const std::string& what, bool in_a_run) {
  if (config_.allow_leaks) return {};

  const size_t before = ids.size();
  SampleIds learnt = take_out(ids, [&](int64_t id) { return known.has(Split::kTrain, samples_[id].identity); });
  if (!learnt.empty()) {
    const std::string found = fmt::format("the weights were trained on {} of the {} samples of {}, such as {}",
                                          learnt.size(), before, what, name_of_(learnt[0]));
    const bool too_few_left = ids.empty() || (in_a_run && ids.size() < learnt.size());
    if (too_few_left) throw InputError("{}. Score them on data that they have not seen. {}", found, kToAllowLeaks);

    warn("{}; those are not scored", found);
    count("trained_on", learnt);
  }

  std::ranges::copy(remove_trained_groups(known, ids, what), std::back_inserter(learnt));
  return learnt;
}

SampleIds LeakGuard::remove_trained_groups(const KnownSamples& known, SampleIds& ids, const std::string& what) {
  SampleIds members = take_out(ids, [&](int64_t id) { return known.has_group_of(samples_[id]); });
  if (members.empty()) return members;

  const std::string found = fmt::format(
      "{} of {} in a group that the weights were trained on, such as {}", counted(std::ssize(members), "new sample"),
      what + (members.size() == 1 ? " is" : " are"), samples_[members[0]].group.value_or(""));
  if (config_.shared_groups == "refuse" || ids.empty()) {
    throw InputError(
        "{}, so the scores would be too good. {}If they are other groups with the same names, set "
        "data.allow_leaks=true",
        found, ids.empty() ? "" : "Set data.shared_groups=drop to leave them out. ");
  }

  warn("{}; those are not scored", found);
  count("groups", members);
  return members;
}

void LeakGuard::count(const char* reason, const SampleIds& removed) {
  counts_[reason] = counts_[reason].get<size_t>() + removed.size();
}

}  // namespace lockstep
