// What the detection task needs of its data, whether the objects are boxes (boxes/box_set.h) or sinusoids
// (logs/log_set.h).
#pragma once

#include <array>

#include "core/config/section.h"
#include "data/data_request.h"
#include "data/dataset.h"
#include "kernels/crop_geometry.h"
#include "task/scorer.h"
#include "tasks/detection/geometry.h"

namespace lockstep::detection {

struct Config;

/// The numbers of `Geometry`; those past its size are unused.
using Place = std::array<double, 4>;

struct Object {
  int64_t label = 0;
  Place place{};
  double score = 1, spread = 0;  ///< Of a prediction. The spread is that of an ensemble's scores.
};

/// What a model found in each of some samples.
struct Findings {
  SampleIds ids;
  std::vector<std::vector<Object>> objects;
  bool from_ensemble = false;
};

/// Batches are "images" [N, 3, H, W]; "sizes" [N, 2] if any is padded; "id" [N] in evaluation; and with labels the
/// tensors of `Targets`.
class ObjectSet : public Dataset {
 public:
  ObjectSet(Config& config, const DataRequest& request, Geometry geometry)
      : config(config),
        request(request),
        device(request.device),
        seed(request.seed),
        labelled(request.labelled),
        geometry_(std::move(geometry)) {}

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }

  /// No batch is taller or wider.
  [[nodiscard]] virtual Canvas largest_canvas() const = 0;

  /// Whether each image is evaluated in tiles. The limit of the queries then holds for a tile, and not for the image.
  [[nodiscard]] virtual bool is_tiled() const { return false; }

  /// Whether two members of an ensemble mean the same object.
  [[nodiscard]] virtual bool coincide(const Place& a, const Place& b) const = 0;

  // What is done with detections: their metrics, their files with the main one first, and their pictures.
  [[nodiscard]] virtual Json score(const Findings& findings) const = 0;
  [[nodiscard]] virtual Rescorer rescorer(const Findings& findings) const = 0;
  virtual void write(const fs::path& folder, const Findings& findings) const = 0;
  [[nodiscard]] virtual std::vector<std::string> result_files() const = 0;
  virtual void draw(const fs::path& folder, const Findings& findings) const = 0;

  [[nodiscard]] std::map<int64_t, double> class_amounts(int64_t id) const override;
  [[nodiscard]] std::vector<std::string> unscorable(const SampleIds& ids) const override;

  /// Refuses predictions in which nearly every query found an object of its own, since there may be more.
  void refuse_crowded(const Findings& findings) const;

  void check_scorable(const std::string& metric, Split split, const SampleIds& ids) const override;

 protected:
  /// Refuses training samples with more objects than there are queries.
  void check_queries(const Splits& splits);

  /// The number of a class. `sample` is where it was found.
  [[nodiscard]] int64_t label_of(const std::string& name, const std::string& sample) const;

  /// Warns of classes that nothing is trained on, and refuses data in which that goes for all.
  void check_trained_classes(const std::vector<int64_t>& counts) const;

  /// Adds what is not pixels to a loaded batch.
  void add_targets(TensorMap& loaded, const Pick& pick, const std::vector<std::vector<Object>>& objects) const;

  Config& config;
  DataRequest request;
  at::Device device;
  int64_t seed;
  bool labelled;

 private:
  /// The most objects that the sample can show at once.
  [[nodiscard]] virtual int64_t most_objects(int64_t id) const = 0;
  [[nodiscard]] virtual std::string name(int64_t id) const = 0;
  [[nodiscard]] virtual std::vector<int64_t> class_counts(const SampleIds& ids) const = 0;

  Geometry geometry_;
  int64_t most_in_training_ = 1;
};

}  // namespace lockstep::detection
