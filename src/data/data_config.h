// The keys under `data` that every task has: where the data is, and how it is split and sampled.
#pragma once

#include "core/config/section.h"

namespace lockstep {

struct DataConfig : Section {
  using Section::Section;

  // The data may move between launches: a run knows it by its contents.
  std::vector<fs::path> path = required<std::vector<fs::path>>(
      "path", {}, "A folder, a file or an archive of the data; several are joined.", OnResume::kAllow);
  std::optional<fs::path> val =
      optional<fs::path>("val", {}, "Validation data, in place of any under data.path.", OnResume::kAllow);
  std::optional<fs::path> test =
      optional<fs::path>("test", {}, "Test data, in place of any under data.path.", OnResume::kAllow);
  Auto<std::string> split = automatic<std::string>(
      "split", one_of({"given", "random", "stratified", "scaffold", "none"}),
      "Keep the data's own validation split, cut a new one, or train on both; scaffold for molecules that have none.");
  double val_fraction =
      option("val_fraction", 0.1, share(), "Share of the samples in a validation split that lockstep cuts.");
  Auto<double> test_fraction = automatic<double>(
      "test_fraction", share(),
      "Share of the samples to cut for testing, if the data has no test split; 0.1 for graphs with no splits, else 0.");
  int64_t split_seed =
      option<int64_t>("split_seed", 0, {}, "Seed of the cut; apart from `seed`, so that repeats share a split.");
  std::optional<int64_t> folds = optional<int64_t>("folds", within(2, 1000), "Number of folds for cross-validation.");
  int64_t fold = option<int64_t>("fold", 0, at_least(0), "The fold to validate on, counted from 0.");
  bool test_on_fold = option("test_on_fold", false, {},
                             "Test on the fold, and cut a validation split from the other folds, as lockstep crossval "
                             "does. Any other test split is set aside.");
  std::optional<std::string> split_column = optional<std::string>(
      "split_column", {}, "A table's column that says train, val or test, if it is not to be recognised; or none.",
      OnResume::kAllow);
  std::optional<std::string> group = optional<std::string>(
      "group", {},
      "What is never cut in two: a table's column, a regular expression for a sample's path, or none. By default a "
      "column or a part of the paths that names patients, subjects or slides.");
  std::string shared_groups =
      option<std::string>("shared_groups", "refuse", one_of({"refuse", "drop"}),
                          "If the data's own splits share a group: stop, or drop its samples from all but the split "
                          "that is scored last.");
  bool allow_leaks = option("allow_leaks", false, {},
                            "Score samples even if they, their copies or their groups were trained on. Such a score "
                            "says little about new data.");
  Auto<std::vector<std::string>> unscored = automatic<std::vector<std::string>>(
      "unscored", {},
      "Classes, labels or targets that are left out of the mean scores; those that some fold cannot score.");
  Auto<std::string> sampling = automatic<std::string>(
      "sampling", one_of({"shuffle", "balanced"}),
      "Take each sample once an epoch, or draw them so that all classes weigh the same; balanced for nuclei.");
  std::string mix = option<std::string>(
      "mix", "join", one_of({"join", "alternate"}),
      "With several paths: treat them as one set, or draw each batch from one of them, by equal chance.");
  std::optional<int64_t> limit =
      optional<int64_t>("limit", at_least(1), "Use only the first samples of each split, for a trial run.");
  bool skip_unreadable =
      option("skip_unreadable", false, {},
             "Leave out, with a warning, the samples, boxes and cells that cannot be read.", OnResume::kAllow);
  std::optional<int64_t> workers =
      optional<int64_t>("workers", within(1, 1024),
                        "Loader threads per rank; by default its share of the cores, up to "
                        "16. At most 16, or two for each core, are started.",
                        OnResume::kAllow);

  /// The names in `unscored`. There are none for data that was not split.
  [[nodiscard]] std::vector<std::string> unscored_names() const {
    return unscored ? *unscored : std::vector<std::string>{};
  }

  /// Whether this class, label or target counts towards the mean scores.
  [[nodiscard]] bool is_scored(const std::string& name) const {
    return !unscored || std::ranges::count(*unscored, name) == 0;
  }
};

}  // namespace lockstep
