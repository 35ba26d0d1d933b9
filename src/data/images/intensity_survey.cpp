// The part of `IntensityConfig` that looks at all images of a set: it chooses the scaling, and finds what does not fit.
#include "core/error.h"
#include "core/text.h"
#include "data/images/intensity.h"
#include "data/images/white_level.h"

namespace lockstep {
namespace {

using Type = ImageTraits::Type;

/// The commonest `value` of some images, of which there must be one.
template <class Value>
auto commonest(const std::vector<ImageTraits>& images, const Value& value) {
  std::map<std::decay_t<std::invoke_result_t<Value, const ImageTraits&>>, int64_t> counts;
  for (const ImageTraits& image : images) ++counts[std::invoke(value, image)];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

template <class Holds>
std::vector<ImageTraits> those_which(std::vector<ImageTraits> images, const Holds& holds) {
  std::erase_if(images, [&](const ImageTraits& image) { return !holds(image); });
  return images;
}

bool is_readable(const ImageTraits& image) { return image.channels > 0; }
bool is_deep(const ImageTraits& image) { return image.is_deep(); }

/// The readable images that a model with the commonest number of channels could take.
std::vector<ImageTraits> usual_images(const std::vector<ImageTraits>& readable) {
  const auto channels_of = [](const ImageTraits& image) { return model_channels(image.channels); };
  const int64_t usual = commonest(readable, channels_of);
  return those_which(readable, [&](const ImageTraits& image) { return channels_of(image) == usual; });
}

/// The places at which two lists of channels both have a name, and not the same one. A number is no name.
std::vector<size_t> differing_channels(const std::vector<std::string>& names,
                                       const std::vector<std::string>& expected) {
  std::vector<size_t> places;
  for (size_t c = 0; names.size() == expected.size() && c < names.size(); ++c) {
    const bool are_named = !parse_number<int64_t>(names[c]) && !parse_number<int64_t>(expected[c]);
    if (are_named && lowercase(names[c]) != lowercase(expected[c])) places.push_back(c);
  }
  return places;
}

bool are_in_another_order(const std::vector<std::string>& names, const std::vector<std::string>& expected) {
  return std::ranges::any_of(differing_channels(names, expected), [&](size_t c) {
    return std::ranges::count(expected, lowercase(names[c]), lowercase) > 0;
  });
}

}  // namespace

std::string IntensityConfig::choose_scaling(const std::vector<ImageTraits>& images) const {
  const bool is_grey_or_rgb = model_channels(images[0].channels) == 3;
  if (std::ranges::none_of(images, is_deep)) return is_grey_or_rgb ? "8-bit" : "window";
  if (!is_grey_or_rgb) return has_levels() ? "window" : "percentiles";

  // Weights go on with the values that they know. Their record of the samples that they have seen then holds too.
  if (continues_an_8_bit_run_ && !black_level) return "8-bit";
  if (has_levels()) return "window";

  // In a mixed set, finer levels would only tell the model what type of file it has.
  const auto is_like_the_first = [&](const ImageTraits& image) {
    return image.type == images[0].type && image.channels == images[0].channels;
  };
  const bool has_8_bits = std::ranges::all_of(images, &ImageTraits::holds_bytes);
  return has_8_bits || !std::ranges::all_of(images, is_like_the_first) ? "8-bit" : "percentiles";
}

std::vector<std::string> IntensityConfig::examine(const std::vector<ImageTraits>& images, const ReadImage& read,
                                                  const DataRequest& request) {
  std::vector<std::string> problems(images.size());
  const std::vector<ImageTraits> readable = those_which(images, is_readable);
  if (readable.empty()) return problems;

  const std::vector<ImageTraits> usual = usual_images(readable);
  scaling.settle(choose_scaling(usual));
  if (is_8_bit()) {
    examine_for_8_bits(usual, request);
  } else {
    settle_channels(images, read);
    if (*scaling == "window") settle_window(usual);
    check_levels();
  }

  const std::vector<ImageTraits> deep = those_which(usual, is_deep);
  const Type usual_type = deep.empty() ? Type::kBytes : commonest(deep, &ImageTraits::type);
  std::map<uint64_t, std::string> problem_of_names{{0, ""}};
  for (int64_t i = 0; i < std::ssize(images); ++i) {
    if (!is_readable(images[i])) continue;
    problems[i] = problem_of(images[i], usual_type);
    if (!problems[i].empty() || !channel_names) continue;

    const uint64_t names = images[i].names;
    if (!problem_of_names.contains(names)) problem_of_names[names] = problem_of_channels(read(i).channel_names);
    problems[i] = problem_of_names[names];
  }

  if (!request.own) refuse_other_brightness(deep);
  return problems;
}

void IntensityConfig::examine_for_8_bits(const std::vector<ImageTraits>& images, const DataRequest& request) {
  if (black_level)
    black_level.refuse("these images are read as 8 bits, from 0 to 255; for more contrast, set data.scaling=per_image");
  if (channel_names && std::ssize(*channel_names) > 3) channel_names.refuse("these images are grey or RGB");
  if (white_level && (white_level->size() != 1 || white_level->front() < 255 || white_level->front() > kFullWhite))
    white_level.refuse("where images are read as 8 bits, it is one number from 255 to 65535");
  if (request.legacy) return;

  Depth depth;
  for (const ImageTraits& image : images) depth.include(image.depth);
  const auto given = white_level ? std::optional(std::llround(white_level->front())) : std::nullopt;
  if (const std::string problem = loss_in_8_bits(depth, given, request.own); !problem.empty())
    white_level.refuse(problem);
  if (depth.peak > 0) white_level.settle({kFullWhite});
}

void IntensityConfig::settle_channels(const std::vector<ImageTraits>& images, const ReadImage& read) {
  if (channel_names) return;

  const std::vector<ImageTraits> usual = usual_images(those_which(images, is_readable));
  const int64_t count = *scaling == "window" ? std::ranges::max(usual, {}, &ImageTraits::channels).channels
                                             : commonest(usual, &ImageTraits::channels);
  const auto named = std::ranges::find_if(
      images, [&](const ImageTraits& image) { return image.channels == count && image.names != 0; });

  std::vector<std::string> names = planes.channels;
  if (named != images.end()) names = read(named - images.begin()).channel_names;
  while (std::ssize(names) < count) names.push_back(std::to_string(names.size() + 1));
  channel_names.settle(names);
}

void IntensityConfig::settle_window(const std::vector<ImageTraits>& images) {
  const bool has_floats = std::ranges::count(images, Type::kFloats, &ImageTraits::type) > 0;
  const bool has_deep_images = std::ranges::any_of(images, is_deep);
  if (has_floats && !white_level) white_level.refuse("a window on floats needs the value that is white");
  if (!has_deep_images && !trained_spans && black_level &&
      std::ranges::count(*black_level, 0) < std::ssize(*black_level))
    black_level.refuse("8-bit images are read from 0 to 255; for more contrast, set data.scaling=per_image");

  black_level.settle({0});
  if (has_deep_images) white_level.settle({kFullWhite});
}

void IntensityConfig::check_levels() const {
  const size_t channels = channel_names->size();
  for (const auto* levels : {&black_level, &white_level}) {
    if (*levels && (*levels)->size() != 1 && (*levels)->size() != channels)
      levels->refuse(
          fmt::format("give one number, or one for each of the {}", counted(std::ssize(*channel_names), "channel")));
  }

  if (!black_level || !white_level) return;
  if (!at::tensor(*black_level).lt(at::tensor(*white_level)).all().item<bool>())
    white_level.refuse("it must be above data.black_level");
}

std::string IntensityConfig::problem_of(const ImageTraits& image, Type usual) const {
  if (is_8_bit()) {
    if (model_channels(image.channels) == 3) return {};
    return fmt::format("it has {} channels, where the model takes grey or RGB; choose one or three in data.channels",
                       image.channels);
  }

  // A window that is the same for all channels suits grey and RGB alike.
  const int64_t channels = std::ssize(*channel_names);
  const bool is_one_window =
      *scaling == "window" && black_level->size() == 1 && (!white_level || white_level->size() == 1);
  if (is_one_window ? model_channels(image.channels) != model_channels(channels) : image.channels != channels) {
    return fmt::format("it has {}, where the model takes {}; see data.channels", counted(image.channels, "channel"),
                       channels);
  }

  if (*scaling == "per_image") return {};
  if (*scaling == "percentiles" && !is_deep(image)) {
    return "it has 8 bits, where the model's levels are for deeper values. Use the original file or, if this one is "
           "already scaled from black to white, set data.scaling=window";
  }
  if (is_deep(image) && image.type != usual) {
    return fmt::format("it holds {}, where most images hold {}, so their values may mean different things",
                       usual == Type::kFloats ? "whole numbers" : "floats",
                       usual == Type::kFloats ? "floats" : "whole numbers");
  }
  return {};
}

std::string IntensityConfig::problem_of_channels(const std::vector<std::string>& names) const {
  for (const auto& [whose, expected] :
       {std::pair("the model's", *channel_names), {"those of model.pretrained", channels_of_weights_}}) {
    if (!are_in_another_order(names, expected)) continue;
    return fmt::format("its channels are {}, where {} are {}; list them by name in data.channels", list_some(names, 8),
                       whose, list_some(expected, 8));
  }

  // Another dye may well stand in for the model's, but only the user knows which.
  if (names.size() == 1 || !planes.channels.empty() || differing_channels(names, *channel_names).empty()) return {};
  return fmt::format(
      "its channels are {}, where the model's are {}; in data.channels, list the numbers of those that stand for them",
      list_some(names, 8), list_some(*channel_names, 8));
}

void IntensityConfig::refuse_other_brightness(const std::vector<ImageTraits>& images) const {
  if (any_brightness || is_8_bit() || *scaling == "per_image" || images.empty()) return;
  if (!trained_spans) {
    if (scope()["white_level"].given().kind != Value::Kind::kNull && white_level->front() != kFullWhite) return;
    white_level.refuse(
        "the model was trained on 8-bit images, and these are deeper. Set it to the value that is white or, if that is "
        "65535, set data.any_brightness=true");
  }

  std::vector<double> spans(images.size());
  std::ranges::transform(images, spans.begin(), &ImageTraits::span);
  std::ranges::sort(spans);
  const double typical = spans[spans.size() / 2];

  constexpr double kFar = 4;
  const auto [least, greatest] = *trained_spans;
  if (typical >= least / kFar && typical <= greatest * kFar) return;
  throw InputError(
      "the values of a typical one of these images range over {:.4g}, and those of the training images over {:.4g} to "
      "{:.4g}. If they have another bit depth or exposure, give data.black_level and data.white_level for them, and "
      "set "
      "data.any_brightness=true. If they really are that {}, set only the last",
      typical, least, greatest, typical < least ? "faint" : "bright");
}

}  // namespace lockstep
