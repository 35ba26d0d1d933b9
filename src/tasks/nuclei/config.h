// The options of the nuclei task.
#pragma once

#include "data/augment/steps.h"
#include "data/images/white_level.h"
#include "task/task_config.h"
#include "tasks/nuclei/hover_next.h"
#include "tasks/nuclei/pixel_loss.h"
#include "tasks/nuclei/scoring/postprocess.h"
#include "tasks/nuclei/scoring/tally.h"

namespace lockstep::nuclei {

struct TilesConfig : Section {
  explicit TilesConfig(const Scope& scope);

  /// Turns images with values in 0..1 into what the network takes.
  [[nodiscard]] Tensor normalise(const Tensor& images) const;

  Auto<std::vector<std::string>> classes = automatic<std::vector<std::string>>(
      "classes", {}, "The names of the classes 1, 2 and so on; PanNuke's own, or else their numbers.");
  Auto<int64_t> tile_size =
      automatic<int64_t>("tile_size", within(32, 2048),
                         "Side of the tiles that images are cut in, a multiple of 32; the median side, up to 256.");
  Auto<double> microns_per_pixel = automatic<double>("microns_per_pixel", within(0, 100),
                                                     "The resolution of the training images, which slides are "
                                                     "resampled to; what their tags say, or 0 if it is not known.",
                                                     OnResume::kAllow);
  bool trust_tags =
      option("trust_tags", true, {}, "Read the resolution of labelled TIFFs from their tags.", OnResume::kAllow);
  std::optional<std::string> instances =
      optional<std::string>("instances", one_of({"ids", "connected"}),
                            "What one nucleus is in a map of instances: all pixels with one value, or each connected "
                            "part, as in a binary mask.");
  std::optional<std::string> class_zero = optional<std::string>(
      "class_zero", one_of({"class", "background"}),
      "What the class 0 means within a nucleus: the first of the classes, or that the nucleus has none.");
  WhiteLevelConfig white_level{scope()};
  std::optional<int64_t> published_fold =
      optional<int64_t>("published_fold", at_least(0),
                        "Which of the published splits to take: PanNuke's 1 to 3, or Lizard-Mitosis's from 0.");
  Auto<std::vector<double>> mean = automatic<std::vector<double>>(
      "mean", {}, "Subtracted from R, G and B in 0..1; that of a pretrained encoder, or 0.");
  Auto<std::vector<double>> std =
      automatic<std::vector<double>>("std", above(0), "What they are then divided by; likewise, or 1.");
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

struct PredictConfig : Section {
  using Section::Section;

  std::optional<double> microns_per_pixel = optional<double>(
      "microns_per_pixel", within(0.01, 100),
      "The resolution of the inputs, in place of what a slide says. Other images are taken to be at the model's.",
      OnResume::kAllow);
  int64_t tile_size = option<int64_t>("tile_size", 256, within(64, 2048),
                                      "Side of what the network sees at once, a multiple of 32.", OnResume::kAllow);
  int64_t overlap = option<int64_t>(
      "overlap", 64, within(0, 1024),
      "Pixels that neighbouring tiles share, a multiple of 8. Less is faster, and changes some nuclei on the seams.",
      OnResume::kAllow);
  int64_t batch_size = option<int64_t>("batch_size", 8, at_least(1), "Tiles in one pass.", OnResume::kAllow);
  int64_t region_tiles =
      option<int64_t>("region_tiles", 8, within(2, 64),
                      "Tiles along the side of what is held in memory at once; an even number.", OnResume::kAllow);
  int64_t pictures =
      option<int64_t>("pictures", 4, at_least(0), "The most overlays that are drawn of one input.", OnResume::kAllow);
};

struct Config : TaskConfig {
  explicit Config(const Scope& root);

  [[nodiscard]] std::string default_weights() const override { return model.backbone->default_weights(); }
  void adopt(const Pretrained& weights) override;
  TaskData open_data(const DataRequest& request) override;
  [[nodiscard]] std::string backbone_prefix() const override { return "encoder.model."; }

  TilesConfig data{scope()["data"]};
  HoverNextConfig model{scope()["model"]};
  Augmentation augmentation{scope(), mask_steps(),
                            "Steps applied to training tiles; [] for none. By default all but random_crop."};
  PixelLossConfig loss{scope()["loss"]};
  PostprocessConfig postprocess{scope()["postprocess"]};
  MatchingConfig matching{scope()["eval"]};
  ViewsConfig views{scope()["eval"]};
  PredictConfig predict{scope()["predict"]};
};

}  // namespace lockstep::nuclei
