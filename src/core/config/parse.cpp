// Parses YAML files, TOML files and KEY=VALUE arguments into the `Value` trees of value.h.
#include <toml++/toml.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <functional>
#include <set>
#include <sstream>

#include "core/config/value.h"
#include "core/error.h"
#include "core/text.h"

namespace lockstep {
namespace {

constexpr uintmax_t kLargestConfigBytes = 4 << 20;
constexpr int kMostConfigValues = 200'000;  // With YAML's aliases, a small file can expand without limit.
constexpr int kDeepestConfig = 32;

/// Turns a line number into the origin of the values on that line.
using Locate = std::function<Origin(int64_t line)>;

/// If a document starts with a comma, yaml-cpp finds empty documents at that place forever. This parses the text once
/// without keeping anything, and throws when two documents start at the same place.
void refuse_endless_documents(const std::string& text) {
  struct Skipper : YAML::EventHandler {
    void OnDocumentStart(const YAML::Mark& mark) override {
      if (mark.pos == last_start) throw YAML::ParserException(mark, "a ',' is out of place");
      last_start = mark.pos;
    }
    void OnDocumentEnd() override {}
    void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
    void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
    void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t, const std::string&) override {}
    void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {}
    void OnSequenceEnd() override {}
    void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {}
    void OnMapEnd() override {}

    int last_start = -1;
  };

  Skipper skipper;
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  while (parser.HandleNextDocument(skipper)) {
  }
}

/// Text that was copied from a web page often has no-break spaces. Those that indent a line or stand beside YAML's
/// punctuation become spaces; one within a name is kept.
std::string with_plain_spaces(const std::string& text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  constexpr std::string_view kBefore = " \n:,-[{";
  constexpr std::string_view kAfter = " \r\n#]}";

  std::string plain;
  for (std::string_view rest = text; !rest.empty();) {
    if (!rest.starts_with(kNoBreakSpace)) {
      plain += rest[0];
      rest.remove_prefix(1);
      continue;
    }

    rest.remove_prefix(kNoBreakSpace.size());
    const bool separates = plain.empty() || rest.empty() || kBefore.find(plain.back()) != std::string_view::npos ||
                           kAfter.find(rest[0]) != std::string_view::npos;
    plain += separates ? " " : kNoBreakSpace;
  }
  return plain;
}

/// Converts one YAML document, within the limits on its size and depth.
class YamlReader {
 public:
  explicit YamlReader(Locate locate) : locate_(std::move(locate)) {}

  Value read(const std::string& given) {
    const std::string text = with_plain_spaces(given);
    try {
      refuse_endless_documents(text);
      const auto documents = YAML::LoadAll(text);

      const auto filled = [](const YAML::Node& node) { return !node.IsNull(); };
      if (std::ranges::count_if(documents, filled) > 1) {
        throw InputError("{}: a second document starts here; remove the '---'", origin_of(documents.back()).place);
      }

      const auto document = std::ranges::find_if(documents, filled);
      return document == documents.end() ? Value{Value::Kind::kNull, locate_(1)} : convert(*document, 0);
    } catch (const YAML::DeepRecursion& error) {
      throw InputError("{}: a config may be {} levels deep", locate_(error.mark.line + 1).place, kDeepestConfig);
    } catch (const YAML::Exception& error) {
      const bool tabs = text.find("\n\t") != std::string::npos;
      throw InputError("{}: this is not valid YAML: {}{}", locate_(error.mark.line + 1).place, error.msg,
                       tabs ? "; indent with spaces, not tabs" : "");
    }
  }

 private:
  [[nodiscard]] Origin origin_of(const YAML::Node& node) const { return locate_(node.Mark().line + 1); }

  Value convert(const YAML::Node& node, int depth) {
    const Origin origin = origin_of(node);
    ++values_;
    if (values_ > kMostConfigValues || depth > kDeepestConfig) {
      throw InputError("{}: a config may hold {} values, {} levels deep", origin.place, kMostConfigValues,
                       kDeepestConfig);
    }

    if (node.IsScalar()) return Value::scalar(node.Scalar(), origin);
    if (node.IsNull()) return {Value::Kind::kNull, origin};

    Value value{node.IsMap() ? Value::Kind::kMap : Value::Kind::kList, origin};
    for (const auto& entry : node) {
      value.items.push_back(convert(node.IsMap() ? entry.second : entry, depth + 1));
      if (!node.IsMap()) continue;

      const std::string& key = entry.first.Scalar();
      value.items.back().origin = origin_of(entry.first);
      if (std::ranges::count(value.keys, key) > 0) {
        throw InputError("{}: '{}' is given twice, first at {}; keep one", value.items.back().origin.place, key,
                         value.get(key).origin.place);
      }
      value.keys.push_back(key);
    }
    return value;
  }

