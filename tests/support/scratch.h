#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "core/config/value.h"
#include "core/files.h"
#include "distributed/group.h"

namespace lockstep {

/// A folder that is removed with this object.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] fs::path operator/(const std::string& name) const { return path_ / name; }

  /// Writes 40 random 12 x 12 images of 3 classes, and returns the overrides that train a tiny ResNet on them.
  [[nodiscard]] std::vector<std::string> tiny_classification(std::vector<std::string> more = {}) const;

  /// The same with a table of three labels, some of them unknown.
  [[nodiscard]] std::vector<std::string> tiny_multi_label(std::vector<std::string> more) const;

  /// Writes 48 molecules with targets of each type, and returns the overrides that train a tiny network on them.
  [[nodiscard]] std::vector<std::string> tiny_molecules(std::vector<std::string> more) const;

  /// Overrides for `tiny_molecules` that between them reach every model option, loss and kind of step.
  static std::vector<std::vector<std::string>> graph_variants();

  /// Writes 12 small images with boxes and a borehole log, and returns the overrides that train a tiny DETR on the
  /// images or, if `more` sets a key of `data.logs`, on the log.
  [[nodiscard]] std::vector<std::string> tiny_detection(std::vector<std::string> more) const;

  /// Likewise for `tiny_detection`.
  static std::vector<std::vector<std::string>> detection_variants();

  /// Writes 10 tiles of square nuclei, and returns the overrides that train a tiny HoVer-NeXt on them.
  [[nodiscard]] std::vector<std::string> tiny_nuclei(std::vector<std::string> more) const;

  /// Likewise for `tiny_nuclei`.
  static std::vector<std::vector<std::string>> nuclei_variants();

 private:
  fs::path path_;
};

Value config_from(const std::vector<std::string>& overrides);

/// Calls `body` once a rank, on threads that can form a Group over loopback.
void run_as_ranks(int64_t ranks, const std::function<void(const Placement&)>& body);

/// Runs each test on the CPU, and on a GPU if there is one.
class OnEachDevice : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  Scratch scratch;
};

#define INSTANTIATE_ON_EACH_DEVICE(suite) \
  INSTANTIATE_TEST_SUITE_P(On, suite, ::testing::Values("cpu", "cuda"), [](const auto& device) { return device.param; })

}  // namespace lockstep
