// The fourth part of a task: the files that `eval` and `predict` write.
#pragma once

#include <string>
#include <vector>

#include "core/files.h"
#include "task/model.h"

namespace lockstep {

/// The table with a row per sample, which most tasks write.
inline constexpr const char* kPredictionsTable = "predictions.csv";

class Writer {
 public:
  Writer() = default;
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  virtual ~Writer() = default;

  /// The names of the files and folders that it writes. The first is the main one.
  [[nodiscard]] virtual std::vector<std::string> files() const { return {kPredictionsTable}; }

  /// `rows` are the scorer's, with predictions, for the samples called `names`.
  virtual void write(const fs::path& folder, const std::vector<std::string>& names, const TensorMap& rows) const = 0;
};

/// For inputs to `predict` that may not fit in memory, such as whole slides. They are not made into batches. This part
/// reads each input itself, and writes its results into a folder of their own.
class StreamingPredictor {
 public:
  struct Destination {
    std::string stem, ending;  ///< The two parts of the name of the folder for its results.
    std::string input;         ///< The whole path of the sample.
  };

  /// One of the models that predict together.
  struct Member {
    const Model& model;
    const Json& config;  ///< Resolved.
  };

  StreamingPredictor() = default;
  StreamingPredictor(const StreamingPredictor&) = delete;
  StreamingPredictor& operator=(const StreamingPredictor&) = delete;
  virtual ~StreamingPredictor() = default;

  [[nodiscard]] virtual Destination destination(int64_t id) const = 0;

  /// Makes `folder`, with the results of one sample. Returns rows for `write_index`.
  [[nodiscard]] virtual TensorMap predict(int64_t id, const std::vector<Member>& ensemble,
                                          const fs::path& folder) const = 0;

  /// Writes predictions.csv, with a row for each sample and the name of its results. If `folder` has that file already,
  /// its rows about other results are kept.
  virtual void write_index(const fs::path& folder, const std::vector<std::string>& names,
                           const std::vector<std::string>& results, const TensorMap& rows) const = 0;
};

}  // namespace lockstep
