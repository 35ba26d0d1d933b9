#include "masks/shapes/geojson.h"

#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "report/picture.h"

namespace lockstep::masks {
namespace {

/// The value of `key`, or null if there is none or `json` is no object.
const Json& member_of(const Json& json, const char* key) {
  static const Json kNull;
  return json.contains(key) ? json[key] : kNull;
}

Ring read_ring(const Json& corners) {
  if (!corners.is_array() || corners.size() < 3) throw InputError("a ring needs a list of three corners or more");

  Ring ring;
  for (const Json& corner : corners) {
    const bool fits = corner.is_array() && corner.size() >= 2 && corner[0].is_number() && corner[1].is_number();
    if (!fits) throw InputError("a corner needs two numbers, x and y");
    ring.push_back(checked_point(corner[0], corner[1]));
  }
  return ring;
}

void add_polygon(const Json& rings, Shape& shape) {
  Polygon polygon;
  for (const Json& ring : rings) polygon.push_back(read_ring(ring));
  if (!polygon.empty()) shape.polygons.push_back(std::move(polygon));
}

void add_geometry(const Json& geometry, Shape& shape) {
  const Json& type = member_of(geometry, "type");
  const Json& coordinates = member_of(geometry, "coordinates");
  if (type == "GeometryCollection") {
    for (const Json& part : member_of(geometry, "geometries")) add_geometry(part, shape);
  } else if (type == "MultiPolygon" && coordinates.is_array()) {
    for (const Json& rings : coordinates) add_polygon(rings, shape);
  } else if (type == "Polygon" && coordinates.is_array()) {
    add_polygon(coordinates, shape);
  } else {
    throw InputError("it is {}, and only polygons have an area; delete it, or draw it as one",
                     type.is_string() ? "a " + text_of(type) : "no geometry");
  }
}

/// A class that is derived from another, such as "Tumor: Positive", has a list of "names".
std::string class_of_feature(const Json& properties) {
  const Json& given = member_of(properties, "classification");
  const Json& name = given.is_object() ? member_of(given, given.contains("names") ? "names" : "name") : given;

  std::vector<std::string> parts;
  for (const Json& part : name) parts.push_back(text_of(part));
  return fmt::format("{}", fmt::join(parts, ": "));
}

/// Up to QuPath 0.2 the kind of an object was its "id", and in 0.3 its "object_type".
bool is_annotation(const Json& feature) {
  const Json& properties = member_of(feature, "properties");
  return member_of(properties, "objectType") == "annotation" || member_of(properties, "object_type") == "annotation" ||
         member_of(feature, "id") == "PathAnnotationObject";
}

/// Appends the features of a collection, a list or a feature, with those that are nested in them.
void gather_features(const Json& json, std::vector<const Json*>& features) {
  if (json.is_array()) {
    for (const Json& item : json) gather_features(item, features);
  } else if (member_of(json, "features").is_array()) {
    gather_features(json["features"], features);
  } else if (json.contains("geometry")) {
    features.push_back(&json);
    const Json& children = member_of(member_of(json, "properties"), "childObjects");
    if (children.is_array()) gather_features(children, features);
  } else {
    throw InputError("it is not GeoJSON, which has features, each with a geometry");
  }
}

/// In QuPath, cells are detected within an annotation, and a missed nucleus is added as one. The first kind is told by
/// its size, and by the other objects within it. It becomes a region.
void move_parents_to_regions(Drawing& drawing, const std::vector<bool>& annotations) {
  constexpr double kTimesTheUsualArea = 10;
  std::vector<double> areas;
  std::vector<Point> centres;
  for (const Shape& object : drawing.objects) {
    const Box box = object.box();
    areas.push_back(box.area());
    centres.push_back({(box.left + box.right) / 2, (box.top + box.bottom) / 2});
  }
  std::vector<double> sorted = areas;
  std::ranges::sort(sorted);

  const auto is_parent = [&](size_t i) {
    if (!annotations[i] || areas[i] <= kTimesTheUsualArea * sorted[(sorted.size() - 1) / 2]) return false;
    return std::ranges::any_of(
        centres, [&](const Point& centre) { return &centre != &centres[i] && drawing.objects[i].holds(centre); });
  };

  std::vector<Shape> nuclei;
  for (size_t i = 0; i < areas.size(); ++i) {
    (is_parent(i) ? drawing.regions : nuclei).push_back(std::move(drawing.objects[i]));
  }
  drawing.objects = std::move(nuclei);
}

Json rings_of(const Polygon& polygon) {
  const auto in_hundredths = [](double value) { return std::round(value * 100) / 100; };
  Json rings = Json::array();
  for (const Ring& ring : polygon) {
    Json corners = Json::array();
    for (const auto& [x, y] : ring) corners.push_back({in_hundredths(x), in_hundredths(y)});
    corners.push_back(corners[0]);
    rings.push_back(std::move(corners));
  }
  return rings;
}

Json geometry_of(const Shape& shape) {
  Json polygons = Json::array();
  for (const Polygon& polygon : shape.polygons) polygons.push_back(rings_of(polygon));
  if (polygons.size() == 1) return {{"type", "Polygon"}, {"coordinates", std::move(polygons[0])}};
  return {{"type", "MultiPolygon"}, {"coordinates", std::move(polygons)}};
}

}  // namespace

Drawing parse_geojson(std::string_view text, Objects objects) {
  require_shallow_json(text);
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded()) {
    const bool has_nan = text.find("NaN") != std::string_view::npos;
    throw InputError("it is not valid JSON{}", has_nan ? ". Some of its measurements are NaN, so export it without them"
                                                       : ", or it is cut short");
  }
  std::vector<const Json*> features;
  gather_features(json, features);

