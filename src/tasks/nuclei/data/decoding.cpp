#include "tasks/nuclei/data/decoding.h"

#include <fmt/ranges.h>

#include "core/error.h"
#include "core/text.h"

namespace lockstep::nuclei {
namespace {

constexpr int64_t kMostClasses = 255;

/// Converts values to a map, and throws unless they are whole numbers from 0 to `most`. `what` names them in the
/// message.
LabelMap whole_numbers(const Tensor& given, const char* what, int64_t most) {
  const Tensor values = given.to(at::kDouble);
  if (!((values >= 0) & (values <= most) & (values == values.floor())).all().item<bool>()) {
    throw InputError("its {} must be whole numbers from 0 to {}, but run from {} to {}", what, most,
                     values.min().item<double>(), values.max().item<double>());
  }
  return LabelMap(values);
}

LabelMap as_ids(const Tensor& values) { return whole_numbers(values, "ids", INT32_MAX); }
LabelMap as_classes(const Tensor& values) { return whole_numbers(values, "classes", kMostClasses); }

/// Reads a file of labels as doubles [H, W, channels].
Tensor read_values(const File& file) {
  const Tensor values = is_npy(file) ? parse_npy(file.read()).numbers : decode_labels(file.read());
  if (!values.defined() || values.dim() < 2 || values.dim() > 3) throw InputError("a map has one number per pixel");
  return (values.dim() == 2 ? values.unsqueeze(2) : values).to(at::kDouble);
}

/// Reduces [H, W, channels] to one number per pixel. Unless `may_be_coloured`, the channels must be equal.
Tensor single_channel(const Tensor& values, bool may_be_coloured) {
  const Tensor rgb = values.slice(2, 0, 3);
  const bool is_grey = (rgb == rgb.narrow(2, 0, 1)).all().item<bool>();
  if (is_grey) return rgb.select(2, 0);

  if (!may_be_coloured || rgb.size(2) != 3) {
    throw InputError("it has several channels, where a map has the values 0, 1, 2 and so on");
  }
  return rgb.matmul(at::tensor({65536.0, 256.0, 1.0}, at::kDouble));  // Each colour gets its own number.
}

/// Whether `values` is [H, W], or [H, W, channels] with 1, 3 or 4 channels.
bool has_image_shape(const Tensor& values) {
  if (!values.defined() || values.numel() == 0) return false;
  return values.dim() == 2 || (values.dim() == 3 && values.size(2) != 2 && values.size(2) <= 4);
}

Tensor round_to_bytes(const Tensor& values) {
  const Tensor floats = values.to(at::kFloat);
  const double low = floats.min().item<double>();
  const double high = floats.max().item<double>();
  if (std::isnan(low) || low < 0 || high > 255 || (high <= 1 && !floats.equal(floats.round()))) {
    throw InputError(
        "its values should run from 0 to 255, but run from {:.4g} to {:.4g}; if they are whole numbers, set "
        "data.white_level",
        low, high);
  }
  return floats.round().to(at::kByte);
}

/// Storage format 1 left out two kinds of image, and its runs go on without them.
void refuse_as_format_1(const Tensor& pixels, const std::string& bytes) {
  constexpr int kBrightestOf12Bits = 16;  // What 12 bits come to when they are read as 16 and reduced to 8.
  const int brightest = pixels.max().item<int>();
  if (brightest > 0 && brightest <= kBrightestOf12Bits) throw InputError("it is almost black");
  if (pixels.size(2) == 1 && tiff_facts(bytes).pages > 1) throw InputError("it has several pages");
}

}  // namespace

bool is_npy(const File& file) { return lowercase(file.name).ends_with(".npy"); }

Tensor as_rgb_bytes(const Tensor& values, const ImageReading& reading) {
  if (!has_image_shape(values)) {
    throw InputError(
        "it is {}, where an image is [height, width] or [height, width, 3]; of a stack, save one plane or a projection",
        values.defined() ? fmt::to_string(values.sizes().vec()) : "text");
  }
  if (values.dim() == 3 && values.size(2) == 4 && !reading.legacy && !is_plain_alpha(values)) {
    throw InputError("it has 4 channels, and lockstep reads grey or RGB; save the channels to use");
  }

  Tensor rgb = values.dim() == 2 ? values.unsqueeze(2) : values.slice(2, 0, 3);
  if (reading.white_level != kFullWhite && !rgb.is_floating_point()) rgb = to_bytes(rgb, reading.white_level);
  if (rgb.scalar_type() != at::kByte) rgb = round_to_bytes(rgb);
  return rgb.expand({-1, -1, 3}).contiguous();
}

Tensor read_image(const File& file, const ImageReading& reading, Depth* depth) {
  const std::string bytes = file.read();
  if (is_npy(file)) return as_rgb_bytes(parse_npy(bytes).numbers, reading);

  const Tensor pixels = decode_image(bytes, reading, depth);
  if (reading.legacy) refuse_as_format_1(pixels, bytes);
  return as_rgb_bytes(pixels, reading);
}

Labelling labelling_of(const Tensor& labels) {
  if (labels.size(2) == 2) return {.ids = as_ids(labels.select(2, 0)), .classes = as_classes(labels.select(2, 1))};

  // In PanNuke each class has its own ids. Where nuclei overlap, the later class wins.
  const LabelMap blank(static_cast<int32_t>(labels.size(0)), static_cast<int32_t>(labels.size(1)));
  Labelling maps{.ids = blank, .classes = blank};
  int32_t id = 0;
  for (int32_t label = 1; label < kPanNukeChannels; ++label) {
    for (const Region& region : regions_of(as_ids(labels.select(2, label - 1)))) {
      ++id;
      for (const int32_t pixel : region) {
        maps.ids[pixel] = id;
        maps.classes[pixel] = label;
      }
    }
  }
  return maps;
}

Labelling read_label_maps(const File& ids, const File& classes) {
  const bool has_class_file = !classes.name.empty();
  Labelling maps = naming(ids.name, [&] {
    const Tensor values = read_values(ids);
    if (values.size(2) == 2 && !has_class_file) return labelling_of(values);
    return Labelling{.ids = as_ids(single_channel(values, /*may_be_coloured=*/true))};
  });

  if (has_class_file) {
    maps.classes = naming(classes.name,
                          [&] { return as_classes(single_channel(read_values(classes), /*may_be_coloured=*/false)); });
  }
  return maps;
}

}  // namespace lockstep::nuclei
