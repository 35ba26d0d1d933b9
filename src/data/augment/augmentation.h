// The key `augment`, for every task. A batch is augmented in two stages.
//
// First, on a loader thread, the dataset's `load` calls `Augmentation::draw` for each sample. Each step adds its random
// numbers to the sample's `View` (view.h).
//
// Then, on the device, the dataset's `prepare` applies the views to the whole batch. Cropping is the exception: images
// that are not kept on the device are cropped, resized and flipped as they are decoded, in `ImageSet::load`, and a
// tile's `random_crop` is cut in `load` too. So only what is needed travels to the device.
//
// These are the kinds of data, each with its list in steps.h and the file that has its `load` and `prepare`:
//
//   Whole images    image_steps    data/images/whole_images.cpp
//   Boxes           box_steps      tasks/detection/boxes/box_set.cpp
//   Masks           mask_steps     masks/data/tile_set.cpp
//   Borehole logs   log_steps      tasks/detection/logs/log_set.cpp
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "core/config/section.h"
#include "core/random.h"
#include "data/augment/view.h"

namespace lockstep {

/// Options of steps that are the same for every sample, and that the second stage needs.
struct WarpSettings {
  std::optional<int64_t> crop_size;

  struct Elastic {
    Pair alpha;
    double sigma;
    Scope sigma_option;
  };
  std::optional<Elastic> elastic;
};

struct AugmentStep : KindSection {
  /// Steps that zoom come before those that shift. Both, and the ordinary ones, come before those that change the
  /// pixels of a crop. Those that mix a batch come last.
  enum class Stage : uint8_t { kZoom, kShift, kOrdinary, kPixels, kBatch };

  explicit AugmentStep(const Scope& scope, Stage stage = Stage::kOrdinary) : KindSection(scope), stage(stage) {}

  /// Draws this step's numbers for one sample. If it adds operations to `view.program`, it adds the same number every
  /// time.
  virtual void draw(View& view, Random& random) const = 0;

  /// The operations that it may add to a program.
  [[nodiscard]] virtual std::set<Touch> touches() const { return {}; }

  virtual void add_settings(WarpSettings& /*settings*/) const {}

  Stage stage;
  bool may_repeat = true;  ///< Whether it may be listed twice.
};

using AugmentSteps = std::vector<Kind<AugmentStep>>;

class Augmentation {
 public:
  /// Reads the key `augment` under `root`, whose items may be any of `kinds`. `doc` describes the key.
  Augmentation(const Scope& root, AugmentSteps kinds, const char* doc);

  /// Takes these steps, written as in a config, unless the config has its own.
  void settle(const Json& default_steps);

  /// Refuses, with this `problem`, a step that is not among `kinds`.
  void require_only(const AugmentSteps& kinds, const std::string& problem) const;

  [[nodiscard]] bool empty() const { return steps_.empty(); }
  [[nodiscard]] bool has(const std::string& name) const;
  [[nodiscard]] bool has(AugmentStep::Stage stage) const;
  [[nodiscard]] WarpSettings warp_settings() const;
  [[nodiscard]] std::set<Touch> touches() const;

  /// `view` after all steps, for the sample at `position` of the training stream. Each step has random numbers of its
  /// own, which follow from the seed and that position alone. So they do not depend on the ranks, or on a resume.
  [[nodiscard]] View draw(View view, int64_t seed, int64_t position) const;

  /// Picks one of the steps that mix, by equal chance, for the micro-batch that starts at `position`.
  [[nodiscard]] Mix draw_mix(Canvas canvas, int64_t seed, int64_t position) const;

 private:
  struct Listed {
    std::string name;
    std::unique_ptr<const AugmentStep> step;
  };

  void read_steps();
  void check_place_of(const Listed& next, const Scope& item) const;

  Scope list_;
  AugmentSteps kinds_;
  std::vector<Listed> steps_;
};

}  // namespace lockstep
