// Labels of which an image may have several, or none. Tables with different labels are matched up by name.
#include <cmath>

#include "core/console.h"
#include "core/text.h"
#include "data/class_names.h"
#include "tasks/classification/labels.h"

namespace lockstep::classification {
namespace {

/// What two tables must share for their columns to be one label. The large chest X-ray sets differ in one name.
std::string label_key(const std::string& name) {
  const std::string plain = plain_spelling(name);
  return plain == "pleuraleffusion" ? "effusion" : plain;
}

class MultiLabels : public Labels {
 public:
  using Labels::Labels;

  void add(Entry& entry) override {
    if (sets_.empty() || sets_.back().names != entry.label_names)
      sets_.push_back({entry.label_names, entry.sample.name});
    samples_.push_back({sets_.size() - 1, std::move(entry.marks)});
  }

  [[nodiscard]] std::string text(int64_t id) const override {
    std::map<std::string, char> by_label;  // So that the order of the columns does not matter.
    const auto& [set, marks] = samples_[id];
    for (size_t i = 0; i < marks.size(); ++i)
      by_label[label_key(sets_[set].names->at(i))] = static_cast<char>(marks[i]);
    return fmt::format("{}", fmt::join(by_label | std::views::values, ""));
  }

  /// The labels that are present, and with a question mark those that are uncertain.
  [[nodiscard]] std::string in_words(int64_t id) const override {
    std::set<std::string> words;
    const auto& [set, marks] = samples_[id];
    for (size_t i = 0; i < marks.size(); ++i) {
      if (marks[i] == Mark::kYes) words.insert(sets_[set].names->at(i));
      if (marks[i] == Mark::kUncertain) words.insert(sets_[set].names->at(i) + "?");
    }
    return words.empty() ? "none" : fmt::format("{}", fmt::join(words, "|"));
  }

  [[nodiscard]] std::vector<std::string> find_classes(const SampleIds& offered) const override {
    const std::set<size_t> used = sets_among(offered);
    const std::vector<std::string>& first = *sets_[*used.begin()].names;
    if (!first.empty() && std::ranges::all_of(used, [&](size_t set) { return *sets_[set].names == first; }))
      return first;

    std::map<std::string, std::vector<std::string>> spellings;
    for (const size_t set : used) {
      for (const std::string& name : *sets_[set].names) spellings[label_key(name)].push_back(name);
    }

    std::vector<std::string> kept;
    std::vector<std::string> dropped;
    for (const auto& [key, names] : spellings) {
      const std::string shortest = std::ranges::min(names, {}, &std::string::size);
      const bool is_kept = config.merge == "all" || names.size() >= used.size();
      (is_kept ? kept : dropped).push_back(shortest);
    }

    if (kept.empty()) config.scope()["merge"].refuse("no label is in all of the tables; 'all' keeps each table's own");
    if (!dropped.empty())
      warn("leaving out {}, which not all tables have; data.merge=all keeps them", list_some(dropped, 8));
    return kept;
  }

  void index(const SampleIds& ids) override {
    const std::vector<std::string>& classes = *config.classes;
    for (const size_t used : sets_among(ids)) {
      LabelSet& set = sets_[used];
      std::vector<std::string> missing;
      for (const std::string& name : classes) {
        set.columns.push_back(std::ranges::find(*set.names, label_key(name), label_key) - set.names->begin());
        if (set.columns.back() == set.names->size()) missing.push_back(name);
      }

      if (missing.size() == classes.size()) {
        throw InputError("the table of {} has none of the labels {}; it has {}", set.first_sample,
                         list_some(classes, 8), list_some(*set.names, 8));
      }
      if (!missing.empty() && config.merge != "all")
        warn("the table of {} lacks {}, which is masked there", set.first_sample, list_some(missing, 8));
    }
  }

  [[nodiscard]] std::vector<int64_t> counts(const SampleIds& ids) const override { return count(ids, Mark::kYes); }

  [[nodiscard]] std::vector<double> balancing_weights(const SampleIds& train) const override {
    const Tensor targets = load({.ids = train, .position = 0});
    const Tensor weights = ((targets == 0).sum(0).clamp_min(1).to(at::kDouble) / (targets == 1).sum(0).clamp_min(1));
    return {weights.const_data_ptr<double>(), weights.const_data_ptr<double>() + weights.numel()};
  }

