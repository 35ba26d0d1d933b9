#include "data/groups.h"

#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <regex>
#include <set>
#include <unordered_map>

#include "core/error.h"
#include "core/hash.h"
#include "core/text.h"

namespace lockstep {
namespace {

/// Searches `name` for `pattern`, and returns the first capture group, or the whole match if the pattern has none.
std::optional<std::string> group_in(const std::string& name, const std::regex& pattern) {
  std::smatch match;
  if (!std::regex_search(name, match, pattern)) return std::nullopt;
  return match.str(match.size() > 1 ? 1 : 0);
}

/// Finds a part of `path` that names a person, such as `patient12` or `sub-03`.
std::optional<std::string> person_in(const std::string& path) {
  static constexpr std::array kWords{"patient", "subject", "participant", "donor"};
  static const std::regex kPerson(fmt::format(R"((?:{})[-_ ]?\d+|\bsub-[a-z]*\d+)", fmt::join(kWords, "|")),
                                  std::regex::icase);

  // Every path of a dataset may come here and std::regex is slow, so a plain search rules most of them out first.
  const std::string lower = lowercase(path);
  const auto has = [&](const char* word) { return lower.find(word) != std::string::npos; };
  if (!has("sub-") && std::ranges::none_of(kWords, has)) return std::nullopt;
  return group_in(path, kPerson);
}

/// Groups the samples by the person in each path, and returns whether it did. At least half of the paths must name a
/// person, and not all the same one.
bool guess_groups(const SampleIds& ids, std::vector<Sample>& samples) {
  std::map<int64_t, std::string> groups;
  std::set<std::string> names;
  size_t unnamed = 0;
  for (const int64_t id : ids) {
    const auto person = samples[id].group ? std::nullopt : person_in(samples[id].name);
    if (person) {
      groups[id] = *person;
      names.insert(*person);
    } else {
      ++unnamed;
      if (2 * unnamed > ids.size()) return false;
    }
  }
  if (names.size() < 2) return false;

  for (const auto& [id, group] : groups) samples[id].group = group;
  return true;
}

/// Groups the samples by the patients that their files name, unless they have groups already. Returns whether it
/// did, which takes the `fewest` patients. Anonymised files may all name the same one.
bool group_by_patients(const SampleIds& ids, std::vector<Sample>& samples, size_t fewest = 2) {
  std::set<uint64_t> patients;
  for (const int64_t id : ids) {
    if (samples[id].group) return false;
    if (samples[id].patient != 0) patients.insert(samples[id].patient);
  }
  if (patients.size() < fewest) return false;

  for (const int64_t id : ids) {
    if (samples[id].patient != 0) samples[id].group = "DICOM patient " + to_hex(samples[id].patient);
  }
  return true;
}

std::regex compile_group_pattern(const std::string& pattern, const Scope& option) {
  try {
    return std::regex(pattern);
  } catch (const std::regex_error& error) {
    option.refuse(fmt::format("this is not a regular expression: {}", error.what()));
  }
}

/// A union-find structure. The representative of each set is its first member.
class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  size_t find(size_t member) {
    while (parents_[member] != member) {
      parents_[member] = parents_[parents_[member]];  // Path halving keeps later searches short.
      member = parents_[member];
    }
    return member;
  }

  /// Joins the members to which `key_of` gives the same key. A member with no key is left alone.
  template <class Key>
  void join_by(const std::function<std::optional<Key>(size_t)>& key_of) {
    std::unordered_map<Key, size_t> first_with;
    for (size_t member = 0; member < parents_.size(); ++member) {
      const std::optional<Key> key = key_of(member);
      if (!key) continue;

      const size_t first = first_with.try_emplace(*key, member).first->second;
      const size_t mine = find(member);
      const size_t theirs = find(first);
      parents_[std::max(mine, theirs)] = std::min(mine, theirs);
    }
  }

 private:
  std::vector<size_t> parents_;
};

}  // namespace

std::string group_by_paths(const DataConfig& config, bool guess, const SampleIds& ids, std::vector<Sample>& samples) {
  if (!config.group && guess && group_by_patients(ids, samples)) return "the patient of each DICOM file";
  if (!config.group) return guess && guess_groups(ids, samples) ? "the person in each path" : "";
  if (*config.group == "none") return {};

  std::optional<std::regex> pattern;  // Compiled on first use: `data.group` may name a column and be no valid pattern.
  for (const int64_t id : ids) {
    if (samples[id].group) continue;
    if (!pattern) pattern = compile_group_pattern(*config.group, config.scope()["group"]);

    samples[id].group = group_in(samples[id].name, *pattern);
    if (!samples[id].group) {
      config.scope()["group"].refuse(fmt::format("the pattern finds nothing in '{}'", samples[id].name));
    }
  }
  return pattern ? *config.group : "";
}

void group_where_possible(const DataConfig& config, const SampleIds& ids, std::vector<Sample>& samples) {
  try {
    if (!config.group && group_by_patients(ids, samples, /*fewest=*/1)) return;
    group_by_paths(config, /*guess=*/true, ids, samples);
  } catch (const InputError&) {
    return;  // Other data need not be named as the training data was.
  }
}

std::string plain_group(const std::string& cell) {
  if (cell.size() > std::numeric_limits<double>::digits10) return cell;  // A double would lose some of its digits.

  const auto number = parse_number<double>(cell);
  if (number && *number == std::floor(*number)) return fmt::format("{:.0f}", *number);
  return cell;
}

std::vector<SampleIds> tied_sets(const std::vector<Sample>& samples, const SampleIds& pool, Ties ties) {
  DisjointSets joined(pool.size());
  const auto sample = [&](size_t member) -> const Sample& { return samples[pool[member]]; };
  joined.join_by<std::string>([&](size_t member) { return sample(member).group; });
  joined.join_by<std::string>([&](size_t member) {
    return sample(member).source.empty() ? std::nullopt : std::optional(sample(member).source);
  });
  if (ties.copies) joined.join_by<uint64_t>([&](size_t member) { return sample(member).identity; });
  if (ties.scaffolds) joined.join_by<std::string>([&](size_t member) { return sample(member).scaffold; });

  std::vector<SampleIds> sets(pool.size());
  for (size_t member = 0; member < pool.size(); ++member) sets[joined.find(member)].push_back(pool[member]);
  std::erase_if(sets, [](const SampleIds& ids) { return ids.empty(); });

  if (ties.scaffolds) {
    std::ranges::sort(sets, std::greater(), [](const SampleIds& ids) { return std::pair(ids.size(), ids[0]); });
  } else {
    std::ranges::stable_sort(sets, {}, [&](const SampleIds& ids) -> std::string_view {
      const Sample& first = samples[ids[0]];
      return first.group ? *first.group : first.source;
    });
  }
  return sets;
}

}  // namespace lockstep
