#include "report/page.h"

#include <fmt/format.h>

#include <span>

#include "page_files.h"

namespace lockstep {
namespace {

/// Replaces each `group_size` points in a row by one, which has their last x and their mean y.
Json averaged_points(std::span<const std::pair<Json, double>> points, size_t group_size) {
  Json averaged = Json::array();
  for (size_t first = 0; first < points.size(); first += group_size) {
    const auto group = points.subspan(first, std::min(group_size, points.size() - first));
    double sum = 0;
    for (const auto& [x, y] : group) sum += y;
    averaged.push_back(Json::array({group.back().first, sum / static_cast<double>(group.size())}));
  }
  return averaged;
}

/// Escapes each '<' in JSON text, so that no string in it can close the <script> element that holds it.
std::string escaped_for_script(const std::string& json) {
  std::string escaped;
  for (const char letter : json) {
    if (letter == '<') {
      escaped += "\\u003c";
    } else {
      escaped += letter;
    }
  }
  return escaped;
}

}  // namespace

Json Chart::to_json() const {
  constexpr size_t kMostPoints = 1000;
  Json all = Json::array();
  for (const auto& [name, points] : lines) {
    const size_t group_size = dots ? 1 : (points.size() + kMostPoints - 1) / kMostPoints;
    all.push_back({{"name", name}, {"points", averaged_points(points, group_size)}});
  }

  return {{"title", title},       {"x", x},       {"y", y},      {"logX", log_x}, {"dots", dots},
          {"diagonal", diagonal}, {"wide", wide}, {"lines", all}};
}

void Page::write(const fs::path& path) const {
  Json contents = contents_;
  contents["sections"] = Json::array();
  for (const auto& [title, figures] : sections_) {
    if (!figures.empty()) contents["sections"].push_back({{"title", title}, {"figures", figures}});
  }

  const std::string data = escaped_for_script(to_text(contents));
  publish_file(path, fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>lockstep</title><link rel="icon" href="data:,"><style>
{}</style></head><body><script id="contents" type="application/json">{}</script><script>
{}{}</script></body></html>
)",
                                 kPageCss, data, kChartsJs, kPageJs));
}

std::string to_base64(std::string_view bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t first = 0; first < bytes.size(); first += 3) {
    // Three bytes make four digits of six bits each. A shorter group at the end is padded with '='.
    const std::string_view group = bytes.substr(first, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < group.size(); ++i) bits |= uint32_t{static_cast<uint8_t>(group[i])} << (16 - 8 * i);

    for (size_t i = 0; i < 4; ++i) {
      const uint32_t digit = (bits >> (18 - 6 * i)) & 63;
      text += i <= group.size() ? kDigits[digit] : '=';
    }
  }
  return text;
}

}  // namespace lockstep
