#include "run/agreement.h"

#include <torch/version.h>

#include "core/error.h"
#include "core/text.h"
#include "core/version.h"
#include "storage/own_modules.h"

namespace lockstep {
namespace {

void list_differences(const std::string& key, const Json& odd, const Json& usual, std::vector<std::string>& found) {
  if (odd == usual) return;
  if (!odd.is_object() || !usual.is_object()) {
    found.push_back(fmt::format("{} is {}, not {}", key, to_text(odd), to_text(usual)));
    return;
  }
  Json both = odd;
  both.update(usual);
  for (const auto& [name, value] : both.items())
    list_differences(key.empty() ? name : fmt::format("{}.{}", key, name), odd.value(name, Json()),
                     usual.value(name, Json()), found);
}

}  // namespace

void require_agreement(Group& group, const Json& facts) {
  const std::vector<std::string> texts = group.gather_bytes(to_text(facts));
  std::map<std::string, std::vector<std::string>> ranks_with;
  for (size_t rank = 0; rank < texts.size(); ++rank) ranks_with[texts[rank]].push_back(std::to_string(rank));
  if (ranks_with.size() == 1) return;
  const std::string& usual =
      *std::ranges::max_element(texts, {}, [&](const std::string& text) { return ranks_with[text].size(); });
  std::string message;
  for (const auto& [text, ranks] : ranks_with) {
    if (text == usual) continue;
    const std::vector<std::string> differences = differences_between(Json::parse(text), Json::parse(usual));
    message += fmt::format("\n  rank {} differs from rank {}: {}", list_some(ranks, 8), ranks_with[usual][0],
                           list_some(differences, 4));
  }
  throw InputError("all ranks need the same lockstep, config and data, and to see the same run folder:{}", message);
}

Json shared_facts(Json config) {
  for (const char* key : {"path", "val", "test", "images", "workers"}) config["data"].erase(key);
  for (const char* key : {"threads", "time_limit"}) config["train"].erase(key);
  config["lockstep"] = version();
  config["torch"] = TORCH_VERSION;
  return without_module_paths(std::move(config));
}

std::vector<std::string> differences_between(const Json& odd, const Json& usual) {
  std::vector<std::string> found;
  list_differences("", odd, usual, found);
  return found;
}

}  // namespace lockstep
