// The options of the detection task, apart from those of the detector (detector.h).
#pragma once

#include "data/augment/augmentation.h"
#include "data/images/pixels.h"
#include "task/task_config.h"
#include "tasks/detection/detector.h"
#include "tasks/detection/object_set.h"

namespace lockstep::detection {

struct LogsConfig : Section {
  using Section::Section;

  Auto<double> depth_step =
      automatic<double>("depth_step", within(1e-5, 1),
                        "Metres in a row of the model's input; that of the median log. All are resampled to it.");
  Auto<int64_t> columns =
      automatic<int64_t>("columns", within(8, 4000), "Columns of the model's input; the first log's.");
  Auto<double> diameter =
      automatic<double>("diameter", within(0.01, 5),
                        "The model's dips are for a hole this many metres wide; the median one. Others are converted.");
  int64_t patch_rows = option<int64_t>("patch_rows", 685, within(8, 4000), "Rows of the model's input.");
  Auto<int64_t> patch_stride =
      automatic<int64_t>("patch_stride", at_least(1), "Rows from one patch to the next; half a patch.");
  Auto<int64_t> sections = automatic<int64_t>("sections", within(1, 1000),
                                              "Depth ranges that each log is split in, before patches are cut; 1, "
                                              "unless a split has to be cut from under 5 logs.");
  double max_dip = option("max_dip", 90.0, within(1, 90), "The steepest dip that the model can give, in degrees.");
  std::vector<std::string> without_planes = option<std::vector<std::string>>(
      "without_planes", {}, {}, "The wells that were picked and have no planes.", OnResume::kAllow);
  std::vector<double> gap_values =
      option("gap_values", std::vector{-9999.0, -999.25}, {}, "Values that mark a gap, beside NaN.");
};

struct ObjectsConfig : Section {
  using Section::Section;

  std::string format = option<std::string>("format", "auto", one_of({"auto", "coco", "voc", "yolo", "borehole"}),
                                           "The layout of the data, if it is not to be recognised.", OnResume::kAllow);
  Auto<std::string> objects =
      automatic<std::string>("objects", one_of({"boxes", "sinusoids"}), "What is detected; as the data has it.");
  Auto<std::vector<std::string>> classes =
      automatic<std::vector<std::string>>("classes", {}, "The class names, in the order of the model's outputs.");
  Auto<std::vector<int64_t>> category_ids =
      automatic<std::vector<int64_t>>("category_ids", {}, "Their numbers in COCO files; the data's own, or from 1.");
  std::optional<fs::path> images = optional<fs::path>(
      "images", {}, "A folder or archive with the images of a COCO file, if they are not beside it.", OnResume::kAllow);
  Auto<std::string> bbox = automatic<std::string>(
      "bbox", one_of({"size", "corners"}),
      "Whether a COCO box ends with its width and height, as it should, or with its right and bottom edges.");
  int64_t voc_origin = option<int64_t>("voc_origin", 0, within(0, 1),
                                       "What is subtracted from xmin and ymin: 1 for the original Pascal VOC sets.");
  Auto<int64_t> image_size =
      automatic<int64_t>("image_size", within(1, 2400),
                         "The short side that images are resized to; the median one in training, up to 800.");
  Auto<int64_t> max_size =
      automatic<int64_t>("max_size", within(1, 4000),
                         "Images are made smaller still if their long side would pass this; 5 / 3 of image_size.");
  bool allow_crowded =
      option("allow_crowded", false, {}, "Let predict answer for an image in which the model has used up its queries.",
             OnResume::kAllow);
  bool tiles = option("tiles", false, {},
                      "Score and predict each image in overlapping tiles, at the scale of training, and not resized as "
                      "a whole. Large fields get this anyway if all sizes of pixels are known.",
                      OnResume::kAllow);
  Auto<Pair> tile_size = automatic<Pair>(
      "tile_size", within(1, 1e6),
      "The height and width of such a tile, in pixels like the training images'; the median training image's.",
      OnResume::kAllow);
  std::optional<double> microns_per_pixel = optional<double>(
      "microns_per_pixel", above(0),
      "The size of a pixel, in place of what the files say. Other data does not inherit it.", OnResume::kAllow);
  Auto<double> trained_microns_per_pixel = automatic<double>(
      "trained_microns_per_pixel", at_least(0),
      "That of the median training image; 0 if it is not known. A record, not a choice.", OnResume::kAllow);
  LogsConfig logs{scope()["logs"]};
};

struct SinusoidLossConfig : Section {
  using Section::Section;

  double depth = option("depth", 1.0, at_least(0), "Weight in the distance of the depth, as a share of the patch.");
  double dip = option("dip", 1.0, at_least(0), "Weight of the dip, as a share of data.logs.max_dip.");
  double azimuth = option("azimuth", 1.0, at_least(0), "Weight of the azimuth, as a share of the circle.");
  bool periodic = option("periodic", true, {}, "Take the difference of azimuths the short way round.");
};

struct ResultsConfig : Section {
  using Section::Section;

  double min_score = option("min_score", 0.5, within(0, 1),
                            "The score from which a detection is drawn, kept, and counted for precision and recall.");
  int64_t pictures = option<int64_t>("pictures", 100, at_least(0),
                                     "The most pictures that predict and eval --out draw.", OnResume::kAllow);
};

struct Config : TaskConfig {
  explicit Config(const Scope& root);

  [[nodiscard]] std::string default_weights() const override { return detector->default_weights(); }
  void adopt(const Pretrained& weights) override;
  TaskData open_data(const DataRequest& request) override;
  [[nodiscard]] std::string backbone_prefix() const override { return detector->backbone_prefix(); }

  ObjectsConfig data{scope()["data"]};
  PixelsConfig pixels{scope()["data"]};
  std::unique_ptr<DetectorConfig> detector = read_detector(scope());
  Augmentation augmentation;
  SinusoidLossConfig sinusoid{scope()["loss"]["sinusoid"]};
  ResultsConfig results{scope()["eval"]};
};

}  // namespace lockstep::detection
