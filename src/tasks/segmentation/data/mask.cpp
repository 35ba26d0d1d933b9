#include "tasks/segmentation/data/mask.h"

#include <unordered_map>

#include "core/error.h"
#include "core/text.h"
#include "masks/data/map_file.h"

namespace lockstep::segmentation {
namespace {

/// Gives each value of `map` its place among the labels. `label_at` describes the first pixel that has the value.
Mask list_labels(LabelMap map, const std::function<Label(int32_t pixel, int32_t value)>& label_at) {
  Mask mask{.map = std::move(map)};
  std::unordered_map<int32_t, int32_t> places{{masks::kUnlabelled, 0}};
  auto last = places.begin();
  for (int32_t pixel = 0; pixel < mask.map.size(); ++pixel) {
    if (const int32_t value = mask.map[pixel]; value != last->first) {
      if (!places.contains(value)) mask.labels.push_back(label_at(pixel, value));
      last = places.try_emplace(value, static_cast<int32_t>(mask.labels.size())).first;
    }
    mask.map[pixel] = last->second;
  }
  return mask;
}

/// `values` are [H, W, channels]. `shown` are the colours of a palette image, [H, W, 3], or are undefined.
Mask mask_of_values(const Tensor& values, const Tensor& shown = {}) {
  if (!masks::is_grey(values)) {
    if (values.size(2) != 3 && values.size(2) != 4) {
      throw InputError("it has {} channels, where a mask has one value or one colour for each pixel", values.size(2));
    }
    constexpr int kDarkestColour = 16;
    const Tensor planes = values.narrow(2, 0, 3);
    if (planes.max().item<double>() < kDarkestColour && (planes != 0).sum(2).max().item<int64_t>() > 1) {
      throw InputError(
          "it has small numbers in several planes, like the masks of a stack. A mask has one plane, for the slice or "
          "the projection that the model sees");
    }
    return list_labels(masks::whole_numbers(masks::packed_colours(values), "colours", 0xFFFFFF),
                       [](int32_t, int32_t value) { return Label{.colour = value}; });
  }

  const Tensor numbers = values.select(2, 0).to(at::kDouble);
  LabelMap map = masks::whole_numbers(numbers.clamp_min(0), "values", INT32_MAX);
  map.tensor().masked_fill_(numbers < 0, masks::kUnlabelled);
  return list_labels(std::move(map), [&](int32_t pixel, int32_t value) {
    if (!shown.defined()) return Label{.number = value};
    const Tensor colour = shown[pixel / shown.size(1)][pixel % shown.size(1)].reshape({1, 1, 3});
    return Label{.number = value, .colour = masks::packed_colours(colour).item<int64_t>()};
  });
}

/// JPEG blurs a mask's values. Only black and white lie far enough apart to be told from that.
Tensor black_or_white(const Tensor& pixels) {
  constexpr double kMostBetween = 0.02;
  const Tensor values = pixels.to(at::kFloat);
  const Tensor is_white = values.mean(2, /*keepdim=*/true) > 127.5;
  const Tensor is_between = (values - 255 * is_white).abs().amax(2) > 64;
  const bool is_faint = !is_white.any().item<bool>() && values.max().item<double>() > 0;
  if (is_faint || is_between.to(at::kFloat).mean().item<double>() > kMostBetween) {
    throw InputError("JPEG does not keep labels exact, so it can hold only a black and white mask; save it as PNG");
  }
  return 255 * is_white;
}

Mask mask_of_drawing(const masks::Source& source) {
  const std::vector<masks::Shape>& objects = source.drawing->objects;
  const auto unclassified = std::ranges::count(objects, "", &masks::Shape::name);
  if (unclassified > 0 && unclassified < std::ssize(objects)) {
    throw InputError("{} of its {} no class. Give each one; Region* marks the part of an image that is labelled",
                     unclassified, counted(std::ssize(objects), "shape has", "shapes have"));
  }

  // All objects of a class get the number of the first.
  std::map<std::string, int32_t> firsts;
  std::vector<int32_t> numbers{0};
  for (const masks::Shape& object : objects) {
    numbers.push_back(firsts.try_emplace(object.name, static_cast<int32_t>(numbers.size())).first->second);
  }
  LabelMap map = source.paint_drawing();
  for (int32_t& value : map.values) value = value > 0 ? numbers[value] : value;

  return list_labels(std::move(map), [&](int32_t, int32_t value) {
    if (value == 0) return Label{};
    return Label{.name = unclassified > 0 ? kForeground : objects[value - 1].name};
  });
}

}  // namespace

std::string Label::colour_text() const {
  const int64_t grey = number.value_or(INT32_MAX);
  return colour || grey <= 255 ? fmt::format("#{:06x}", colour.value_or(grey * 0x010101)) : "";
}

std::string Label::text() const {
  if (is_drawn()) return name;
  return number ? std::to_string(*number) : colour_text();
}

bool Label::is_called(const std::string& value) const {
  return value == text() || (value.starts_with('#') && lowercase(value) == colour_text());
}

LabelMap Mask::translated(const std::vector<int32_t>& values) const {
  LabelMap result = map;
  for (int32_t& value : result.values) value = value == 0 ? 0 : values[value - 1];
  return result;
}

Mask read_mask(const File& file) {
  return naming(file.name, [&] {
    const std::string ending = lowercase(fs::path(file.name).extension().string());
    if (ending == ".jpg" || ending == ".jpeg") return mask_of_values(black_or_white(decode_image(file.read())));
    if (ending == ".bmp" || ending == ".gif") return mask_of_values(decode_image(file.read()));

    // An image of single bytes that shows in three channels has a palette.
    const Tensor values = masks::read_map_file(file, /*legacy=*/false);
    const bool may_have_palette = !masks::is_npy(file) && values.size(2) == 1 && values.min().item<double>() >= 0 &&
                                  values.max().item<double>() <= 255;
    const Tensor shown = may_have_palette ? decode_raw_image(file.read(), {.for_bytes = false}).pixels : values;
    return mask_of_values(values, may_have_palette && shown.size(2) == 3 ? shown : Tensor());
  });
}

Mask read_mask(const masks::Source& source) {
  if (source.drawing) return mask_of_drawing(source);

  const Tensor row = source.row_of_maps ? source.row_of_maps().to(at::kDouble) : Tensor();
  Mask mask = row.defined() ? mask_of_values(row.dim() == 2 ? row.unsqueeze(2) : row) : read_mask(source.map);
  source.require_fits(mask.map);
  return mask;
}

}  // namespace lockstep::segmentation