  Locate locate_;
  int values_ = 0;
};

Value from_toml(const toml::node& node, const Locate& locate) {
  const Origin origin = locate(node.source().begin.line);
  if (const auto* table = node.as_table()) {
    // The table has its keys sorted by name. This puts them back in the order in which they were written.
    std::vector<const toml::key*> keys;
    for (const auto& [key, item] : *table) keys.push_back(&key);
    std::ranges::stable_sort(keys, [](const auto* a, const auto* b) { return a->source().begin < b->source().begin; });

    Value value{Value::Kind::kMap, origin};
    for (const toml::key* key : keys) {
      value.keys.emplace_back(key->str());
      value.items.push_back(from_toml(*table->get(key->str()), locate));
    }
    return value;
  }

  if (const auto* array = node.as_array()) {
    Value value{Value::Kind::kList, origin};
    for (const auto& item : *array) value.items.push_back(from_toml(item, locate));
    return value;
  }

  if (const auto* text = node.as_string()) return Value::scalar(text->get(), origin);
  if (const auto* flag = node.as_boolean()) return Value::scalar(fmt::to_string(flag->get()), origin);
  if (const auto* whole = node.as_integer()) return Value::scalar(fmt::to_string(whole->get()), origin);
  if (const auto* real = node.as_floating_point()) return Value::scalar(fmt::to_string(real->get()), origin);
  throw InputError("{}: no option takes a date or a time; put it in quotes", origin.place);
}

Value read_toml(const std::string& text, const Locate& locate) {
  try {
    return from_toml(toml::parse(text), locate);
  } catch (const toml::parse_error& error) {
    throw InputError("{}: this is not valid TOML: {}", locate(error.source().begin.line).place, error.description());
  }
}

}  // namespace

Value read_config_file(const fs::path& path) {
  if (fs::is_regular_file(path) && fs::file_size(path) > kLargestConfigBytes) {
    throw InputError("{} is over {} MiB, too large for a config", path.string(), kLargestConfigBytes >> 20);
  }

  const std::string text = read_file(path);
  const fs::path folder = fs::absolute(path).parent_path();
  const Locate locate = [&](int64_t line) { return Origin{fmt::format("{}:{}", path.string(), line), folder}; };
  const bool is_toml = lowercase(path.extension().string()) == ".toml";
  Value config = is_toml ? read_toml(text, locate) : YamlReader(locate).read(text);

  if (config.kind != Value::Kind::kMap && config.kind != Value::Kind::kNull) {
    throw InputError("{}: a config is a list of 'key: value' lines, such as 'task: classification'",
                     config.origin.place);
  }
  config.origin.place = path.string();
  return config;
}

Value read_yaml(const std::string& text, const std::string& name) {
  const Locate locate = [&](int64_t line) { return Origin{fmt::format("{}:{}", name, line), {}}; };
  return YamlReader(locate).read(text);
}

void apply_overrides(Value& config, const std::vector<std::string>& overrides) {
  const Locate locate = [](int64_t) { return Origin{"command line", fs::current_path()}; };
  std::set<std::string> seen;

  for (const std::string& argument : overrides) {
    const size_t equals = argument.find('=');
    const std::string key = argument.substr(0, equals);
    const size_t depth = split_words(key, ".").size();
    if (equals == std::string::npos || depth == 0 || depth > kDeepestConfig) {
      throw InputError(
          "command line: '{}' is not KEY=VALUE; a value with a space needs quotes, as in "
          "train.duration='5 epochs'",
          argument);
    }
    if (!seen.insert(key).second) throw InputError("command line: '{}' is given twice; keep one", key);

    // Only lists, maps and nulls are YAML, so that a path or a pattern may hold any character.
    const std::string text = argument.substr(equals + 1);
    const bool is_yaml = text.empty() || text == "null" || text.find_first_of("[{\"'") == 0;
    config.set(key, is_yaml ? YamlReader(locate).read(text) : Value::scalar(text, locate(0)));
  }
}

}  // namespace lockstep
