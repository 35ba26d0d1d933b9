// The registry of detectors.
#include "tasks/detection/detector.h"

#include "tasks/detection/detr/detector.h"

namespace lockstep::detection {

std::unique_ptr<DetectorConfig> read_detector(const Scope& root) {
  static const std::vector<Kind<DetectorConfig>> kDetectors{
      {"detr", read_detr},
  };

  const std::string name =
      read_kind_name(root["model"], "name", names_of(kDetectors), /*default_name=*/"", "The detector.");
  // After a wrong name some detector is still read, so that the keys under `loss` are not reported as unknown too.
  return read_as(root, root["model"]["name"], kDetectors, name.empty() ? kDetectors[0].name : name);
}

}  // namespace lockstep::detection
