// The dataset of borehole logs, which it cuts into overlapping patches.
#pragma once

#include <set>

#include "task/writer.h"
#include "tasks/detection/config.h"
#include "tasks/detection/logs/wells.h"

namespace lockstep::detection {

/// A sinusoid's place is its depth in the patch, its dip and its azimuth.
/// log_results.cpp has what is done with predictions.
class LogSet : public ObjectSet {
 public:
  LogSet(Config& config, const DataRequest& request);

  Listing list(const fs::path& root) override;
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) override;
  void settle(const Splits& splits, const SampleIds& offered) override;
  [[nodiscard]] Json describe() const override;
  [[nodiscard]] Json totals(const SampleIds& ids) const override;
  [[nodiscard]] std::string summary() const override;
  [[nodiscard]] TensorMap load(const Pick& pick) const override;
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override;

  [[nodiscard]] Canvas largest_canvas() const override { return {options_.patch_rows, *options_.columns}; }
  [[nodiscard]] bool coincide(const Place& a, const Place& b) const override;
  [[nodiscard]] Json score(const Findings& findings) const override;
  [[nodiscard]] Rescorer rescorer(const Findings& findings) const override;
  void write(const fs::path& folder, const Findings& findings) const override;
  [[nodiscard]] std::vector<std::string> result_files() const override {
    std::vector<std::string> names{kPredictionsTable};
    if (labelled) names.emplace_back("truth.csv");
    return names;
  }
  void draw(const fs::path& folder, const Findings& findings) const override;

 private:
  /// A well whose `step` is that of its resampled `pixels`.
  struct Log : Well {
    Tensor pixels;
    uint64_t identity = 0;         ///< The hash of its values as they are stored.
    uint64_t former_identity = 0;  ///< The same with the bits that its gaps happen to have.

    [[nodiscard]] double depth_at(double row) const { return top + row * step; }
    [[nodiscard]] std::span<const PlanePick> between(double first_row, double end_row) const;
  };

  struct Patch {
    size_t log;
    int64_t first, rows;
    int64_t highest, lowest;     ///< The first rows that it may shift to, within its section.
    double own_from, own_until;  ///< The rows to which no other patch's centre is nearer.
    int64_t section = -1;        ///< Its section's number, if its log is cut into several.
  };

  [[nodiscard]] int64_t most_objects(int64_t id) const override;
  [[nodiscard]] std::string name(int64_t id) const override;

  void settle_grid(const DataConfig& data);

  /// Into how many sections each log is cut by default. That is 1 unless there are too few logs to split by well.
  static int64_t default_sections(const DataConfig& data, const std::vector<Well>& wells);

  void require_picks(const Well& well) const;

  /// Reads a well's log onto the grid. Picks that lie outside it are added to `unread`.
  const Log& add_log(const Well& well, std::vector<Unread>& unread);

  /// Adds overlapping patches that cover the rows from `begin` to `end` of the log that was added last.
  void cut_section(int64_t begin, int64_t end);

  /// The targets of a patch that starts at the row `first`, is mirrored or not, and is then rolled by `roll` columns.
  [[nodiscard]] std::vector<Object> targets_of(const Patch& patch, int64_t first, bool mirrored, int64_t roll) const;

  /// Applies the "moves" and "tones" that `load` drew to images [N, rows, columns].
  [[nodiscard]] Tensor augment(Tensor images, const Tensor& moves, const Tensor& tones) const;

  [[nodiscard]] std::vector<PlanePick> own_picks(const SampleIds& ids) const;
  [[nodiscard]] std::vector<PlanePick> kept_picks(const Findings& findings) const;
  [[nodiscard]] std::vector<int64_t> class_counts(const SampleIds& ids) const override;

  /// The dip that gives the same trace in a hole of another width.
  static double convert_dip(double dip, double from_diameter, double to_diameter);

  LogsConfig& options_;

  struct Found {
    std::vector<Well> wells;
    std::vector<Unread> unlisted;
  };
  std::map<fs::path, Found> found_early_;
  std::set<std::string> names_;
  std::vector<Log> logs_;
  std::vector<Patch> patches_;
  Tensor noise_;
};

}  // namespace lockstep::detection
