#include "formats/csv.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "formats/table.h"

namespace lockstep {
namespace {

std::string csv_cell(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0 && !NumberReader::looks_numeric(text)) text.insert(0, "'");
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  std::ostringstream quoted;
  quoted << std::quoted(text, '"', '"');
  return quoted.str();
}

}  // namespace

std::string csv_row(const std::vector<std::string>& cells) {
  std::vector<std::string> escaped(cells.size());
  std::ranges::transform(cells, escaped.begin(), csv_cell);
  return fmt::format("{}\n", fmt::join(escaped, ","));
}

}  // namespace lockstep
