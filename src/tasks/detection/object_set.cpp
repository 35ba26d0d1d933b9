#include "tasks/detection/object_set.h"

#include "core/console.h"
#include "core/text.h"
#include "data/class_names.h"
#include "tasks/detection/config.h"

namespace lockstep::detection {

std::map<int64_t, double> ObjectSet::class_amounts(int64_t id) const {
  std::map<int64_t, double> amounts;
  for (int64_t label = 0; const int64_t count : class_counts({id})) {
    if (count > 0) amounts[label] = static_cast<double>(count);
    ++label;
  }
  if (amounts.empty()) amounts[-1] = 1;  // Having no object is a class too.
  return amounts;
}

void ObjectSet::check_scorable(const std::string& metric, Split split, const SampleIds& ids) const {
  if (metric == "loss" || std::ranges::any_of(ids, [&](int64_t id) { return most_objects(id) > 0; })) return;
  throw InputError(
      "the {0} split has no objects, so {1} cannot be measured on it; add data, or raise data.{0}_fraction",
      name_of(split), metric);
}

std::vector<std::string> ObjectSet::unscorable(const SampleIds& ids) const {
  const std::vector<int64_t> counts = class_counts(ids);
  std::vector<std::string> names;
  for (size_t label = 0; geometry().is_box() && label < counts.size(); ++label) {
    if (counts[label] == 0) names.push_back(config.data.classes->at(label));
  }
  return names;
}

void ObjectSet::refuse_crowded(const Findings& findings) const {
  if (labelled || config.data.allow_crowded) return;
  const int64_t queries = config.detector->capacity().objects;
  for (size_t i = 0; i < findings.ids.size(); ++i) {
    std::vector<Place> distinct;
    for (const Object& object : findings.objects[i]) {
      const auto is_it = [&](const Place& other) { return coincide(other, object.place); };
      if (object.score >= config.results.min_score && std::ranges::none_of(distinct, is_it))
        distinct.push_back(object.place);
    }

    if (10 * std::ssize(distinct) <= 9 * queries) continue;
    throw InputError(
        "the model found {} in {}{}, and can find at most {}, so there may be more. Train with more model.queries, or "
        "on smaller fields and then predict with data.tiles=true. To take the result as it is, set "
        "data.allow_crowded=true",
        counted(std::ssize(distinct), "object"), is_tiled() ? "one tile of " : "", name(findings.ids[i]), queries);
  }
}

void ObjectSet::check_queries(const Splits& splits) {
  const DetectorConfig::Capacity capacity = config.detector->capacity();
  for (const Split split : kSplits) {
    std::vector<std::string> crowded;
    int64_t most = 1;
    for (const int64_t id : splits[split]) {
      most = std::max(most, most_objects(id));
      if (most_objects(id) > capacity.objects) crowded.push_back(fmt::format("{} ({})", name(id), most_objects(id)));
    }
    if (split == Split::kTrain) most_in_training_ = most;
    if (crowded.empty() || (is_tiled() && split != Split::kTrain)) continue;

    const std::string problem = fmt::format("{} more objects than the model's {}: {}",
                                            counted(std::ssize(crowded), "sample has", "samples have"),
                                            counted(capacity.objects, "query", "queries"), list_some(crowded, 5));
    if (split == Split::kTrain) capacity.option.refuse(fmt::format("{}; set it to {} or more", problem, most));
    warn("in the {} split, {}", name_of(split), problem);
  }
}

int64_t ObjectSet::label_of(const std::string& name, const std::string& sample) const {
  const std::vector<std::string>& classes = *config.data.classes;
  const auto found = std::ranges::find(classes, name);
  if (found != classes.end()) return found - classes.begin();
  throw InputError("{} has the class '{}', which the model is not trained on; {}", sample, name,
                   suggest(name, classes));
}

void ObjectSet::check_trained_classes(const std::vector<int64_t>& counts) const {
  if (std::ranges::count(counts, 0) == std::ssize(counts))
    throw InputError("the training data has no labelled objects");
  warn_of_absent_classes(*config.data.classes, counts);
}

void ObjectSet::add_targets(TensorMap& loaded, const Pick& pick,
                            const std::vector<std::vector<Object>>& objects) const {
  if (!pick.is_training()) loaded["id"] = at::tensor(pick.ids);
  if (!labelled) return;

  int64_t room = pick.is_training() ? most_in_training_ : 1;
  for (const auto& some : objects) room = std::max(room, std::ssize(some));
  const int64_t count = std::ssize(objects);
  const int64_t size = geometry().size();
  loaded["labels"] = at::zeros({count, room}, at::kLong);
  loaded["places"] = at::full({count, room, size}, 0.5, at::kDouble);
  loaded["counts"] = at::zeros(count, at::kLong);

  auto labels = loaded["labels"].accessor<int64_t, 2>();
  auto places = loaded["places"].accessor<double, 3>();
  auto counts = loaded["counts"].accessor<int64_t, 1>();
  for (int64_t i = 0; i < count; ++i) {
    for (const Object& object : objects[i]) {
      labels[i][counts[i]] = object.label;
      std::copy_n(object.place.begin(), size, places[i][counts[i]].data());
      ++counts[i];
    }
  }
}

}  // namespace lockstep::detection
