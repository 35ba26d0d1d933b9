#include "run/agreement.h"

#include <torch/version.h>

#include "core/error.h"
#include "core/text.h"
#include "core/version.h"
#include "storage/own_modules.h"

namespace lockstep {
namespace {

void list_differences(const std::string& key, const Json& odd, const Json& expected, std::vector<std::string>& found) {
  if (odd == expected) return;
  if (!odd.is_object() || !expected.is_object()) {
    found.push_back(fmt::format("{} is {}, not {}", key, to_text(odd), to_text(expected)));
    return;
  }

  Json both = odd;
  both.update(expected);
  for (const auto& [name, value] : both.items())
    list_differences(key.empty() ? name : fmt::format("{}.{}", key, name), odd.value(name, Json()),
                     expected.value(name, Json()), found);
}

}  // namespace

void require_agreement(Group& group, const Json& facts) {
  const std::vector<std::string> texts = group.gather_bytes(to_text(facts));
  std::map<std::string, std::vector<std::string>> ranks_with;
  for (size_t rank = 0; rank < texts.size(); ++rank) ranks_with[texts[rank]].push_back(std::to_string(rank));
  if (ranks_with.size() == 1) return;

  // The ranks that differ from the majority are the odd ones.
  const std::string& expected =
      *std::ranges::max_element(texts, {}, [&](const std::string& text) { return ranks_with[text].size(); });
  std::string message;
  for (const auto& [text, ranks] : ranks_with) {
    if (text == expected) continue;
    const std::vector<std::string> differences = differences_between(Json::parse(text), Json::parse(expected));
    message += fmt::format("\n  rank {} differs from rank {}: {}", list_some(ranks, 8), ranks_with[expected][0],
                           list_some(differences, 4));
  }
  throw InputError("all ranks need the same lockstep, config and data, and to see the same run folder:{}", message);
}

Json shared_facts(const RunConfig& config) {
  std::vector<std::string> of_machine = config.path_keys();
  of_machine.insert(of_machine.end(), {"data.workers", "train.threads", "train.time_limit"});

  Json facts = without_module_paths(config.resolved());
  for (const std::string& key : of_machine) {
    const Json::json_pointer place = pointer_to(key);
    facts[place.parent_pointer()].erase(place.back());
  }
  facts["lockstep"] = version();
  facts["torch"] = TORCH_VERSION;
  return facts;
}

std::vector<std::string> differences_between(const Json& odd, const Json& expected) {
  std::vector<std::string> found;
  list_differences("", odd, expected, found);
  return found;
}

}  // namespace lockstep
