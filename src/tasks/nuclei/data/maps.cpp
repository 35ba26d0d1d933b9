#include "tasks/nuclei/data/maps.h"

#include "core/error.h"
#include "core/text.h"
#include "masks/data/map_file.h"

namespace lockstep::nuclei {
namespace {

constexpr int64_t kMostClasses = 255;

LabelMap as_ids(const Tensor& values) { return masks::whole_numbers(values, "ids", INT32_MAX); }
LabelMap as_classes(const Tensor& values) { return masks::whole_numbers(values, "classes", kMostClasses); }

/// Reduces [H, W, channels] to one number per pixel. Unless `may_be_coloured`, the channels must be equal.
Tensor single_channel(const Tensor& values, bool may_be_coloured) {
  if (masks::is_grey(values)) return values.select(2, 0);

  if (!may_be_coloured || values.size(2) < 3) {
    throw InputError("it has several channels, where a map has the values 0, 1, 2 and so on");
  }
  return masks::packed_colours(values);
}

/// If `classes` has no name, `ids` may hold the classes as a second channel, and otherwise there are none.
Labelling read_label_maps(const File& ids, const File& classes, bool legacy) {
  const bool has_class_file = !classes.name.empty();
  Labelling maps = naming(ids.name, [&] {
    const Tensor values = masks::read_map_file(ids, legacy);
    if (values.size(2) == 2 && !has_class_file) return labelling_of(values);
    return Labelling{.ids = as_ids(single_channel(values, /*may_be_coloured=*/true))};
  });

  if (has_class_file) {
    maps.classes = naming(classes.name, [&] {
      return as_classes(single_channel(masks::read_map_file(classes, legacy), /*may_be_coloured=*/false));
    });
  }
  return maps;
}

/// An object with no class gets 0, unless there are no classes to choose from.
Labelling labelling_of_drawing(const masks::Source& source, const std::vector<std::string>& classes) {
  const bool has_one_class = classes == std::vector<std::string>{kOnlyClass};
  std::vector<int32_t> labels{0};  // By id.
  for (const masks::Shape& object : source.drawing->objects) {
    // While the classes have no names, a shape's class is its number.
    if (classes.empty() || (has_one_class && object.name == "1")) {
      labels.push_back(parse_number<uint8_t>(object.name).value_or(0));
      continue;
    }

    const auto found = std::ranges::find(classes, object.name);
    if (found == classes.end() && !object.name.empty()) {
      throw InputError("{} has the class '{}', which is not in data.classes; {}", source.geojson.name, object.name,
                       suggest(object.name, classes));
    }
    labels.push_back(object.name.empty() ? 0 : 1 + static_cast<int32_t>(found - classes.begin()));
  }

  Labelling maps{.ids = source.paint_drawing()};
  if (std::ranges::max(labels) == 0 || has_one_class) return maps;
  maps.classes = maps.ids;
  for (int32_t& value : maps.classes.values) value = labels[std::max(0, value)];
  return maps;
}

}  // namespace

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

Labelling read_labelling(const masks::Source& source, const std::vector<std::string>& classes, bool legacy) {
  if (source.drawing) return labelling_of_drawing(source, classes);
  return source.row_of_maps ? labelling_of(source.row_of_maps())
                            : read_label_maps(source.map, source.class_map, legacy);
}

}  // namespace lockstep::nuclei
