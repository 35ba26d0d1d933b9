#include "report/page.h"

#include <fmt/format.h>

#include <span>

#include "page_files.h"

namespace lockstep {

Json Chart::to_json() const {
  constexpr size_t kMostPoints = 1000;
  Json all = Json::array();
  for (const auto& [name, points] : lines) {
    const size_t stretch = dots ? 1 : (points.size() + kMostPoints - 1) / kMostPoints;
    Json kept = Json::array();
    for (size_t first = 0; first < points.size(); first += stretch) {
      const auto some = std::span(points).subspan(first, std::min(stretch, points.size() - first));
      double sum = 0;
      for (const auto& point : some) sum += point.second;
      kept.push_back(Json::array({some.back().first, sum / static_cast<double>(some.size())}));
    }
    all.push_back({{"name", name}, {"points", kept}});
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
  std::string data;
  for (const char letter : to_text(contents))
    data += letter == '<' ? "\\u003c" : std::string(1, letter);  // So no text ends the script.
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
    const std::string_view three = bytes.substr(first, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < three.size(); ++i) bits |= uint32_t{static_cast<uint8_t>(three[i])} << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= three.size() ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

}  // namespace lockstep
