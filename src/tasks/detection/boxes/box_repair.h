// Checks and repairs the boxes of annotation files, once the sizes of their images are known.
#pragma once

#include "data/images/image_set.h"
#include "tasks/detection/boxes/annotations.h"

namespace lockstep::detection {

/// Returns a message if the image does not have the size that its annotation states, and otherwise an empty string.
std::string size_problem(const AnnotatedImage& image, const ImageFacts& facts);

/// Removes exact duplicates among an image's boxes.
void drop_repeated_boxes(AnnotatedImage& image);

/// How many boxes `fit_boxes` clipped, and how many it dropped.
struct Repairs {
  int64_t clipped = 0, dropped = 0;
};

/// Brings the boxes into pixels and inside the image, and drops those that then have no area.
Repairs fit_boxes(AnnotatedImage& image, const ImageFacts& facts);

/// Looks for signs that the boxes of one COCO file are not left, top, width and height in pixels.
class BoxFormatSurvey {
 public:
  void add(const AnnotatedImage& image, const ImageFacts& facts);

  /// Whether the boxes seem to be corners (x1, y1, x2, y2): all fit their images when read so, and at least a tenth
  /// make no sense as sizes.
  [[nodiscard]] bool suggests_corners() const {
    return boxes_ > 0 && fit_as_corners_ == boxes_ && 10 * wrong_as_sizes_ >= boxes_;
  }

  /// Whether the boxes seem to be fractions of the image's sides, because no number is above 1.
  [[nodiscard]] bool suggests_shares() const { return boxes_ > 0 && within_a_pixel_ == boxes_; }

 private:
  int64_t boxes_ = 0, fit_as_corners_ = 0, wrong_as_sizes_ = 0, within_a_pixel_ = 0;
};

}  // namespace lockstep::detection