  Drawing drawing;
  std::vector<bool> annotations;  // For each of the objects.
  for (size_t i = 0; i < features.size(); ++i) {
    const Json& feature = *features[i];
    const bool is_cell = objects == Objects::kNuclei && member_of(feature, "nucleusGeometry").is_object();
    Shape shape{.name = class_of_feature(member_of(feature, "properties"))};
    try {
      add_geometry(feature[is_cell ? "nucleusGeometry" : "geometry"], shape);
    } catch (const InputError& error) {
      throw InputError("feature {}: {}", i + 1, error.what());
    }
    if (shape.polygons.empty()) continue;

    if (shape.name.ends_with('*')) {
      (lowercase(shape.name) == "region*" ? drawing.regions : drawing.ignored).push_back(std::move(shape));
    } else {
      drawing.objects.push_back(std::move(shape));
      annotations.push_back(is_annotation(feature));
    }
  }

  if (objects == Objects::kNuclei) {
    // A region that the user has marked outranks the annotations within which cells were once detected.
    const size_t marked = drawing.regions.size();
    move_parents_to_regions(drawing, annotations);
    if (marked > 0) drawing.regions.resize(marked);
  }
  drawing.sort_objects();
  return drawing;
}

GeoJsonFile::GeoJsonFile(const fs::path& path, std::string object_type)
    : file_(path, OpenFile::Mode::kReplace), object_type_(std::move(object_type)) {}

void GeoJsonFile::add(const Shape& shape, int64_t number, const Json& measurements) {
  const Json properties = {{"objectType", object_type_},
                           {"classification", {{"name", shape.name}, {"color", colour_of(number)}}},
                           {"measurements", measurements}};
  unwritten_ += std::exchange(separator_, ",\n");
  unwritten_ += to_text({{"type", "Feature"}, {"geometry", geometry_of(shape)}, {"properties", properties}});

  constexpr size_t kBytesInOneWrite = 1 << 20;
  if (unwritten_.size() >= kBytesInOneWrite) file_.write(std::exchange(unwritten_, {}));
}

void GeoJsonFile::finish() { file_.write(std::exchange(unwritten_, {}) + "\n]}\n"); }

}  // namespace lockstep::masks
