#include "report/figures.h"

#include <fmt/ranges.h>

#include <vector>

namespace lockstep {

std::string format_figures(const Json& figures) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : figures.items()) {
    if (value.is_number()) parts.push_back(fmt::format("{} {:#.4g}", name, value.get<double>()));
  }
  return fmt::format("{}", fmt::join(parts, "  "));
}

std::vector<std::string> format_targets(const Json& figures) {
  std::vector<std::string> lines;
  if (!figures.contains("by_target")) return lines;
  for (const auto& [name, own] : figures["by_target"].items()) lines.push_back(name + ": " + format_figures(own));
  return lines;
}

}  // namespace lockstep
