// The pictures and charts in which a task shows its data and results. A run keeps them in its folder figures/, for its
// report and its trackers.
#pragma once

#include "report/page.h"
#include "report/picture.h"

namespace lockstep {

class ReportFigures {
 public:
  /// Starts a row of pictures.
  void add_gallery(const std::string& title, bool large = false);

  /// The `facts` are stored beside the caption, for programs to read.
  void add_picture(const Picture& picture, const std::string& caption, const Json& facts = Json::object());

  void add(const Chart& chart) { figures_.push_back(chart.to_json()); }

  /// From class numbers [N]. Of very many classes, those that are most often confused.
  void add_confusion(const Tensor& truth, const Tensor& predicted, const std::vector<std::string>& classes);

  /// A curve for each column of [N, K]. `truth` is 1, 0, or NaN where it is not known.
  void add_roc(const Tensor& truth, const Tensor& scores, const std::vector<std::string>& names);

  /// A plot for each of the first columns of [N, K].
  void add_parity(const Tensor& truth, const Tensor& predicted, const std::vector<std::string>& names);

  /// Writes NAME.json, and the pictures as NAME-0.jpg and so on.
  void write(const fs::path& folder, const std::string& name) const;

  /// Those figures, as `Page` takes them. Each picture also has its "file".
  static Json read(const fs::path& folder, const std::string& name);

 private:
  Json figures_ = Json::array();
  std::vector<std::string> jpegs_;
};

}  // namespace lockstep
