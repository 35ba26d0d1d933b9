#include "data/images/intensity.h"

#include <fmt/ranges.h>

#include <numeric>

#include "core/text.h"

namespace lockstep {
namespace {

/// Six digits, so that the stored config reads well. That is more if the levels differ only in the last ones.
Levels rounded_levels(Levels levels) {
  for (size_t c = 0; c < levels.black.size(); ++c) {
    const int decimals = std::max(0, 5 - static_cast<int>(std::floor(std::log10(levels.white[c] - levels.black[c]))));
    for (double* level : {&levels.black[c], &levels.white[c]})
      *level = parse_number<double>(fmt::format("{:.{}f}", *level, decimals)).value_or(*level);
  }
  return levels;
}

}  // namespace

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
  if (data.value("channel_names", Json()).is_array()) data.at("channel_names").get_to(channels_of_weights_);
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

void IntensityConfig::settle_levels(const std::vector<ImageTraits>& images, const ReadImage& read, int64_t threads) {
  if (is_8_bit() || *scaling == "per_image" || std::ranges::none_of(images, &ImageTraits::is_deep)) return;

  Pair spans = trained_spans ? *trained_spans : Pair{INFINITY, 0};  // A run may go on from another, with other images.
  for (const ImageTraits& image : images) {
    if (image.is_deep()) spans = {std::min<double>(spans[0], image.span), std::max<double>(spans[1], image.span)};
  }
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
  if (is_8_bit()) return white_level ? fmt::format("reduced to 8 bits with white at {}", white_level->front()) : "";
  if (!channel_names) return {};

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
