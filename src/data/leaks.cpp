#include "data/leaks.h"

#include <set>
#include <unordered_map>

#include "core/console.h"
#include "core/text.h"

namespace lockstep {
namespace {

constexpr const char* kToAllowLeaks = "To score samples that the model has learnt, set data.allow_leaks=true";

/// Moves the samples for which `goes` holds out of `ids`.
SampleIds take_out(SampleIds& ids, const std::function<bool(int64_t)>& goes) {
  const auto tail = std::ranges::stable_partition(ids, std::not_fn(goes));
  SampleIds taken(tail.begin(), tail.end());
  ids.erase(tail.begin(), tail.end());
  return taken;
}

}  // namespace

void LeakGuard::separate(Splits& splits) {
  if (config_.allow_leaks) return;
  using enum Split;
  for (const auto& [from, scored] : {std::pair(kTrain, kVal), std::pair(kTrain, kTest), std::pair(kVal, kTest)}) {
    remove_copies(splits, from, scored);
    remove_shared_groups(splits, from, scored);
  }
}

void LeakGuard::remove_copies(Splits& splits, Split from, Split scored) {
  std::unordered_map<uint64_t, int64_t> originals;
  for (const int64_t id : splits[scored]) originals.emplace(samples_[id].identity, id);
  const auto original_of = [&](int64_t id) {
    const auto found = originals.find(samples_[id].identity);
    return found != originals.end() || samples_[id].cut_from == 0 ? found : originals.find(samples_[id].cut_from);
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
  std::set<std::string> theirs, shared;
  for (const int64_t id : splits[scored]) {
    if (const auto& group = samples_[id].group) theirs.insert(*group);
  }
  const SampleIds members = take_out(splits[from], [&](int64_t id) {
    const auto& group = samples_[id].group;
    if (!group || !theirs.contains(*group)) return false;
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
    if (ids.empty() || (in_a_run && ids.size() < learnt.size()))
      throw InputError("{}. Score them on data that they have not seen. {}", found, kToAllowLeaks);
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
