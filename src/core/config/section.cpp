#include "core/config/section.h"

namespace lockstep {
namespace {

struct KindSelector : Section {
  using Section::option;
  using Section::required;
  using Section::Section;
};

}  // namespace

std::string read_kind_name(const Scope& scope, const char* selector, const std::vector<std::string>& names,
                           const std::string& default_name, const char* doc) {
  const size_t problems = scope.ledger().problems.size();
  const KindSelector section(scope);
  const std::string name = default_name.empty() ? section.required<std::string>(selector, one_of(names), doc)
                                                : section.option(selector, default_name, one_of(names), doc);
  if (scope.ledger().problems.size() == problems) return names_a_module(name) ? kModuleChoice : name;

  // Which other keys belong here cannot be told, so none of them is called unknown.
  for (const std::string& key : scope.given().keys) static_cast<void>(scope[key]);
  return {};
}

}  // namespace lockstep
