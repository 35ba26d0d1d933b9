// Labels that give each image one class.
#include "core/text.h"
#include "formats/table.h"
#include "tasks/classification/labels.h"

namespace lockstep::classification {
namespace {

/// Refuses labels that look like measurements or identifiers.
void refuse_amounts(const std::vector<std::string>& classes, int64_t samples) {
  constexpr int64_t kFewClasses = 10;
  const auto is_fraction = [](const std::string& name) { return !parse_number<int64_t>(name); };
  const bool are_numbers = std::ranges::all_of(classes, NumberReader::looks_numeric);
  const bool are_fractions = are_numbers && std::ranges::any_of(classes, is_fraction);
  const bool mostly_alone = 2 * std::ssize(classes) > samples;
  const bool many = std::ssize(classes) > kFewClasses;
  const bool is_suspect = are_fractions ? mostly_alone || many : mostly_alone && many;
  if (!is_suspect) return;

  throw InputError(
      "the labels have {} values for {} ({}), so they look like {} and not classes. "
      "To predict numbers, set task=image_regression. Or sort them into a few classes, or choose another column with "
      "data.label_columns. If each value is a class, list "
      "them in data.classes",
      classes.size(), counted(samples, "image"), list_some(classes, 4), are_numbers ? "amounts" : "names");
}

class ClassLabels : public Labels {
 public:
  using Labels::Labels;

  void add(Entry& entry) override {
    const auto [found, is_new] = numbers_.try_emplace(entry.sample.stratum, std::ssize(names_));
    if (is_new) names_.push_back({entry.sample.stratum, entry.sample.name, entry.number});
    name_of_.push_back(found->second);
  }

  [[nodiscard]] std::string text(int64_t id) const override { return names_[name_of_[id]].text; }

  [[nodiscard]] std::string in_words(int64_t id) const override {
    const Name& name = names_[name_of_[id]];
    return name.stands_for_number ? config.classes->at(name.index) : name.text;
  }

  [[nodiscard]] std::vector<std::string> find_classes(const SampleIds& offered) const override {
    std::vector<Name> found;
    std::ranges::transform(names_among(offered), std::back_inserter(found), [&](int64_t name) { return names_[name]; });
    std::ranges::sort(found, {}, [](const Name& name) { return std::pair(name.number.value_or(0), name.text); });
    if (found.size() < 2) {
      throw InputError(
          "the training data has only the class '{}', and a classifier needs two; data.path is the folder that holds "
          "the class folders",
          found.at(0).text);
    }

    std::vector<std::string> classes(found.size());
    std::ranges::transform(found, classes.begin(), &Name::text);
    refuse_amounts(classes, std::ssize(offered));
    return classes;
  }

  void index(const SampleIds& ids) override {
    const std::vector<std::string>& classes = *config.classes;
    std::map<std::string, int64_t> index_of;
    for (const std::string& name : classes) index_of.emplace(name, std::ssize(index_of));

    // Names that are numbers themselves would make "the class called 1" and "class number 1" ambiguous.
    const bool by_number =
        std::ranges::none_of(classes, [](const std::string& name) { return parse_number<int64_t>(name).has_value(); });

    std::string problems;
    for (const int64_t used : names_among(ids)) {
      Name& name = names_[used];
      if (const auto found = index_of.find(name.text); found != index_of.end()) {
        name.index = found->second;
      } else if (by_number && name.number && parse_number<int64_t>(name.text) >= 0 &&
                 *name.number < std::ssize(classes)) {
        name.index = *name.number;
        name.stands_for_number = true;
      } else {
        problems += fmt::format("\n  '{}', of {}; {}", name.text, name.first_sample, suggest(name.text, classes));
      }
    }
    if (!problems.empty()) throw InputError("the data has classes that the model is not trained on:{}", problems);
  }

  [[nodiscard]] std::vector<int64_t> counts(const SampleIds& ids) const override {
    std::vector<int64_t> result(config.classes->size());
    for (const int64_t id : ids) ++result[class_of(id)];
    return result;
  }

  [[nodiscard]] std::vector<double> balancing_weights(const SampleIds& train) const override {
    const std::vector<int64_t> sizes = counts(train);
    const int64_t present = std::ssize(sizes) - std::ranges::count(sizes, 0);
    std::vector<double> weights(sizes.size());
    std::ranges::transform(sizes, weights.begin(), [&](int64_t size) {
      return size == 0 ? 1 : static_cast<double>(train.size()) / static_cast<double>(present * size);
    });
    return weights;
  }

  void check_scorable(const std::string& metric, Split split, const SampleIds& ids) const override {
    static const std::set<std::string> kNeedTwoClasses{"roc_auc", "average_precision", "sensitivity", "specificity"};
    if (!kNeedTwoClasses.contains(metric) || names_among(ids).size() != 1) return;
    throw InputError("the {} split has only the class '{}', and {} needs two; add data, or set another eval.metric",
                     name_of(split), text(ids[0]), metric);
  }

  [[nodiscard]] Tensor load(const Pick& pick) const override {
    std::vector<int64_t> classes(pick.ids.size());
    std::ranges::transform(pick.ids, classes.begin(), [&](int64_t id) { return class_of(id); });
    return at::tensor(classes, at::kLong);
  }

 private:
  struct Name {
    std::string text, first_sample;
    std::optional<int64_t> number;
    int64_t index = 0;               ///< Among the classes, once they are settled.
    bool stands_for_number = false;  ///< Whether its text is that index, and not the name of its class.
  };

  [[nodiscard]] int64_t class_of(int64_t id) const { return names_[name_of_[id]].index; }

  [[nodiscard]] std::set<int64_t> names_among(const SampleIds& ids) const {
    std::set<int64_t> used;
    for (const int64_t id : ids) used.insert(name_of_[id]);
    return used;
  }

  std::vector<Name> names_;
  std::map<std::string, int64_t> numbers_;  // Of the names, by their text.
  std::vector<int64_t> name_of_;            // By sample.
};

}  // namespace

std::unique_ptr<Labels> make_class_labels(ImagesConfig& config) { return std::make_unique<ClassLabels>(config); }

}  // namespace lockstep::classification
