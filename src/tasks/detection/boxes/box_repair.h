// What has to be done to boxes as files give them, once the sizes of their images are known.
#pragma once

#include "data/images/image_set.h"
#include "tasks/detection/boxes/annotations.h"

namespace lockstep::detection {

/// Why an image's boxes cannot be trusted; empty if they can.
std::string size_problem(const AnnotatedImage& image, const ImageFacts& facts);

/// Leaves one of each box that an image has several times.
void drop_repeated_boxes(AnnotatedImage& image);

struct Repairs {
  int64_t clipped = 0, dropped = 0;
};

/// Brings the boxes into pixels and inside the image, and drops those that then have no area.
Repairs fit_boxes(AnnotatedImage& image, const ImageFacts& facts);

/// Looks for signs that the boxes of one COCO file are not left, top, width and height in pixels.
class BoxFormatSurvey {
 public:
  void add(const AnnotatedImage& image, const ImageFacts& facts);

  /// All would fit their images as corners, and many do not as sizes, or have the area of corners.
  [[nodiscard]] bool suggests_corners() const {
    return boxes_ > 0 && fit_as_corners_ == boxes_ && 10 * wrong_as_sizes_ >= boxes_;
  }
  [[nodiscard]] bool suggests_shares() const { return boxes_ > 0 && within_a_pixel_ == boxes_; }

 private:
  int64_t boxes_ = 0, fit_as_corners_ = 0, wrong_as_sizes_ = 0, within_a_pixel_ = 0;
};

}  // namespace lockstep::detection
