#pragma once

#include "formats/arrays.h"
#include "tasks/nuclei/predict/tiling.h"

namespace lockstep::nuclei {

/// What `predict` is given: images, slides and stacks of tiles. Each file is one sample, and none is made into batches.
class InputSet : public Dataset {
 public:
  explicit InputSet(const Config& config) : config_(config) {}

  std::vector<Sample> list(const fs::path& root) override;
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) override;
  void settle(const Splits& /*splits*/, const SampleIds& /*offered*/) override {}
  [[nodiscard]] Json describe() const override { return {{"classes", *config_.data.classes}}; }
  [[nodiscard]] Json totals(const SampleIds& /*ids*/) const override { return Json::object(); }
  [[nodiscard]] std::string summary() const override { return {}; }
  void place(const SampleIds& /*ids*/, int64_t /*budget*/, int64_t /*threads*/) override {}
  [[nodiscard]] TensorMap load(const Pick& /*pick*/) const override { throw std::logic_error("inputs are streamed"); }
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override { return loaded; }

  /// Writes one input's files. Returns the number of its nuclei, and then that of each class.
  [[nodiscard]] std::vector<int64_t> predict(int64_t id, const Network& network, const Recipe& recipe,
                                             const fs::path& folder) const;

 private:
  struct Input {
    File file;
    std::string name;  ///< Of its results; no two have the same.
  };

  /// The images in a file, each opened when it is asked for.
  struct Contents {
    int64_t count;
    bool is_stack;
    std::function<Canvas(int64_t)> open;
  };

  [[nodiscard]] Contents contents_of(const File& file) const;
  [[nodiscard]] double shrink_for(std::optional<double> stated, bool is_slide) const;

  const Config& config_;
  std::vector<Input> inputs_;
  std::set<std::string> names_;
};

}  // namespace lockstep::nuclei
