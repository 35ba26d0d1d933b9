#include "data/class_names.h"

#include "core/console.h"
#include "core/text.h"

namespace lockstep {

void check_class_names(const Scope& place, const Auto<std::vector<std::string>>& classes, size_t least) {
  if (classes && std::set(classes->begin(), classes->end()).size() < std::max(least, classes->size()))
    place.complain(fmt::format("give at least {}, each once", least == 1 ? "one name" : "two names"));
}

std::string plain_spelling(const std::string& name) {
  return fmt::format("{}", fmt::join(split_words(lowercase(name), " _-"), ""));
}

void warn_of_odd_classes(const std::vector<std::string>& classes, const std::vector<int64_t>& counts) {
  std::vector<std::string> absent;
  std::map<std::string, std::string> by_spelling;
  for (size_t k = 0; k < classes.size(); ++k) {
    if (counts[k] == 0) absent.push_back(classes[k]);
    const auto [other, is_new] = by_spelling.try_emplace(plain_spelling(classes[k]), classes[k]);
    if (!is_new && !parse_number<double>(classes[k]))
      warn("'{}' and '{}' are two classes; rename one if they are the same", other->second, classes[k]);
  }
  if (!absent.empty()) warn("no training sample has the class {}", list_some(absent, 8));
}

}  // namespace lockstep
