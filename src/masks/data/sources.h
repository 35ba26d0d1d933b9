// The labelled images of a dataset, which are found and measured before they are cut in tiles.
#pragma once

#include "masks/data/image_file.h"
#include "masks/data/pairs.h"
#include "masks/shapes/geojson.h"

namespace lockstep::masks {

/// One labelled image, or one labelled region of an image. Its pixels and maps are read on demand.
struct Source {
  std::string name;
  std::optional<Split> split;
  std::string stratum;
  std::string problem;  ///< Why it cannot be used; empty if it can.

  File file;                                          ///< Of the image. It is empty for a row of an array.
  std::function<RawImage()> image;                    ///< Throws an InputError if it cannot read it.
  std::function<std::optional<uint64_t>()> identify;  ///< See `ImageReader::identify`.
  std::function<Tensor()> scaled;  ///< Set if the pixels take their levels from a larger image that they are cut from.
  int64_t height = 0, width = 0;
  std::optional<double> microns_per_pixel;  ///< The resolution, if the file gives it.
  ImageTraits traits;                       ///< With no channels until its pixels have been read.

  // Its labels are in one of these three forms.

  File map, class_map;  ///< The second may have no name.

  std::function<Tensor()> row_of_maps;

  File geojson;                            ///< `measure_sources` reads this into the drawing.
  std::shared_ptr<const Drawing> drawing;  ///< All sources from one image share it.
  const Shape* region = nullptr;           ///< The one of its regions that this source is, if it has any.
  Frame frame;                             ///< Where this source lies in it.

  /// The drawing's objects, numbered from 1, and `kUnlabelled` where nothing is known.
  [[nodiscard]] LabelMap paint_drawing() const { return paint(*drawing, region, frame, height, width); }

  /// Refuses a map of another size.
  void require_fits(const LabelMap& labels) const;
};

/// One source for each row of `images`, whose labels are that row of `maps`. The caller checks the shape of those.
std::vector<Source> sources_of_rows(const NpyRows& images, const NpyRows& maps, const ImageReader& reader);

/// Opens each source that is a file, to learn its size and resolution, or else why it cannot be read. An image whose
/// drawing has regions becomes one source for each of them. If `data.microns_per_pixel` is set, an image with a
/// drawing is resampled to it.
std::vector<Source> measure_sources(std::vector<Source> sources, Objects objects, const TilesConfig& config,
                                    const ImageReader& reader);

/// The names of the classes in the drawings, in alphabetical order.
std::vector<std::string> classes_drawn(const std::vector<Source>& sources);

}  // namespace lockstep::masks
