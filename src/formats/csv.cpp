#include "formats/csv.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "formats/table.h"

namespace lockstep {
namespace {

std::string csv_cell(std::string text) {
  const bool looks_like_formula = text.find_first_of("=+-@\t\r") == 0 && !NumberReader::looks_numeric(text);
  if (looks_like_formula) text.insert(0, "'");

  const bool needs_quotes = text.find_first_of(",;\"\t\r\n") != std::string::npos;
  if (!needs_quotes) return text;
  std::ostringstream quoted;
  quoted << std::quoted(text, /*delim=*/'"', /*escape=*/'"');
  return quoted.str();
}

}  // namespace

std::string csv_row(const std::vector<std::string>& cells) {
  std::vector<std::string> escaped(cells.size());
  std::ranges::transform(cells, escaped.begin(), csv_cell);
  return fmt::format("{}\n", fmt::join(escaped, ","));
}

}  // namespace lockstep
