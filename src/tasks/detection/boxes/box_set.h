// The dataset of images with boxes. The images may have any sizes, and each keeps its shape when it is resized.
#pragma once

#include "tasks/detection/boxes/coco_metrics.h"
#include "tasks/detection/boxes/field_tiles.h"
#include "tasks/detection/config.h"

namespace lockstep::detection {

/// One image, cut into tiles at the scale of training.
struct TiledField {
  TileGrid grid;

  /// So many tiles from the `first`, as the "images" of a prepared batch.
  std::function<Tensor(int64_t first, int64_t count)> tiles;
};

/// box_results.cpp has what is done with predictions, and box_fields.cpp what concerns large fields.
class BoxSet : public ObjectSet {
 public:
  BoxSet(Config& config, const DataRequest& request) : ObjectSet(config, request, Geometry()) {}

  Listing list(const fs::path& root) override;
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) override;
  void settle(const Splits& splits, const SampleIds& offered) override;
  [[nodiscard]] Json describe() const override { return {{"classes", *config.data.classes}}; }
  [[nodiscard]] Json totals(const SampleIds& ids) const override;
  [[nodiscard]] std::string summary() const override;
  [[nodiscard]] Tensor whole_image(int64_t id) const override { return pixels_.whole(id); }
  void place(const SampleIds& ids, int64_t threads) override { config.pixels.place(pixels_, ids, device, threads); }
  [[nodiscard]] BatchShapes batch_shapes() const override {
    return {.vary = canvases_vary_, .size_of = [this](int64_t id) { return pixels_of(id); }};
  }
  [[nodiscard]] TensorMap load(const Pick& pick) const override;
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override;

  [[nodiscard]] Canvas largest_canvas() const override { return largest_; }
  [[nodiscard]] bool coincide(const Place& a, const Place& b) const override;
  [[nodiscard]] Json score(const Findings& findings) const override;
  [[nodiscard]] Rescorer rescorer(const Findings& findings) const override;
  void write(const fs::path& folder, const Findings& findings) const override;
  [[nodiscard]] std::vector<std::string> result_files() const override {
    std::vector<std::string> names{"detections.json", "predictions.json", "counts.csv"};
    if (labelled) names.emplace_back("truth.json");
    return names;
  }
  void draw(const fs::path& folder, const Findings& findings) const override;

  [[nodiscard]] bool is_tiled() const override { return tiled_; }
  [[nodiscard]] TiledField open_field(int64_t id) const;

 private:
  [[nodiscard]] int64_t most_objects(int64_t id) const override;
  [[nodiscard]] std::string name(int64_t id) const override { return images_[id].file.name; }

  void settle_box_format(const SampleIds& ids);
  void settle_classes(const SampleIds& offered);
  void settle_sizes(const Splits& splits);
  [[nodiscard]] std::vector<int64_t> class_counts(const SampleIds& ids) const override;
  [[nodiscard]] View whole_view(int64_t id) const;

  /// The size of the model's input for an image of this size.
  [[nodiscard]] Canvas resized(Canvas image) const;

  void record_field_size(const SampleIds& train);
  void decide_on_tiles(const SampleIds& ids);
  [[nodiscard]] double microns_per_pixel(int64_t id) const;

  /// How many pixels of a training image one of this image's spans, if that is known.
  [[nodiscard]] std::optional<double> relative_pixel_size(int64_t id) const;
  [[nodiscard]] Pair trained_field() const;
  [[nodiscard]] bool is_large_field(int64_t id) const;
  [[nodiscard]] std::string counts_table(const Findings& findings, const std::vector<ScoredImage>& scored) const;
  [[nodiscard]] int64_t pixels_of(int64_t id) const;
  [[nodiscard]] std::vector<ScoredImage> in_pixels(const Findings& findings) const;

  /// The id of each image in COCO files: its own, unless those are missing or clash.
  [[nodiscard]] std::vector<Json> image_ids(const Findings& findings) const;

  std::vector<AnnotatedImage> images_;
  std::vector<std::pair<int64_t, std::string>> categories_;  // Of all roots, in order.
  ImageSet pixels_{config.pixels.intensity, request};
  Normaliser normalise_;
  Canvas largest_{}, largest_in_training_{};
  bool canvases_vary_ = false;
  bool tiled_ = false;
};

}  // namespace lockstep::detection
