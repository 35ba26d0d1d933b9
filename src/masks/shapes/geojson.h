// GeoJSON as QuPath reads and writes it. Its coordinates are the image's full-resolution pixels.
#pragma once

#include "core/files.h"
#include "core/json.h"
#include "masks/shapes/shape.h"

namespace lockstep::masks {

/// What the objects of a file stand for.
enum class Objects : uint8_t {
  kAreas,   ///< Each is an area of its class.
  kNuclei,  ///< Each is a nucleus. A cell gives its nucleus, and a large annotation around others is a region.
};

/// Reads a FeatureCollection, a list of features, or one feature. Shapes of the class "Region*" are the drawing's
/// regions, and those of any other class that ends in '*', such as "Ignore*", are ignored, as they are in QuPath.
/// Errors give the cause; the caller adds the file's name.
Drawing parse_geojson(std::string_view text, Objects objects);

/// Writes a FeatureCollection a feature at a time.
class GeoJsonFile {
 public:
  /// `object_type` is QuPath's: "detection", or "annotation" for shapes that can be edited with its brush.
  GeoJsonFile(const fs::path& path, std::string object_type);

  /// `number` picks the colour of the class. `measurements` is an object of numbers.
  void add(const Shape& shape, int64_t number, const Json& measurements);

  void finish();

 private:
  OpenFile file_;
  std::string object_type_;
  std::string unwritten_ = R"({"type": "FeatureCollection", "features": [)";
  const char* separator_ = "\n";
};

}  // namespace lockstep::masks
