#pragma once

#include <array>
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

  // These three come from its `Inspection`.
  std::optional<std::string> scaffold;
  uint64_t identity = 0, cut_from = 0;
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
  uint64_t cut_from = 0;  ///< If the parts of one input may lie in different splits: the identity of the whole.
  std::optional<std::string> scaffold;
  bool usable_in_part = false;  ///< The problem concerns one cell or one box, and the rest can be used without it.
};

/// The samples of one batch.
struct Pick {
  SampleIds ids;
  std::optional<int64_t> position;  ///< Of the first in the training stream; keys the augmentation. None to evaluate.
  int64_t variant = 0;              ///< In training: which of `Dataset::batch_variants`.
  bool largest = false;             ///< In training: pad it to the largest shapes that any batch can have.
};

/// The bytes that a rank may spend on keeping its data ready. On CPU the two are the same memory.
struct MemoryBudget {
  int64_t device, host;
};

/// A task's data. The engine calls `list` for each root, then `inspect`, `settle` and `place`, and then makes batches.
class Dataset {
 public:
  Dataset() = default;
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  virtual ~Dataset() = default;

  /// Adds the samples under `root`, numbered on from the earlier ones.
  virtual Listing list(const fs::path& root) = 0;

  /// Reads these samples in full.
  virtual std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) = 0;

  /// The share to cut for testing by default, when the data has no splits at all.
  [[nodiscard]] virtual double usual_test_fraction() const { return 0; }

  [[nodiscard]] virtual const char* usual_sampling() const { return "shuffle"; }

  /// How much of each class a sample has, once the set is settled. If empty, it has one of its stratum.
  [[nodiscard]] virtual std::map<int64_t, double> class_amounts(int64_t /*id*/) const { return {}; }

  /// The classes, labels or targets that have no score on these samples, once the set is settled.
  [[nodiscard]] virtual std::vector<std::string> unscorable(const SampleIds& /*ids*/) const { return {}; }

  /// Refuses a split on which `metric` would be undefined.
  virtual void check_scorable(const std::string& /*metric*/, Split /*split*/, const SampleIds& /*ids*/) const {}

  /// Settles the automatic options that depend on the data, and refuses what does not fit them. Statistics come from
  /// the training split. Classes come from `offered`: all that was there to train on, before any limit or cut.
  virtual void settle(const Splits& splits, const SampleIds& offered) = 0;

  /// For `check`: facts about the whole set, such as its classes; and the task's totals over some samples.
  [[nodiscard]] virtual Json describe() const = 0;
  [[nodiscard]] virtual Json totals(const SampleIds& ids) const = 0;

  /// A few words for the opening summary.
  [[nodiscard]] virtual std::string summary() const = 0;

  /// For training: keeps these samples ready if they fit in `budget`, or as the config says.
  virtual void place(const SampleIds& ids, MemoryBudget budget, int64_t threads) = 0;

  /// For training at several input sizes: how many samples a micro-batch of `samples` has at each. Steps take turns.
  [[nodiscard]] virtual std::vector<int64_t> batch_variants(int64_t samples) const { return {samples}; }

  /// For finding the batches that fit a GPU: a number that grows with the memory that this sample needs.
  [[nodiscard]] virtual int64_t size_of(int64_t /*id*/) const { return 0; }

  /// Whether training batches of one number of samples can differ in their shapes.
  [[nodiscard]] virtual bool shapes_vary() const { return false; }

  /// The host's part of a batch; runs on loader threads. Each distinct set of shapes is captured as its own graph, so
  /// pad what varies to a few sizes that depend only on the samples.
  [[nodiscard]] virtual TensorMap load(const Pick& pick) const = 0;

  /// The device's part: gathers, augments and builds targets. It is captured, so it may not read values back.
  [[nodiscard]] virtual TensorMap prepare(const TensorMap& loaded) const = 0;
};

}  // namespace lockstep
