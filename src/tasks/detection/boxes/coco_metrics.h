// Computes COCO's twelve metrics of average precision (AP) and average recall (AR), as pycocotools does; and the
// precision, recall and F1 of the detections that reach a score.
#pragma once

#include "task/scorer.h"
#include "tasks/detection/boxes/annotations.h"

namespace lockstep::detection {

struct ScoredBox {
  int64_t label;
  Rectangle box;
  double score;
};

struct ScoredImage {
  int64_t id;  ///< Orders detections of equal score.
  std::vector<LabelledBox> truth;
  std::vector<ScoredBox> detections;
  std::string id_as_text;  ///< For ids that are not numbers.
  bool is_tiled = false;   ///< All its detections count, and not only the best 100 of each class, as in COCO.
};

double intersection_over_union(const Rectangle& a, const Rectangle& b);

std::vector<Metric> coco_metrics();

/// Returns the metrics, and under "by_class" each class's AP, AP50, precision, recall and F1. The last three are of the
/// detections with at least `min_score`, at an IoU of 0.5. As in pycocotools, one of the twelve is -1 if no
/// ground-truth box counts towards it.
Json score_boxes(const std::vector<ScoredImage>& images, const std::map<int64_t, std::string>& classes,
                 double min_score);

/// The same for resamples of the images, with NaN in place of -1. The boxes are matched only once.
Rescorer rescore_boxes(const std::vector<ScoredImage>& images, const std::map<int64_t, std::string>& classes,
                       double min_score);

}  // namespace lockstep::detection
