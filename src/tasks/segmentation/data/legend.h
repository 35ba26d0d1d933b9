// The options under `data` that say which class each value, colour or shape of a mask is, and how they are settled.
#pragma once

#include <set>

#include "formats/image/label_tiff.h"
#include "tasks/segmentation/data/legend_files.h"
#include "tasks/segmentation/data/mask.h"

namespace lockstep::segmentation {

/// A class of this name, if it is the first, is not outlined, counted or averaged into the foreground's scores.
inline constexpr const char* kBackground = "background";

/// What some masks have in them.
struct LabelSurvey {
  /// Adds the labels of one mask.
  void include(const std::vector<Label>& own);

  std::set<Label> labels;
  bool has_1_beside_255 = false;  ///< Whether some mask has both.
};

struct MasksConfig : masks::TilesConfig {
  explicit MasksConfig(const Scope& scope);

  /// With `binary`, leaves a mask only the values 0 and 1. Refuses one that has more labels than there can be classes.
  void simplify(Mask& mask) const;

  /// Settles `classes`, `values` and `ignore` from the training masks, and from the `files` of labelling tools.
  void settle_legend(const LabelSurvey& survey, const std::vector<NamedValues>& files);

  /// For other data than the model's own, whose values may mean something else.
  void require_known_classes(const NamedValues& file) const;

  /// The class of each of `labels`, counted from 1, or 0 if it is ignored. Refuses a label that is neither.
  [[nodiscard]] std::vector<int32_t> classes_of(const std::vector<Label>& labels) const;

  /// 1 if the first class is the background, and otherwise 0.
  [[nodiscard]] int64_t first_foreground() const;

  /// The classes from that one on.
  [[nodiscard]] std::vector<std::string> foreground_classes() const {
    return {classes->begin() + first_foreground(), classes->end()};
  }

  /// How predicted masks are written, so that they can be read like the training masks.
  struct Encoding {
    Tensor values;  ///< int32: the value of each class.
    LabelTiff::Format tiff;
  };

  [[nodiscard]] Encoding encoding() const;

  bool binary = option("binary", false, {}, "Take 0 for the background, and every other value for the foreground.");
  Auto<std::vector<std::string>> values =
      automatic<std::vector<std::string>>("values", {},
                                          "For each class, its number or '#rrggbb' in the masks, or several with "
                                          "spaces between; those that the masks have.");
  Auto<std::vector<std::string>> ignore = automatic<std::vector<std::string>>(
      "ignore", {},
      "Numbers, colours or classes of shapes whose pixels are not trained on or scored; 255, unless it is a class.");
  std::string undrawn = option<std::string>(
      "undrawn", "background", one_of({"background", "ignore"}),
      "What a pixel outside all polygons is: of the first class, or ignored, if only some areas have been outlined.");
  std::optional<fs::path> images =
      optional<fs::path>("images", {}, "Where else to look for the images that a COCO file names.", OnResume::kAllow);

 private:
  [[nodiscard]] bool is_ignored(const Label& label) const;
  [[nodiscard]] std::optional<size_t> class_of(const Label& label) const;
  void settle_ignored(const LabelSurvey& survey);
  void settle_values(const LabelSurvey& survey);
  void require_agreement_with(const NamedValues& file) const;
};

}  // namespace lockstep::segmentation