  [[nodiscard]] Json totals(const SampleIds& ids) const override {
    return {{"class_counts", counts(ids)},
            {"negative_counts", count(ids, Mark::kNo)},
            {"uncertain_counts", count(ids, Mark::kUncertain)}};
  }

  /// Images with no positive label are a class of their own.
  [[nodiscard]] std::map<int64_t, double> class_amounts(int64_t id) const override {
    std::map<int64_t, double> amounts;
    for (int64_t label = 0; label < std::ssize(*config.classes); ++label) {
      if (mark(id, label) == Mark::kYes) amounts[label] = 1;
    }
    if (amounts.empty()) amounts[-1] = 1;
    return amounts;
  }

  [[nodiscard]] std::vector<std::string> unscorable(const SampleIds& ids) const override {
    return config.classes->size() > 1 ? one_sided_labels(ids) : std::vector<std::string>{};
  }

  void check_scorable(const std::string& metric, Split split, const SampleIds& ids) const override {
    const std::vector<std::string> one_sided = one_sided_labels(ids);
    if (one_sided.size() == config.classes->size() && metric != "loss" && metric != "accuracy") {
      throw InputError("no label is both present and absent in the {} split, so {} is undefined; set eval.metric=loss",
                       name_of(split), metric);
    }
    if (!one_sided.empty())
      warn("{} is never present or never absent in the {} split, so has no ROC-AUC", list_some(one_sided, 8),
           name_of(split));
  }

  [[nodiscard]] Tensor load(const Pick& pick) const override {
    std::array<float, 4> values{0, 1, NAN, NAN};  // By mark.
    if (pick.is_training() && config.uncertain != "mask") values[2] = config.uncertain == "yes" ? 1 : 0;

    Tensor targets = at::empty({std::ssize(pick.ids), std::ssize(*config.classes)}, at::kFloat);
    auto cells = targets.accessor<float, 2>();
    for (int64_t row = 0; row < targets.size(0); ++row) {
      for (int64_t label = 0; label < targets.size(1); ++label)
        cells[row][label] = values.at(static_cast<size_t>(mark(pick.ids[row], label)));
    }
    return targets;
  }

 private:
  /// The labels of one table.
  struct LabelSet {
    std::shared_ptr<const std::vector<std::string>> names;
    std::string first_sample;
    std::vector<size_t> columns;  ///< By class; past the last name if it has none.
  };
  struct Marks {
    size_t set;
    std::vector<Mark> marks;
  };

  [[nodiscard]] Mark mark(int64_t id, size_t label) const {
    const auto& [set, marks] = samples_[id];
    const size_t column = sets_[set].columns[label];
    return column < marks.size() ? marks[column] : Mark::kUnknown;
  }

  [[nodiscard]] std::vector<int64_t> count(const SampleIds& ids, Mark wanted) const {
    std::vector<int64_t> result(config.classes->size());
    for (size_t label = 0; label < result.size(); ++label)
      result[label] = std::ranges::count(ids, wanted, [&](int64_t id) { return mark(id, label); });
    return result;
  }

  /// Those that are never present, or never absent.
  [[nodiscard]] std::vector<std::string> one_sided_labels(const SampleIds& ids) const {
    const std::vector<int64_t> yes = counts(ids);
    const std::vector<int64_t> no = count(ids, Mark::kNo);
    std::vector<std::string> names;
    for (size_t label = 0; label < yes.size(); ++label) {
      if (yes[label] == 0 || no[label] == 0) names.push_back(config.classes->at(label));
    }
    return names;
  }

  [[nodiscard]] std::set<size_t> sets_among(const SampleIds& ids) const {
    std::set<size_t> used;
    for (const int64_t id : ids) used.insert(samples_[id].set);
    return used;
  }

  std::vector<LabelSet> sets_;
  std::vector<Marks> samples_;
};

}  // namespace

std::unique_ptr<Labels> make_multi_labels(ImagesConfig& config) { return std::make_unique<MultiLabels>(config); }

}  // namespace lockstep::classification
