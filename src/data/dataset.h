// A task's data, as the engine sees it. A dataset lists and reads samples, and makes batches of them. It does not split
// them: `Catalog` (catalog.h) does that for all tasks.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/files.h"
#include "core/json.h"
#include "core/tensor_map.h"
#include "device/device.h"

namespace lockstep {

enum class Split : uint8_t { kTrain, kVal, kTest };

inline constexpr std::array kSplits{Split::kTrain, Split::kVal, Split::kTest};

const char* name_of(Split split);

/// Numbers of samples, in the order in which a dataset listed them.
using SampleIds = std::vector<int64_t>;

struct Splits {
  std::array<SampleIds, kSplits.size()> ids;
  std::vector<SampleIds> folds;  ///< Under cross-validation, all of them; one is the validation split.
  SampleIds set_aside;           ///< The test split that has made way for the fold, under `data.test_on_fold`.

  SampleIds& operator[](Split split) { return ids.at(static_cast<size_t>(split)); }
  const SampleIds& operator[](Split split) const { return ids.at(static_cast<size_t>(split)); }

  [[nodiscard]] SampleIds all() const;
};

/// What the engine knows of a sample.
struct Sample {
  std::string name;                  ///< Within its root: a path, or a file and a row.
  std::optional<Split> split;        ///< Where the data itself puts it, if it says.
  std::string stratum;               ///< Stratified splits keep the share of each.
  std::optional<std::string> group;  ///< Its cell in a table's column of groups, such as patients.
  std::string source;                ///< The image or stretch of a log that it shares with overlapping samples.
  bool split_by_scaffold = false;    ///< Whether the data says that its own `split` is.

  // These come from its `Inspection`.
  std::optional<std::string> scaffold;
  uint64_t identity = 0, cut_from = 0, former_identity = 0, patient = 0;
};

/// Something in the data that is meant for the model and cannot reach it, such as a label file with no image.
struct Unread {
  std::string name, problem;
};

/// What lies under one root.
struct Listing {
  std::vector<Sample> samples;
  std::vector<Unread> unread;
  std::string group_column;  ///< The name of the column that the samples' groups come from.
};

/// What reading a sample showed.
struct Inspection {
  uint64_t hash = 0;    ///< Of its inputs and targets, to tell when the data has changed.
  std::string problem;  ///< Why it cannot be used; empty if it can.
  /// A hash of its input alone, such as its pixels, and never of its name or its labels. Samples with the same identity
  /// are copies. The tiles of one image all have that image's.
  uint64_t identity = 0;
  uint64_t cut_from = 0;         ///< If the parts of one input may lie in different splits: the identity of the whole.
  uint64_t former_identity = 0;  ///< If it is not 0, a stored run may know the sample by this instead.
  uint64_t patient = 0;          ///< A hash of the patient that its file names, as DICOM does; 0 if it names none.
  std::optional<std::string> scaffold;
  bool usable_in_part = false;  ///< The problem concerns one cell or one box, and the rest can be used without it.
};

/// The samples of one batch.
struct Pick {
  SampleIds ids;
  std::optional<int64_t> position;  ///< Of the first in the training stream; keys the augmentation. None to evaluate.
  int64_t variant = 0;              ///< In training: which of `BatchShapes::variants`.
  bool largest = false;             ///< In training: pad it to the largest shapes that any batch can have.

  [[nodiscard]] bool is_training() const { return position.has_value(); }

  /// In training: the place of one of its samples in the stream.
  [[nodiscard]] int64_t position_of(int64_t row) const { return position.value_or(0) + row; }
};

/// What the options under `data` default to for this kind of data.
struct DataDefaults {
  double test_fraction = 0;  ///< The share to cut for testing, when the data has no splits at all.
  const char* sampling = "shuffle";
};

/// How training batches differ in their shapes. The defaults describe batches that all have the same.
struct BatchShapes {
  /// Whether two batches with the same number of samples can have other shapes.
  bool vary = false;

  /// A number that grows with the memory that a sample needs. The largest samples are tried on the GPU before step 1.
  std::function<int64_t(int64_t id)> size_of = [](int64_t) { return 0; };

  /// For training at several input sizes: how many samples a micro-batch has at each. The steps take turns at them.
  std::function<std::vector<int64_t>(int64_t samples)> variants = [](int64_t samples) { return std::vector{samples}; };
};

/// The engine calls the functions in the order in which they stand. Only the first three may settle options.
class Dataset {
 public:
  explicit Dataset(DataDefaults defaults = {}) : defaults(defaults) {}
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  virtual ~Dataset() = default;

  // Reading.

  /// Adds the samples under `root`, numbered on from the earlier ones. It is called once for each root.
  virtual Listing list(const fs::path& root) = 0;

  /// Reads these samples in full.
  virtual std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) = 0;

  /// Settles the automatic options that depend on the data, and refuses what does not fit them. Statistics come from
  /// the training split. Classes come from `offered`, which is all that was there to train on, before any limit or cut.
  virtual void settle(const Splits& splits, const SampleIds& offered) = 0;

  // Describing.

  /// For `check`: what is predicted, such as the classes. The models of an ensemble must agree in it.
  [[nodiscard]] virtual Json describe() const = 0;

  /// For `check`: totals over some samples, such as the count of each class.
  [[nodiscard]] virtual Json totals(const SampleIds& ids) const = 0;

  /// A few words for the opening summary.
  [[nodiscard]] virtual std::string summary() const = 0;

  /// For balanced sampling: how much of each class a sample has. If it is empty, the sample has one of its stratum.
  [[nodiscard]] virtual std::map<int64_t, double> class_amounts(int64_t /*id*/) const { return {}; }

  /// The classes, labels or targets that have no score on these samples.
  [[nodiscard]] virtual std::vector<std::string> unscorable(const SampleIds& /*ids*/) const { return {}; }

  /// Refuses a split on which `metric` would be undefined.
  virtual void check_scorable(const std::string& /*metric*/, Split /*split*/, const SampleIds& /*ids*/) const {}

  /// For `check`, which looks for near-duplicates: the whole image of a sample, [height, width, channels] of any type.
  /// Of the tiles of one image, only the first gives it. It is undefined for the others, and for what is not an image.
  /// Threads may call this at once, but not after `place`.
  [[nodiscard]] virtual Tensor whole_image(int64_t /*id*/) const { return {}; }

  /// A sample's label for people to read, such as its class. It is empty where the label is boxes or a mask.
  [[nodiscard]] virtual std::string label_in_words(int64_t /*id*/) const { return {}; }

  // Making batches.

  [[nodiscard]] virtual BatchShapes batch_shapes() const { return {}; }

  /// Before training: decodes these samples once and keeps them, if there is memory for that.
  virtual void place(const SampleIds& /*ids*/, int64_t /*threads*/) {}

  /// The host's part of a batch, which runs on loader threads. It draws the augmentation. Each distinct set of shapes
  /// is captured as its own graph, so pad what varies to a few sizes that depend only on the samples.
  [[nodiscard]] virtual TensorMap load(const Pick& pick) const = 0;

  /// The device's part: it gathers the samples, applies the augmentation and builds the targets. It is captured, so it
  /// may not read values back.
  [[nodiscard]] virtual TensorMap prepare(const TensorMap& loaded) const = 0;

  const DataDefaults defaults;
};

}  // namespace lockstep
