// Computes COCO's twelve metrics of average precision (AP) and average recall (AR), as pycocotools does.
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
};

double intersection_over_union(const Rectangle& a, const Rectangle& b);

std::vector<Metric> coco_metrics();

/// Returns the twelve metrics, and under "by_class" each class's AP and AP50. As in pycocotools, a metric is -1 if no
/// ground-truth box counts towards it.
Json score_boxes(std::vector<ScoredImage> images, const std::map<int64_t, std::string>& classes);

}  // namespace lockstep::detection
