// report.html: one file that needs no network. C++ says what is shown, as JSON, and page/page.js draws it.
#pragma once

#include <list>

#include "core/files.h"
#include "core/json.h"

namespace lockstep {

struct Line {
  std::string name;
  std::vector<std::pair<Json, double>> points;  ///< An x that is text makes the axis one of categories.
};

struct Chart {
  std::string title, x, y;
  bool log_x = false, dots = false, diagonal = false, wide = false;
  std::vector<Line> lines;

  /// Long lines are thinned, to the means of stretches.
  [[nodiscard]] Json to_json() const;
};

class Page {
 public:
  /// A page that is `live` reloads itself.
  Page(const std::string& title, bool live) : contents_{{"title", title}, {"live", live}, {"facts", Json::array()}} {}

  /// For the top of the page.
  void fact(const std::string& name, const std::string& value) {
    contents_["facts"].push_back(Json::array({name, value}));
  }

  /// Adds a section, and returns its list of figures. Each is a chart, or has a "table" (rows under a header), a
  /// "text", a "matrix" with "labels", or "pictures" (each a "caption" and "jpeg" in base 64).
  Json& section(const std::string& title) { return sections_.emplace_back(title, Json::array()).second; }

  void write(const fs::path& path) const;

 private:
  Json contents_;
  std::list<std::pair<std::string, Json>> sections_;
};

std::string to_base64(std::string_view bytes);

}  // namespace lockstep
