// What `predict` is given: images, slides and stacks of tiles. Each file is one sample, and none is made into batches.
#pragma once

#include "formats/arrays.h"
#include "tasks/nuclei/predict/tiling.h"

namespace lockstep::nuclei {

class InputSet : public Dataset {
 public:
  InputSet(Config& config, const DataRequest& request) : config_(config), workers_(request.workers) {}

  Listing list(const fs::path& root) override;
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) override;
  void settle(const Splits& /*splits*/, const SampleIds& /*offered*/) override {}
  [[nodiscard]] Json describe() const override { return {{"classes", *config_.data.classes}}; }
  [[nodiscard]] Json totals(const SampleIds& /*ids*/) const override { return Json::object(); }
  [[nodiscard]] std::string summary() const override { return {}; }
  [[nodiscard]] TensorMap load(const Pick& /*pick*/) const override { throw std::logic_error("inputs are streamed"); }
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override { return loaded; }

  [[nodiscard]] StreamingPredictor::Destination destination(int64_t id) const;

  /// The microns per pixel that an input is taken to have, or 0 if nothing says; and what says so.
  struct Resolution {
    double microns = 0;
    std::string source;
  };

  [[nodiscard]] const Resolution& resolution(int64_t id) const { return inputs_[id].resolution; }

  /// Makes `folder` with one input's files. Returns the number of its nuclei, and then that of each class.
  [[nodiscard]] std::vector<int64_t> predict(int64_t id, const Network& network, const Recipe& recipe,
                                             const fs::path& folder) const;

 private:
  struct Input {
    File file;
    std::string name;  ///< Of its results.
    std::string path;  ///< In full.
    Resolution resolution;
  };

  /// The images in a file, each opened when it is asked for.
  struct Contents {
    int64_t count;
    bool is_stack;
    std::function<Canvas(int64_t, Depth*)> open;
    std::optional<double> stated_microns;
  };

  [[nodiscard]] Contents contents_of(const File& file) const;
  [[nodiscard]] double shrink_for(std::optional<double> stated, bool is_slide) const;

  Config& config_;
  int64_t workers_;
  std::vector<Input> inputs_;
};

}  // namespace lockstep::nuclei
