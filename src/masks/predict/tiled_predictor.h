// `predict` for nuclei and segmentation. An input may be a whole slide, so each is read and written a region at a time.
#pragma once

#include "masks/ensemble.h"
#include "masks/predict/input_set.h"
#include "task/class_totals.h"

namespace lockstep::masks {

/// Its index has the counts and the areas of the classes in each input.
class TiledPredictor : public StreamingPredictor {
 public:
  [[nodiscard]] Destination destination(int64_t id) const override;
  [[nodiscard]] TensorMap predict(int64_t id, const std::vector<Member>& ensemble,
                                  const fs::path& folder) const override;
  void write_index(const fs::path& folder, const std::vector<std::string>& names,
                   const std::vector<std::string>& results, const TensorMap& rows) const override;

 protected:
  /// `ending` is that of each input's folder, and `objects` is the word for what is counted in `classes`.
  TiledPredictor(const InputSet& inputs, std::string ending, std::string objects, std::vector<std::string> classes)
      : inputs_(inputs), ending_(std::move(ending)), objects_(std::move(objects)), classes_(std::move(classes)) {}

  /// Writes one input's files into an empty folder, and returns what it has found.
  [[nodiscard]] virtual ClassTotals write_results(int64_t id, const Ensemble& ensemble,
                                                  const fs::path& folder) const = 0;

  [[nodiscard]] const InputSet& inputs() const { return inputs_; }

 private:
  const InputSet& inputs_;
  std::string ending_, objects_;
  std::vector<std::string> classes_;
};

}  // namespace lockstep::masks
