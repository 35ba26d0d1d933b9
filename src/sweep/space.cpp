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

/// Multiplies a number by `factor`, and keeps it an integer if it can. Anything but a number is returned as it is.
Json scaled(const Json& value, double factor) {
  const auto number = parse_number<double>(value.is_string() ? value.get<std::string>() : to_text(value));
  if (factor == 1 || !number) return value;

  const double product = *number * factor;
  return value.is_number_integer() && product == std::floor(product) ? Json(std::llround(product)) : Json(product);
}

/// Whether each key of a `when` has the value that it asks for, or one of the values that it lists.
bool conditions_hold(const Json& conditions, const Json& values) {
  return std::ranges::all_of(conditions.items(), [&](const auto& condition) {
    const Json value = values.value(condition.key(), Json());
    const Json& wanted = condition.value();
    return value == wanted || (wanted.is_array() && std::ranges::count(wanted, value) > 0);
  });
}

Json scalar_to_json(const std::string& text, bool keep_spelling) {
  const auto whole = parse_number<int64_t>(text);
  const auto real = parse_number<double>(text);
  if (real && std::isfinite(*real)) {
    Json number = whole ? Json(*whole) : Json(*real);
    const bool has_exponent = text.find_first_of("eE") != std::string::npos;
    if (!keep_spelling || to_text(number) == text || has_exponent) return number;
  }

  const std::string word = lowercase(text);
  if (word == "true") return true;
  if (word == "false") return false;
  return text;
}

}  // namespace

Json to_json(const Value& value, bool keep_spelling) {
  if (value.kind == Value::Kind::kNull) return nullptr;
  if (value.kind == Value::Kind::kScalar) return scalar_to_json(value.text, keep_spelling);

  if (value.kind == Value::Kind::kList) {
    Json list = Json::array();
    for (const Value& item : value.items) list.push_back(to_json(item, keep_spelling));
    return list;
  }

  Json map = Json::object();
  for (size_t i = 0; i < value.items.size(); ++i) map[value.keys[i]] = to_json(value.items[i], keep_spelling);
  return map;
}

Space::Space(const Value& given, int64_t journal_format) {
  for (size_t i = 0; i < given.keys.size(); ++i) add(given.keys[i], given.items[i]);
  if (dimensions_.empty()) {
    throw InputError("{}: sweep.space is empty; name a key, as in 'optimizer.lr: {{loguniform: [1e-4, 1]}}'",
                     given.origin.place);
  }

  for (Dimension& dimension : dimensions_) {
    const std::string& key = dimension.key;
    const bool repeats = key == "seed" || key == "data.fold" || (key == "data.split_seed" && journal_format > 1);
    dimension.is_replicate = repeats && dimension.kind == "grid";
  }

  // The product is a double here, since that of `grid_size` could overflow.
  constexpr double kMostCombinations = 1e6;
  double size = 1;
  for (const Dimension& dimension : dimensions_) {
    if (dimension.kind == "grid") size *= static_cast<double>(dimension.arguments.size());
  }
  if (size > kMostCombinations) throw InputError("{}: the grids have over a million combinations", given.origin.place);
}

