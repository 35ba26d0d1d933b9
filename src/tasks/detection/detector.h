// What the detection task needs of a family of detectors. The task itself reads the data, scores the detections and
// writes them. A detector is a folder beside this file, like detr/, and a row in detector.cpp.
#pragma once

#include "kernels/crop_geometry.h"
#include "task/task.h"
#include "tasks/detection/geometry.h"

namespace lockstep::detection {

/// What the data asks of a detector.
struct DetectorPlan {
  std::vector<std::string> classes;
  Geometry geometry;
  Canvas largest_canvas;  ///< No batch is taller or wider.
  int64_t channels = 3;   ///< Of the images.
};

/// The batches are those of `ObjectSet`.
struct Detector {
  Model model;
  std::shared_ptr<const Objective> objective;

  /// It is given batches whose images have no padding. Each of its rows is about one image, and among them are the
  /// "label", "score" and "place" of `findings_of`. Its metrics are the "loss", and any others that only this detector
  /// has.
  std::shared_ptr<const Scorer> scorer;
};

/// A detector's options. It is read at the root of the config, since it has keys under `loss` as well as under `model`.
struct DetectorConfig : KindSection {
  using KindSection::KindSection;

  // These three are as in `TaskConfig`.
  [[nodiscard]] virtual std::string default_weights() const = 0;
  [[nodiscard]] virtual std::string backbone_prefix() const = 0;
  virtual void adopt(const Pretrained& weights) = 0;

  /// The most objects that it can find in one image, and the option that sets that number.
  struct Capacity {
    int64_t objects;
    Scope option;
  };
  [[nodiscard]] virtual Capacity capacity() const = 0;

  /// Settles what is still open, and draws the weights from the CPU generator.
  virtual Detector build(const DetectorPlan& plan) = 0;
};

/// Reads the detector that `model.name` chooses.
std::unique_ptr<DetectorConfig> read_detector(const Scope& root);

}  // namespace lockstep::detection
