// The options of the nuclei task.
#pragma once

#include "data/augment/steps.h"
#include "masks/ensemble.h"
#include "task/task_config.h"
#include "tasks/nuclei/hover_next.h"
#include "tasks/nuclei/pixel_loss.h"
#include "tasks/nuclei/scoring/postprocess.h"
#include "tasks/nuclei/scoring/tally.h"

namespace lockstep::nuclei {

struct NucleiDataConfig : masks::TilesConfig {
  explicit NucleiDataConfig(const Scope& scope)
      : TilesConfig(
            scope,
            "The names of the classes 1, 2 and so on; those in GeoJSON files, PanNuke's own, or else their numbers.",
            /*fewest_classes=*/1) {}

  std::optional<std::string> instances =
      optional<std::string>("instances", one_of({"ids", "connected"}),
                            "What one nucleus is in a map of instances: all pixels with one value, or each connected "
                            "part, as in a binary mask.");
  std::optional<std::string> class_zero = optional<std::string>(
      "class_zero", one_of({"class", "background"}),
      "What the class 0 means within a nucleus: the first of the classes, or that the nucleus has none.");
  std::optional<int64_t> published_fold =
      optional<int64_t>("published_fold", at_least(0),
                        "Which of the published splits to take: PanNuke's 1 to 3, or Lizard-Mitosis's from 0.");
};

struct PostprocessConfig : Section {
  using Section::Section;

  /// Refuses a list that has neither one number nor one for each class.
  void check_lengths(size_t classes) const;

  /// These options, with the default for a threshold that is still open.
  [[nodiscard]] Recipe recipe() const;

  Auto<std::vector<double>> foreground = automatic<std::vector<double>>(
      "foreground", within(0, 1),
      "For each class, the probability from which a pixel is in a nucleus; 0.7, then searched.");
  Auto<std::vector<double>> marker = automatic<std::vector<double>>(
      "marker", within(0, 1),
      "For each class, the probability of interior from which a nucleus starts; 0.3, then searched.");
  std::optional<std::string> search = optional<std::string>(
      "search", one_of({"mpq_plus", "class_mpq", "f1", "pq", "binary_f1"}),
      "The metric that open thresholds are chosen by at the end, on validation data; by default mpq_plus.",
      OnResume::kAllow);
  std::vector<int64_t> min_area = option("min_area", std::vector<int64_t>{10}, at_least(0),
                                         "A nucleus has more pixels than this, for each class or for all.");
  std::vector<int64_t> max_area = option("max_area", std::vector<int64_t>{20000}, at_least(1), "And fewer than this.");
  int64_t max_hole = option<int64_t>("max_hole", 50, at_least(0), "Holes of fewer pixels are filled.");
  bool diagonal = option("diagonal", false, {}, "Let the watershed flood across corners.");
  std::string vote = option<std::string>("vote", "probability", one_of({"probability", "majority"}),
                                         "How its pixels choose a nucleus's class.");
};

struct ViewsConfig : Section {
  using Section::Section;

  int64_t views = option<int64_t>(
      "views", 0, within(0, 256),
      "Turned and restained views to average, in all but a run's periodic validation; 0 for one plain pass.",
      OnResume::kAllow);
};

struct Config : TaskConfig {
  using TaskConfig::TaskConfig;

  [[nodiscard]] std::string default_weights() const override { return model.backbone->default_weights(); }
  void adopt(const Pretrained& weights) override;
  TaskData open_data(const DataRequest& request) override;
  [[nodiscard]] std::string backbone_prefix() const override { return std::string(masks::kEncoderPrefix); }

  /// The post-processing of an ensemble, with the means of its members' thresholds.
  [[nodiscard]] Recipe recipe_of(const masks::Ensemble& ensemble) const;

  NucleiDataConfig data{scope()["data"]};
  HoverNextConfig model{scope()["model"]};
  Augmentation augmentation{
      scope(), mask_steps(),
      "Steps applied to training tiles; [] for none. By default all but random_crop, and hed only for 8-bit RGB."};
  PixelLossConfig loss{scope()["loss"]};
  PostprocessConfig postprocess{scope()["postprocess"]};
  MatchingConfig matching{scope()["eval"]};
  ViewsConfig views{scope()["eval"]};
  masks::PredictConfig predict{scope()["predict"], {.tile_size = 256, .batch_size = 8, .region_tiles = 8}};
};

}  // namespace lockstep::nuclei
