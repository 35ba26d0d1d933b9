#include "data/images/intensity.h"

#include <fmt/ranges.h>

#include <numeric>

#include "core/hash.h"
#include "core/text.h"
#include "data/images/white_level.h"

namespace lockstep {
namespace {

using Type = ImageTraits::Type;

int64_t model_channels(int64_t channels) { return channels == 1 ? 3 : channels; }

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
bool is_deep(const ImageTraits& image) { return image.type != Type::kBytes; }

/// The readable images that a model with the commonest number of channels could take.
std::vector<ImageTraits> usual_images(const std::vector<ImageTraits>& readable) {
  const auto channels_of = [](const ImageTraits& image) { return model_channels(image.channels); };
  const int64_t usual = commonest(readable, channels_of);
  return those_which(readable, [&](const ImageTraits& image) { return channels_of(image) == usual; });
}

/// Six digits, so that the stored config reads well. That is more if the levels differ only in the last ones.
Levels rounded_levels(Levels levels) {
  for (size_t c = 0; c < levels.black.size(); ++c) {
    const int decimals = std::max(0, 5 - static_cast<int>(std::floor(std::log10(levels.white[c] - levels.black[c]))));
    for (double* level : {&levels.black[c], &levels.white[c]})
      *level = parse_number<double>(fmt::format("{:.{}f}", *level, decimals)).value_or(*level);
  }
  return levels;
}

/// Why an image whose channels have these `names` cannot be given to a model with those `expected`; or nothing.
std::string order_problem(const std::vector<std::string>& names, const std::vector<std::string>& expected) {
  for (size_t c = 0; c < std::min(names.size(), expected.size()); ++c) {
    const bool is_elsewhere = names[c] != expected[c] && std::ranges::count(expected, names[c]) > 0;
    if (!is_elsewhere || parse_number<int64_t>(names[c])) continue;
    return fmt::format("its channels are {}, where the model's are {}; list them by name in data.channels",
                       list_some(names, 8), list_some(expected, 8));
  }
  return {};
}

}  // namespace

ImageTraits traits_of(const RawImage& image) {
  const Tensor& pixels = image.pixels;
  ImageTraits traits{.channels = pixels.size(2)};
  if (!image.channel_names.empty()) traits.names = hash_bytes(fmt::to_string(fmt::join(image.channel_names, "\n")));
  if (pixels.scalar_type() == at::kByte) return traits;

  const bool is_float = pixels.is_floating_point();
  if (is_float && !pixels.to(at::kFloat).isfinite().all().item<bool>())
    throw InputError("it has NaN or infinite values; replace them with a number, such as that of the background");

  traits.type = is_float ? Type::kFloats : Type::kIntegers;
  traits.holds_bytes = image.is_array && (!is_float || pixels.equal(pixels.round()));
  for (const Tensor& channel : pixels.unbind(2)) {
    const ValueRange range = measure_range(channel);
    traits.span = std::max(traits.span, range.high - range.low);
    traits.holds_bytes = traits.holds_bytes && range.least >= 0 && range.most <= 255;
  }

  // Floats that are all 0 or 1 may be meant from 0 to 1.
  if (is_float && pixels.max().item<double>() == 1) traits.holds_bytes = false;
  if (!image.is_array && model_channels(traits.channels) == 3) traits.depth = measure_depth(pixels);
  return traits;
}

Json describe_intensity(const Json& data) {
  Json facts;
  for (const char* key : {"scaling", "black_level", "white_level", "channels", "channel_names", "slices", "frames",
                          "axes", "dicom_window"}) {
    const Json value = data.value(key, Json());
    if (!value.empty() && value != "auto") facts[key] = value;
  }
  if (facts.value("scaling", "") == "per_image") facts["percentiles"] = data.at("percentiles");

  // The white level is still open in an 8-bit model that has met no 16-bit image.
  if (facts.value("scaling", "8-bit") == "8-bit") {
    const Json white = facts.value("white_level", Json(kFullWhite));
    facts["white_level"] = (white.is_array() ? white[0] : white).get<int64_t>();
  }
  return facts;
}

IntensityConfig::IntensityConfig(const Scope& scope) : Section(scope) {
  if (percentiles[0] == percentiles[1]) scope["percentiles"].complain("the two must differ");
  for (const auto& [name, list] : {std::pair{"black_level", &black_level}, {"white_level", &white_level}}) {
    if (*list && (*list)->empty()) scope[name].complain("give one number, or one for each channel");
  }
  if (channel_names && channel_names->empty()) scope["channel_names"].complain("give a name for each channel");
  if (scaling && *scaling == "per_image" && has_levels())
    scope["scaling"].complain(
        "per_image finds the levels of each image, so leave out data.black_level and data.white_level");
}

void IntensityConfig::adopt(const Json& data) {
  continues_an_8_bit_run_ =
      data.value("scaling", Json()) == "8-bit" && data.value("white_level", Json("auto")) != "auto";
}

ImageReading IntensityConfig::reading(bool legacy) const {
  // Whoever gives a window means the file's own values.
  const bool has_own_window = scaling ? *scaling == "window" : has_levels();
  DicomWindow window = has_own_window ? DicomWindow::kNever : DicomWindow::kUnlessCalibrated;
  if (dicom_window) window = *dicom_window ? DicomWindow::kAlways : DicomWindow::kNever;

  const bool has_white = is_8_bit() && white_level && !white_level->empty();
  return {.white_level = has_white ? std::llround(white_level->front()) : kFullWhite,
          .legacy = legacy,
          .for_bytes = is_8_bit(),
          .planes = planes.choice(),
          .dicom_window = window};
}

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
    if (!problem_of_names.contains(names))
      problem_of_names[names] = order_problem(read(i).channel_names, *channel_names);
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

void IntensityConfig::settle_levels(const std::vector<ImageTraits>& images, const ReadImage& read, int64_t threads) {
  const std::vector<ImageTraits> deep = those_which(images, is_deep);
  if (is_8_bit() || *scaling == "per_image" || deep.empty()) return;

  Pair spans = trained_spans ? *trained_spans : Pair{INFINITY, 0};  // A run may go on from another, with other images.
  for (const ImageTraits& image : deep)
    spans = {std::min<double>(spans[0], image.span), std::max<double>(spans[1], image.span)};
  trained_spans.replace(spans);

  if (*scaling == "percentiles" && !(black_level && white_level)) {
    const Tensor pixels = sample_pixels(std::ssize(images), [&](int64_t i) { return read(i).pixels; }, threads);
    const Levels levels = rounded_levels(levels_at_percentiles(pixels, percentiles));
    black_level.settle(levels.black);
    white_level.settle(levels.white);
    check_levels();
  }

  if (*scaling == "window") {
    constexpr double kLeastShare = 1.0 / 2000;
    constexpr int64_t kImagesTried = 32;
    const int64_t tried = std::min(kImagesTried, std::ssize(images));
    const Tensor seen =
        sample_pixels(tried, [&](int64_t i) { return scale(read(i * std::ssize(images) / tried)); }, threads);
    if (spans[1] > 0 && (seen.amax(0) - seen.amin(0)).max().item<double>() < kLeastShare) {
      white_level.refuse(fmt::format(
          "the training images show next to nothing from {} to {}. Leave the levels out, and lockstep measures them",
          fmt::join(*black_level, ", "), fmt::join(*white_level, ", ")));
    }
  }
}

int64_t IntensityConfig::input_channels() const {
  return channel_names && !is_8_bit() ? model_channels(std::ssize(*channel_names)) : 3;
}

Tensor IntensityConfig::hashed(const RawImage& image) const {
  if (is_8_bit()) return scale(image);
  return image.pixels.scalar_type() == at::kByte ? image.pixels : image.pixels.to(at::kFloat);
}

Tensor IntensityConfig::scale(const RawImage& image) const {
  const Tensor& pixels = image.pixels;
  if (is_8_bit()) return as_bytes(image, white_level ? std::llround(white_level->front()) : kFullWhite);
  if (*scaling == "per_image") return scale_to_levels(pixels, levels_at_percentiles(pixels, percentiles));
  if (pixels.scalar_type() == at::kByte) return scale_to_window(pixels, {{0}, {255}});

  const Levels levels{*black_level, *white_level};
  return *scaling == "window" ? scale_to_window(pixels, levels) : scale_to_levels(pixels, levels);
}

Tensor IntensityConfig::shown(const RawImage& image) const {
  Tensor pixels = scale(image);
  if (is_8_bit()) return pixels;
  return (composite_rgb(pixels.permute({2, 0, 1})).clamp(0, 1) * 255)
      .round()
      .to(at::kByte)
      .permute({1, 2, 0})
      .contiguous();
}

std::string IntensityConfig::in_words() const {
  if (is_8_bit() || !channel_names) return {};

  std::string text = counted(std::ssize(*channel_names), "channel");
  if (!parse_number<int64_t>(channel_names->front())) text += fmt::format(" ({})", list_some(*channel_names, 5));
  if (*scaling == "per_image") return text + " scaled image by image";
  if (!trained_spans) return text;
  return text + fmt::format(" from {:.6g} to {:.6g}", std::ranges::min(*black_level), std::ranges::max(*white_level));
}

void fit_normalisation(const Scope& data, Auto<std::vector<double>>& mean, Auto<std::vector<double>>& std,
                       int64_t channels) {
  for (const auto& [name, option] : {std::pair{"mean", &mean}, {"std", &std}}) {
    if (!*option || (*option)->size() == 1 || std::ssize(**option) == channels) continue;
    if (data[name].given().kind == Value::Kind::kList)
      option->refuse(channels == 3 ? "give one number, or three"
                                   : fmt::format("give one number, or one for each of the {} channels", channels));

    const std::vector<double>& values = **option;
    const double average = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
    option->replace(std::vector(channels, std::round(average * 1e4) / 1e4));
  }
}

}  // namespace lockstep
