#include "formats/hub.h"

#include <cmath>
#include <regex>
#include <set>

#include "core/child.h"
#include "core/console.h"
#include "core/error.h"
#include "core/lock.h"
#include "core/text.h"

namespace lockstep {
namespace {

std::string variable_or(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

fs::path hub_cache() {
  const fs::path caches = expand_home(variable_or("XDG_CACHE_HOME", "~/.cache"));
  const fs::path home = expand_home(variable_or("HF_HOME", caches / "huggingface"));
  return expand_home(variable_or("HF_HUB_CACHE", home / "hub"));
}

bool is_hub_offline() {
  static const std::set<std::string> kTrue{"1", "on", "yes", "true"};
  return kTrue.contains(lowercase(variable_or("HF_HUB_OFFLINE", "")));
}

}  // namespace

bool HubModel::is_name(const std::string& text) {
  constexpr size_t kLongestName = 256;
  static const std::regex kName(R"(\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?)");
  return text.size() <= kLongestName && std::regex_match(text, kName);
}

HubModel::HubModel(const std::string& name) {
  const std::vector<std::string> parts = split_words(name, "/@");
  repository_ = parts[0] + "/" + parts[1];
  revision_ = parts.size() > 2 ? parts[2] : "main";
  folder_ = hub_cache() / fmt::format("models--{}--{}", parts[0], parts[1]);
}

std::string HubModel::commit() const {
  const fs::path reference = folder_ / "refs" / revision_;
  if (!fs::exists(reference)) return revision_;

  const std::vector<std::string> words = split_words(read_file(reference), " \r\n");
  return words.empty() ? "" : words[0];
}

std::optional<fs::path> HubModel::cached(const std::string& file) const {
  const fs::path path = folder_ / "snapshots" / commit() / file;
  return fs::exists(path) ? std::optional(path) : std::nullopt;
}

bool HubModel::is_known(const std::string& file) const {
  return cached(file).has_value() || fs::exists(folder_ / ".no_exist" / commit() / file);
}

std::optional<fs::path> HubModel::fetch(const std::string& file) const try {
  if (is_known(file)) return cached(file);
  if (is_hub_offline()) {
    throw InputError("HF_HUB_OFFLINE is set, and the cache {} has no {} of {}", cache().string(), file, repository_);
  }

  // One process asks the hub while the others wait, so that a large job does not exhaust the hub's rate limit.
  const fs::path locks = cache() / ".locks" / folder_.filename();
  fs::create_directories(locks);
  std::optional<FileLock> turn(std::in_place, locks / (file + ".lockstep.lock"));
  if (!turn->try_lock()) {
    turn->lock();
    turn.reset();  // If that process failed, the others try together, since each failure can take half a minute.
  }

  if (!is_known(file)) download(file);
  return cached(file);
} catch (const fs::filesystem_error& error) {
  throw InputError("cannot use the cache {}: {}; set HF_HUB_CACHE", error.path1().string(), error.code().message());
}

void HubModel::download(const std::string& file) const {
  say("fetch   {} of {}", file, repository_);

  std::vector<std::string> words = Child::python("hub");
  words.insert(words.end(), {repository_, revision_, file, cache().string()});
  Child python(words);
  if (python.wait(/*seconds=*/INFINITY) == 0) return;

  const std::optional<std::string> cause = python.receive(/*seconds=*/0);
  if (cause) throw InputError("{}", *cause);
  throw InputError("cannot download {} of {}: Python could not run huggingface_hub", file, repository_);
}

}  // namespace lockstep
