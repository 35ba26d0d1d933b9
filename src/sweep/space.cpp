#include "sweep/space.h"

#include <cmath>

#include "core/error.h"
#include "core/hash.h"
#include "core/random.h"
#include "core/text.h"
#include "sweep/distributions.h"

namespace lockstep::sweep {
namespace {

std::vector<std::string> dimension_kinds() {
  std::vector<std::string> kinds = distribution_names();
  kinds.insert(kinds.end(), {"grid", "follows"});
  return kinds;
}

Json scaled(const Json& value, double factor) {
  const auto number = parse_number<double>(value.is_string() ? value.get<std::string>() : to_text(value));
  if (factor == 1 || !number) return value;
  const double product = *number * factor;
  return value.is_number_integer() && product == std::floor(product) ? Json(std::llround(product)) : Json(product);
}

bool holds(const Json& conditions, const Json& values) {
  return std::ranges::all_of(conditions.items(), [&](const auto& condition) {
    const Json value = values.value(condition.key(), Json());
    const Json& wanted = condition.value();
    return value == wanted || (wanted.is_array() && std::ranges::count(wanted, value) > 0);
  });
}

}  // namespace

Json to_json(const Value& value, bool keep_spelling) {
  if (value.kind == Value::Kind::kNull) return nullptr;
  if (value.kind == Value::Kind::kScalar) {
    const auto whole = parse_number<int64_t>(value.text);
    const auto real = parse_number<double>(value.text);
    if (real && std::isfinite(*real)) {
      Json number = whole ? Json(*whole) : Json(*real);
      if (!keep_spelling || to_text(number) == value.text || value.text.find_first_of("eE") != std::string::npos)
        return number;
    }
    const std::string word = lowercase(value.text);
    return word == "true" || word == "false" ? Json(word == "true") : Json(value.text);
  }
  Json result = value.kind == Value::Kind::kList ? Json::array() : Json::object();
  for (size_t i = 0; i < value.items.size(); ++i)
    (result.is_array() ? result[i] : result[value.keys[i]]) = to_json(value.items[i], keep_spelling);
  return result;
}

Space::Space(const Value& given, int64_t journal_format) {
  constexpr double kMostCombinations = 1e6;
  for (size_t i = 0; i < given.keys.size(); ++i) add(given.keys[i], given.items[i]);
  if (dimensions_.empty())
    throw InputError("{}: sweep.space is empty; name a key, as in 'optimizer.lr: {{loguniform: [1e-4, 1]}}'",
                     given.origin.place);
  for (Dimension& dimension : dimensions_) {
    const std::string& key = dimension.key;
    const bool repeats = key == "seed" || key == "data.fold" || (key == "data.split_seed" && journal_format > 1);
    dimension.is_replicate = repeats && dimension.kind == "grid";
  }

  double size = 1;
  for (const Dimension& dimension : dimensions_)
    size *= dimension.kind == "grid" ? static_cast<double>(dimension.arguments.size()) : 1;
  if (size > kMostCombinations) throw InputError("{}: the grids have over a million combinations", given.origin.place);
}

void Space::add(const std::string& key, const Value& value) {
  const std::vector<std::string> kinds = dimension_kinds();
  if (std::ranges::find_first_of(value.keys, kinds) != value.keys.end()) {
    try {
      if (std::ranges::count(dimensions_, key, &Dimension::key) > 0) throw InputError("it is given twice");
      dimensions_.push_back(read_dimension(key, value));
    } catch (const InputError& error) {
      throw InputError("{}: sweep.space: {}: {}", value.origin.place, key, error.what());
    }
  } else if (value.kind == Value::Kind::kMap) {  // A key may be nested as well as dotted.
    for (size_t i = 0; i < value.keys.size(); ++i) add(key + "." + value.keys[i], value.items[i]);
  } else if (value.kind != Value::Kind::kNull) {
    throw InputError("{}: sweep.space: {} needs a distribution, as in {{choice: [...]}}; {}", value.origin.place, key,
                     suggest(key.substr(key.rfind('.') + 1), kinds));
  }
}

Space::Dimension Space::read_dimension(const std::string& key, const Value& value) const {
  const std::vector<std::string> kinds = dimension_kinds(), earlier = keys();
  Dimension dimension{key};
  for (size_t i = 0; i < value.keys.size(); ++i) {
    const std::string& name = value.keys[i];
    const Json given = to_json(value.items[i], name == "choice" || name == "grid" || name == "when");
    if (name == "unit" && given.is_string()) {
      dimension.unit = given;
    } else if (name == "when" && given.is_object()) {
      dimension.when = given;
    } else if (name == "times" && given.is_number() && std::ranges::count(value.keys, "follows") > 0) {
      dimension.times = given;
    } else if (dimension.kind.empty() && std::ranges::count(kinds, name) > 0) {
      std::tie(dimension.kind, dimension.arguments) = std::pair(name, given);
    } else {
      throw InputError(
          "'{}' does not fit here; give one distribution, and perhaps 'unit: epochs' or 'when: {{KEY: VALUE}}'", name);
    }
  }
  if (dimension.kind == "grid" && !dimension.when.empty())
    throw InputError(
        "a grid with a condition would repeat trials where it is off; use choice, or a grid of whole sections");
  Json needed = dimension.when;
  if (dimension.kind == "follows") needed[value.get("follows").text] = true;
  for (const auto& [other, wanted] : needed.items()) {
    if (std::ranges::count(earlier, other) == 0)
      throw InputError("it depends on '{}', which must come before it in the space", other);
  }
  if (dimension.kind == "follows") return dimension;
  if (!dimension.arguments.is_array() || dimension.arguments.empty())
    throw InputError("{} takes a list", dimension.kind);
  if (dimension.kind != "grid") dimension.at = quantile_function(dimension.kind, dimension.arguments);
  return dimension;
}

int64_t Space::grid_size(bool of_replicates) const {
  int64_t size = 1;
  for (const Dimension& dimension : dimensions_) {
    if (dimension.kind == "grid" && dimension.is_replicate == of_replicates) size *= std::ssize(dimension.arguments);
  }
  return size;
}

std::vector<int64_t> Space::shape() const {
  std::vector<int64_t> sizes;
  for (const Dimension& dimension : dimensions_) {
    if (dimension.at) sizes.push_back(dimension.kind == "choice" ? std::ssize(dimension.arguments) : 0);
  }
  return sizes;
}

Point Space::draw(int64_t seed, int64_t setting) const {
  Point point;
  for (const Dimension& dimension : dimensions_) {
    if (dimension.at)
      point.push_back(
          Random(seed, Purpose::kSweep, {setting, static_cast<int64_t>(hash_bytes(dimension.key))}).uniform());
  }
  return point;
}

Json Space::values(const Point& point, int64_t combination, int64_t replicate) const {
  Json plain = Json::object(), with_units = Json::object();
  for (size_t drawn = 0; const Dimension& dimension : dimensions_) {
    Json value;
    if (dimension.at) {
      value = dimension.at(point.at(drawn++));
    } else if (dimension.kind == "grid") {
      int64_t& rest = dimension.is_replicate ? replicate : combination;
      value = dimension.arguments[rest % dimension.arguments.size()];
      rest /= std::ssize(dimension.arguments);
    } else if (const std::string source = dimension.arguments; plain.contains(source)) {
      value = scaled(plain[source], dimension.times);
    } else {
      continue;
    }
    if (!holds(dimension.when, plain)) continue;
    plain[dimension.key] = value;
    with_units[dimension.key] = dimension.unit.empty() ? value : Json(to_text(value) + " " + dimension.unit);
  }
  return with_units;
}

std::vector<std::string> Space::keys() const {
  std::vector<std::string> names(dimensions_.size());
  std::ranges::transform(dimensions_, names.begin(), &Dimension::key);
  return names;
}

std::vector<Json> Space::some_values(const std::string& key) const {
  constexpr size_t kMostValues = 4;
  const Dimension& dimension = *std::ranges::find(dimensions_, key, &Dimension::key);
  if (dimension.kind == "follows") return {};
  if (dimension.kind != "grid" && dimension.kind != "choice") return {dimension.at(0.05), dimension.at(0.95)};
  std::vector<Json> listed = dimension.arguments;
  listed.resize(std::min(listed.size(), kMostValues));
  return listed;
}

bool Space::is_logarithmic(const std::string& key) const {
  return std::ranges::find(dimensions_, key, &Dimension::key)->kind.find("log") != std::string::npos;
}

bool Space::replicates_over(const std::string& key) const {
  return std::ranges::find(dimensions_, key, &Dimension::key)->is_replicate;
}

}  // namespace lockstep::sweep
