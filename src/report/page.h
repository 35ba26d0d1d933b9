// Builds report.html, a single file that needs no network. The C++ here says what is shown, as JSON inside the page,
// and page/page.js draws it in the browser.
#pragma once

#include <list>

#include "core/files.h"
#include "core/json.h"

namespace lockstep {

struct Line {
  std::string name;
  std::vector<std::pair<Json, double>> points;  ///< Each is (x, y). An x that is text makes the axis categorical.
};

struct Chart {
  std::string title;
  std::string x;          ///< The label of the x axis.
  std::string y;          ///< The label of the y axis.
  bool log_x = false;     ///< Allows a logarithmic x axis, which is used if the values span a wide range.
  bool dots = false;      ///< Draws a scatter plot, with no lines between the points.
  bool diagonal = false;  ///< Gives both axes one range, and draws the line y = x.
  bool wide = false;      ///< Makes the chart twice as wide.
  std::vector<Line> lines;

  /// A line of over a thousand points is thinned by averaging neighbours. A scatter plot keeps all its points.
  [[nodiscard]] Json to_json() const;
};

class Page {
 public:
  /// A page that is `live` reloads itself.
  Page(const std::string& title, bool live) : contents_{{"title", title}, {"live", live}, {"facts", Json::array()}} {}

  /// Adds a headline figure to the top of the page.
  void fact(const std::string& name, const std::string& value) {
    contents_["facts"].push_back(Json::array({name, value}));
  }

  /// Adds a section, and returns its list of figures. Each is a chart, or has a "table" (rows under a header), a
  /// "text", a "matrix" with "labels", or "pictures" (each a "caption" and a "jpeg" in base64). An empty section is not
  /// shown.
  Json& section(const std::string& title) { return sections_.emplace_back(title, Json::array()).second; }

  void write(const fs::path& path) const;

 private:
  Json contents_;
  std::list<std::pair<std::string, Json>> sections_;  // A list keeps the references that `section` returns valid.
};

std::string to_base64(std::string_view bytes);

}  // namespace lockstep
