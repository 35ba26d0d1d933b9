#include "masks/predict/canvas.h"

namespace lockstep::masks {
namespace {

/// The places from `begin` to `end` along a side, each of which is mirrored into it as often as it takes.
Tensor mirrored_places(int64_t begin, int64_t end, int64_t step, int64_t side) {
  const Tensor folded = at::arange(begin, end, step).remainder(2 * side);
  return at::minimum(folded, 2 * side - 1 - folded);
}

Tensor read_mirrored(const Tensor& pixels, const Window& window, int64_t coarser) {
  const int64_t height = pixels.size(0), width = pixels.size(1);
  if (window.top >= 0 && window.left >= 0 && window.bottom <= height && window.right <= width) {
    return pixels.slice(0, window.top, window.bottom, coarser).slice(1, window.left, window.right, coarser);
  }
  return pixels.index({mirrored_places(window.top, window.bottom, coarser, height).unsqueeze(1),
                       mirrored_places(window.left, window.right, coarser, width)});
}

std::vector<std::string> names_of_channels(const RawImage& image) {
  std::vector<std::string> names = image.channel_names;
  names.resize(image.pixels.size(2));
  for (size_t c = 0; c < names.size(); ++c) {
    const bool is_repeated = std::ranges::count(image.channel_names, names[c]) > 1;
    if (names[c].empty() || is_repeated) names[c] = std::to_string(c + 1);
  }
  return names;
}

}  // namespace

Canvas canvas_of(const std::function<RawImage(const ImageReader&)>& read, double shrink, const ImageReader& reader) {
  RawImage image = read(reader);
  const Tensor scaled = shrunk(reader.scale(image), shrink);

  // A choice of channels may also be there to keep one that would be taken for alpha.
  if (reader.chooses_channels() || image.is_dicom) {
    const RawImage whole = read(reader.for_measuring());
    if (whole.pixels.size(2) >= image.pixels.size(2)) image = whole;
  }

  return {.height = scaled.size(0),
          .width = scaled.size(1),
          .input_height = image.pixels.size(0),
          .input_width = image.pixels.size(1),
          .shrink = shrink,
          .read = std::bind_front(read_mirrored, scaled),
          .read_raw = [raw = shrunk(image.pixels, shrink)](const Window& window) { return window.of(raw); },
          .channel_names = names_of_channels(image)};
}

Canvas canvas_of(const Slide& slide, double shrink, const ImageReader& reader) {
  const auto read = [=](const Window& window, int64_t coarser) {
    return reader.scale(reader.read(slide, window, shrink, coarser));
  };
  const auto read_raw = [slide, shrink, measuring = reader.for_measuring()](const Window& window) {
    return measuring.read(slide, window, shrink).pixels;
  };
  return {.height = shrunk(slide.height(), shrink),
          .width = shrunk(slide.width(), shrink),
          .input_height = slide.height(),
          .input_width = slide.width(),
          .shrink = shrink,
          .read = read,
          .read_raw = read_raw,
          .channel_names = {"1", "2", "3"},
          .is_slide = true};
}

}  // namespace lockstep::masks