void Space::add(const std::string& key, const Value& value) {
  const std::vector<std::string> kinds = dimension_kinds();
  const bool names_a_distribution = std::ranges::find_first_of(value.keys, kinds) != value.keys.end();

  if (names_a_distribution) {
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

/// Sorts the entries of one key's map into a distribution and its modifiers `unit`, `when` and `times`.
Space::Dimension Space::read_entries(const std::string& key, const Value& value) {
  const std::vector<std::string> kinds = dimension_kinds();
  Dimension dimension{.key = key};
  for (size_t i = 0; i < value.keys.size(); ++i) {
    const std::string& name = value.keys[i];
    const bool may_hold_names = name == "choice" || name == "grid" || name == "when";
    const Json given = to_json(value.items[i], /*keep_spelling=*/may_hold_names);

    if (name == "unit" && given.is_string()) {
      dimension.unit = given;
    } else if (name == "when" && given.is_object()) {
      dimension.when = given;
    } else if (name == "times" && given.is_number() && std::ranges::count(value.keys, "follows") > 0) {
      dimension.times = given;
    } else if (dimension.kind.empty() && std::ranges::count(kinds, name) > 0) {
      dimension.kind = name;
      dimension.arguments = given;
    } else {
      throw InputError(
          "'{}' does not fit here; give one distribution, and perhaps 'unit: epochs' or 'when: {{KEY: VALUE}}'", name);
    }
  }
  return dimension;
}

Space::Dimension Space::read_dimension(const std::string& key, const Value& value) const {
  Dimension dimension = read_entries(key, value);
  if (dimension.kind == "grid" && !dimension.when.empty()) {
    throw InputError(
        "a grid with a condition would repeat trials where it is off; use choice, or a grid of whole sections");
  }

  const std::vector<std::string> earlier = keys();
  Json needed = dimension.when;
  if (dimension.kind == "follows") needed[value.get("follows").text] = true;
  for (const auto& [other, wanted] : needed.items()) {
    if (std::ranges::count(earlier, other) == 0) {
      throw InputError("it depends on '{}', which must come before it in the space", other);
    }
  }
  if (dimension.kind == "follows") return dimension;

  if (!dimension.arguments.is_array() || dimension.arguments.empty()) {
    throw InputError("{} takes a list", dimension.kind);
  }
  if (dimension.kind != "grid") dimension.value_at = quantile_function(dimension.kind, dimension.arguments);
  return dimension;
}

const Space::Dimension& Space::dimension_of(const std::string& key) const {
  return *std::ranges::find(dimensions_, key, &Dimension::key);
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
    if (dimension.is_drawn()) sizes.push_back(dimension.kind == "choice" ? std::ssize(dimension.arguments) : 0);
  }
  return sizes;
}

Point Space::draw(int64_t seed, int64_t setting) const {
  Point point;
  for (const Dimension& dimension : dimensions_) {
    if (!dimension.is_drawn()) continue;

    const auto key_hash = static_cast<int64_t>(hash_bytes(dimension.key));
    point.push_back(Random(seed, Purpose::kSweep, {setting, key_hash}).uniform());
  }
  return point;
}

Json Space::values(const Point& point, int64_t combination, int64_t replicate) const {
  Json plain = Json::object();  // Conditions and `follows` see the values without their units.
  Json with_units = Json::object();
  size_t drawn = 0;

  for (const Dimension& dimension : dimensions_) {
    Json value;
    if (dimension.is_drawn()) {
      value = dimension.value_at(point.at(drawn));
      ++drawn;
    } else if (dimension.kind == "grid") {
      // Each grid takes one digit of a mixed-radix number, so the first grid varies fastest.
      int64_t& rest = dimension.is_replicate ? replicate : combination;
      value = dimension.arguments[rest % dimension.arguments.size()];
      rest /= std::ssize(dimension.arguments);
    } else {
      const std::string followed_key = dimension.arguments;
      if (!plain.contains(followed_key)) continue;
      value = scaled(plain[followed_key], dimension.times);
    }

    if (!conditions_hold(dimension.when, plain)) continue;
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
  const Dimension& dimension = dimension_of(key);
  if (dimension.kind == "follows") return {};
  if (dimension.kind != "grid" && dimension.kind != "choice") {
    return {dimension.value_at(0.05), dimension.value_at(0.95)};
  }

  std::vector<Json> listed = dimension.arguments;
  listed.resize(std::min(listed.size(), kMostValues));
  return listed;
}

bool Space::is_logarithmic(const std::string& key) const {
  return dimension_of(key).kind.find("log") != std::string::npos;
}

bool Space::replicates_over(const std::string& key) const { return dimension_of(key).is_replicate; }

}  // namespace lockstep::sweep
