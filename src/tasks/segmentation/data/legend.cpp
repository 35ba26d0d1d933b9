#include "tasks/segmentation/data/legend.h"

#include "core/error.h"
#include "core/text.h"
#include "data/class_names.h"

namespace lockstep::segmentation {
namespace {

using Texts = std::vector<std::string>;

constexpr size_t kMostClasses = 4096;

/// Masks with more values than this are more likely to be blurred, or to number objects, than to have so many classes.
constexpr size_t kMostUnnamedClasses = 32;

constexpr int64_t kUsualIgnored = 255;

std::optional<int64_t> parse_colour(std::string_view text) {
  uint32_t colour = 0;
  if (text.size() != 7 || text[0] != '#') return std::nullopt;
  if (std::from_chars(text.begin() + 1, text.end(), colour, 16).ptr != text.end()) return std::nullopt;
  return colour;
}

bool is_mask_value(const std::string& text) { return parse_colour(text) || parse_number<int32_t>(text) >= 0; }

Texts numbers_below(size_t count) {
  Texts numbers(count);
  for (size_t k = 0; k < count; ++k) numbers[k] = std::to_string(k);
  return numbers;
}

/// Masks are told apart by colour if one has only colours, or if their palettes give one index different colours.
bool goes_by_colour(const LabelSurvey& survey) {
  // Fiji shows some masks with white at 0 and others with black, and means the same by both.
  const auto is_on_a_grey_ramp = [](const Label& label) {
    constexpr int64_t kGrey = 0x010101;
    return !label.colour ||
           (label.number && (label.colour == *label.number * kGrey || label.colour == (255 - *label.number) * kGrey));
  };
  if (std::ranges::all_of(survey.labels, is_on_a_grey_ramp)) return false;

  std::map<int64_t, int64_t> palette;
  return std::ranges::any_of(survey.labels, [&](const Label& label) {
    if (!label.colour) return false;
    return !label.number || palette.try_emplace(*label.number, *label.colour).first->second != *label.colour;
  });
}

/// Whether grey values, of which 255 is the last, are spread evenly so that they can be seen, as 0, 128 and 255 are.
bool are_evenly_spread(const std::set<int64_t>& numbers) {
  const double step = 255 / static_cast<double>(numbers.size() - 1);
  double expected = -step;
  return std::ranges::all_of(numbers, [&](int64_t number) {
    expected += step;
    return std::abs(static_cast<double>(number) - expected) <= 2;
  });
}

/// The names of classes that have none but their values.
Texts names_for(Texts values) {
  if (values[0] != "0" && values[0] != "#000000") return values;
  values[0] = kBackground;
  if (values.size() == 2) values[1] = kForeground;
  return values;
}

}  // namespace

void LabelSurvey::include(const std::vector<Label>& own) {
  labels.insert(own.begin(), own.end());
  const auto has = [&](int64_t number) { return std::ranges::count(own, number, &Label::number) > 0; };
  has_1_beside_255 = has_1_beside_255 || (has(1) && has(kUsualIgnored));
}

MasksConfig::MasksConfig(const Scope& scope)
    : TilesConfig(scope,
                  "The names of the classes, with the background first; those of the shapes, or else their values.",
                  /*fewest_classes=*/2) {
  if (binary && classes && classes->size() != 2) scope["classes"].complain("with data.binary, give two names");
  if (!values) return;

  if (binary && *values != numbers_below(2)) scope["values"].complain("with data.binary, leave it out");
  if (values->size() < 2 || (classes && classes->size() != values->size()))
    scope["values"].complain("give one for each class, with the background");

  std::set<std::string> seen;
  for (const std::string& own : *values) {
    const Texts words = split_words(lowercase(own), " ");
    if (words.empty() || !std::ranges::all_of(words, is_mask_value)) {
      scope["values"].complain(fmt::format("'{}' is neither a number nor a colour such as '#ff0000'", own));
    }
    for (const std::string& word : words) {
      if (!seen.insert(word).second) scope["values"].complain(fmt::format("{} is there twice", word));
    }
  }
}

bool MasksConfig::is_ignored(const Label& label) const {
  if (label == Label{}) return undrawn == "ignore";
  return ignore && std::ranges::any_of(*ignore, [&](const std::string& value) { return label.is_called(value); });
}

void MasksConfig::simplify(Mask& mask) const {
  if (binary) {
    std::vector<int32_t> places;
    for (const Label& label : mask.labels) {
      const bool is_named_so = lowercase(label.name) == kBackground || (classes && label.name == classes->front());
      const bool is_zero = label.name.empty() ? label.number.value_or(label.colour.value_or(0)) == 0 : is_named_so;
      const int32_t place = is_zero ? 1 : 2;
      places.push_back(is_ignored(label) ? 0 : place);
    }
    mask = {.map = mask.translated(places), .labels = {{.number = 0}, {.number = 1}}};
  }

  if (mask.labels.size() > kMostClasses) {
    throw InputError("its mask has {} different values. If all but 0 are the foreground, set data.binary=true",
                     mask.labels.size());
  }
}

void MasksConfig::settle_ignored(const LabelSurvey& survey) {
  if (ignore) return;
  const Texts usual{std::to_string(kUsualIgnored)};
  if (binary || goes_by_colour(survey) || values) {
    const bool is_usual = !binary && values && !goes_by_colour(survey) && !class_of({.number = kUsualIgnored});
    ignore.settle(is_usual ? usual : Texts());
    return;
  }

  std::set<int64_t> numbers;
  for (const Label& label : survey.labels) {
    if (label.number) numbers.insert(*label.number);
  }
  if (!numbers.contains(kUsualIgnored)) {
    ignore.settle(classes && std::ssize(*classes) > kUsualIgnored ? Texts() : usual);
    return;
  }
  if (numbers.size() == 1 || *numbers.rbegin() > kUsualIgnored || are_evenly_spread(numbers)) {
    ignore.settle({});
    return;
  }

  // Class numbers are small, or else have few gaps.
  const int64_t greatest = *std::next(numbers.rbegin());
  if (greatest == 1 && !survey.has_1_beside_255) {
    ignore.refuse(
        "some masks have the values 0 and 1, and others 0 and 255. If both mean the foreground, set data.binary=true. "
        "If 255 marks pixels to leave out, set this key to 255");
  }
  if (greatest >= 64 && greatest > 2 * std::ssize(numbers) && numbers.size() <= kMostUnnamedClasses) {
    ignore.refuse(
        fmt::format("the masks have the values {}. If 255 marks pixels to leave out, set this key to 255; if "
                    "it is a class, set it to []",
                    fmt::join(numbers, ", ")));
  }
  ignore.settle(usual);
}

void MasksConfig::settle_values(const LabelSurvey& survey) {
  const bool by_colour = goes_by_colour(survey);
  std::set<std::pair<int64_t, std::string>> in_order;
  for (const Label& label : survey.labels) {
    if (label.is_drawn() || is_ignored(label)) continue;
    in_order.emplace(by_colour ? 0 : label.number.value_or(0), by_colour ? label.colour_text() : label.text());
  }
  if (values || in_order.empty()) return;

  Texts found;
  for (const auto& [number, text] : in_order) found.push_back(text);
  const std::string listed = list_some(found, 8);
  if (classes && !by_colour && in_order.rbegin()->first < std::ssize(*classes)) {
    values.settle(numbers_below(classes->size()));
    return;
  }

  if (found.size() == 1) {
    throw InputError("the training masks have only the value {}, so there is nothing to tell apart", listed);
  }
  if (!classes && found.size() > kMostUnnamedClasses) {
    throw InputError(
        "the masks have {} different values: {}. If they number objects, and all but 0 are the foreground, set "
        "data.binary=true. If they were blurred by resizing, save them again with the nearest neighbour. If each is a "
        "class, name them in data.classes",
        found.size(), listed);
  }
  if (classes && classes->size() != found.size()) {
    classes.refuse(
        fmt::format("it has {} names, but the masks have the values {}. Name each, with the background, or "
                    "say in data.values which class has which; or set data.binary=true",
                    classes->size(), listed));
  }
  if (classes && by_colour && (found.size() > 2 || found[0] != "#000000")) {
    values.refuse(fmt::format("the masks have the colours {}; list them in the order of data.classes", listed));
  }
  values.settle(found);
}

void MasksConfig::require_agreement_with(const NamedValues& file) const {
  for (size_t i = 0; i < file.classes.size(); ++i) {
    const std::string& value = file.values[i];
    const auto named = std::ranges::find(*classes, plain_spelling(file.classes[i]), plain_spelling);
    const std::optional<size_t> taken_for =
        class_of({.number = parse_number<int64_t>(value), .colour = parse_colour(value)});
    if (named == classes->end() || !taken_for || *named == classes->at(*taken_for)) continue;
    throw InputError(
        "{} gives '{}' the value {}, which the model takes for '{}'. Set data.values to the values that its classes {} "
        "have in these masks",
        file.file, file.classes[i], value, classes->at(*taken_for), list_some(*classes, 8));
  }
}

void MasksConfig::require_known_classes(const NamedValues& file) const {
  for (const std::string& name : file.classes) {
    if (std::ranges::count(*classes, plain_spelling(name), plain_spelling) > 0) continue;
    throw InputError(
        "{} names the class '{}', but the model has {}. If these are other names for the same classes, give them in "
        "data.classes, in the model's order",
        file.file, name, list_some(*classes, 8));
  }
}

void MasksConfig::settle_legend(const LabelSurvey& survey, const std::vector<NamedValues>& files) {
  for (size_t i = 0; !classes && i < files.size(); ++i) {
    for (size_t k = 0; k < i; ++k) refuse_contradiction(files[k], files[i]);
  }
  if (!classes && !values && !files.empty()) {
    const NamedValues fullest =
        std::ranges::max(files, {}, [](const NamedValues& file) { return file.classes.size(); });
    classes.settle(fullest.classes);
    values.settle(fullest.values);
  }

  settle_ignored(survey);
  settle_values(survey);

  if (!classes && !values) {
    Texts names;
    for (const Label& label : survey.labels) {
      if (!is_ignored(label)) names.push_back(label.name.empty() ? kBackground : label.name);
    }

    // What is outside all shapes, and a shape that is called the background, are one class. It is the first.
    const auto is_background = [](const std::string& name) { return lowercase(name) == kBackground; };
    if (std::erase_if(names, is_background) > 0) names.insert(names.begin(), kBackground);
    if (names.size() < 2) throw InputError("the shapes of the training images give fewer than two classes");
    refuse_misspelt_classes(names);
    classes.settle(names);
  }
  if (!classes) classes.settle(names_for(*values));
  values.settle(numbers_below(classes->size()));
  if (classes->size() > kMostClasses) classes.refuse(fmt::format("there may be at most {}", kMostClasses));
  for (const NamedValues& file : files) require_agreement_with(file);
}

std::optional<size_t> MasksConfig::class_of(const Label& label) const {
  if (label == Label{}) return 0;
  if (label.is_drawn()) {
    if (lowercase(label.name) == kBackground && first_foreground() == 1) return 0;
    const auto found = std::ranges::find(*classes, label.name);
    return found == classes->end() ? std::nullopt : std::optional(found - classes->begin());
  }

  for (size_t k = 0; k < values->size(); ++k) {
    const auto is_its = [&](const std::string& value) { return label.is_called(value); };
    if (std::ranges::any_of(split_words(values->at(k), " "), is_its)) return k;
  }
  return std::nullopt;
}

std::vector<int32_t> MasksConfig::classes_of(const std::vector<Label>& labels) const {
  std::vector<int32_t> numbers;
  for (const Label& label : labels) {
    // A binary mask has been simplified, so its 0 and 1 are not those of its file.
    if (!binary && is_ignored(label)) {
      numbers.push_back(0);
    } else if (const std::optional<size_t> found = class_of(label)) {
      numbers.push_back(1 + static_cast<int32_t>(*found));
    } else if (label.is_drawn()) {
      const bool are_unnamed = *classes == names_for(*values);
      throw InputError(
          "it has the class '{}', which is in neither data.classes nor data.ignore; {}", label.name,
          are_unnamed ? fmt::format("name the classes of the masks' values {} in data.classes", list_some(*values, 8))
                      : suggest(label.name, *classes));
    } else {
      throw InputError("its mask has the value {}, but the classes have {}; add it to data.values or to data.ignore",
                       values->front().starts_with('#') ? label.colour_text() : label.text(), list_some(*values, 8));
    }
  }
  return numbers;
}

int64_t MasksConfig::first_foreground() const { return binary || lowercase(classes->front()) == kBackground ? 1 : 0; }

MasksConfig::Encoding MasksConfig::encoding() const {
  std::vector<int32_t> numbers;
  std::vector<uint32_t> colours;
  for (const std::string& own : *values) {
    const std::string first = split_words(own, " ").at(0);
    if (const auto colour = parse_colour(first)) colours.push_back(*colour);
    if (const auto number = parse_number<int32_t>(first)) numbers.push_back(*number);
  }

  // Colours go into a palette, whose indices are the numbers of the classes.
  const bool has_numbers = numbers.size() == values->size();
  Encoding encoding{.values = has_numbers ? at::tensor(numbers) : at::arange(std::ssize(*values), at::kInt)};
  const auto greatest = encoding.values.max().item<int64_t>();
  if (greatest <= UINT16_MAX) encoding.tiff.bits = greatest <= UINT8_MAX ? 8 : 16;
  if (colours.size() == values->size() && greatest <= UINT8_MAX) encoding.tiff.palette = std::move(colours);
  return encoding;
}

}  // namespace lockstep::segmentation
