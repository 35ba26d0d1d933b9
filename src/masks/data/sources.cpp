#include "masks/data/sources.h"

#include <future>
#include <set>

#include "core/error.h"
#include "core/threads.h"

namespace lockstep::masks {
namespace {

/// A labelled part of a slide is held in memory whole, so it may have no more pixels than 16,384 x 16,384.
constexpr int64_t kMostPixelsOfSlide = 1 << 28;

/// An image that was drawn on, at the resolution that it is trained at.
struct DrawnImage {
  int64_t height, width;
  double shrink;
  std::optional<double> microns_per_pixel;
  std::function<RawImage(const Window&)> read;
  std::function<Tensor(const Window&)> read_scaled;  ///< As `Source::scaled`.
};

/// By how much an image with the `stated` resolution is made smaller. One that is near the model's is left as it is.
double shrink_to_train(std::optional<double> stated, const TilesConfig& config) {
  const double wanted = config.microns_per_pixel ? *config.microns_per_pixel : 0;
  if (!stated || !config.trust_tags || wanted == 0) return 1;

  const double factor = factor_between(wanted, *stated);
  return factor > kSameResolution && factor <= kGreatestShrink ? wanted / *stated : 1;
}

void require_drawn_on(const Drawing& drawing, int64_t height, int64_t width) {
  const auto [drawn_width, drawn_height] = drawing.image_size;
  if (drawn_width > 0 && drawn_height > 0 && (drawn_width != width || drawn_height != height)) {
    throw InputError("it has {} x {} pixels, but its shapes were drawn on {} x {}", width, height, drawn_width,
                     drawn_height);
  }

  for (const std::vector<Shape>* shapes : {&drawing.regions, &drawing.objects}) {
    for (const Shape& shape : *shapes) {
      if (shape.polygons.empty()) continue;
      const Box box = shape.box();
      const bool is_outside = box.left > static_cast<double>(width) || box.top > static_cast<double>(height) ||
                              box.right < 0 || box.bottom < 0;
      if (!is_outside) continue;
      throw InputError("it has {} x {} pixels, but one of its shapes lies outside them, at ({:.0f}, {:.0f})", width,
                       height, box.left, box.top);
    }
  }
}

DrawnImage open_drawn_image(const Source& source, const TilesConfig& config, const ImageReader& reader) {
  const std::optional<Slide> slide = reader.open_slide(source.file);
  const RawImage whole = slide ? RawImage{.microns_per_pixel = slide->microns_per_pixel()} : reader.read(source.file);
  const int64_t height = slide ? slide->height() : whole.pixels.size(0);
  const int64_t width = slide ? slide->width() : whole.pixels.size(1);
  require_drawn_on(*source.drawing, height, width);

  // A slide is opened anew for each reading, since an open one keeps a file and a cache of its tiles.
  const double shrink = shrink_to_train(whole.microns_per_pixel, config);
  const auto read = [file = source.file, is_slide = slide.has_value(), shrink, reader](const Window& window) {
    if (is_slide) return reader.read(Slide(file.holder), window, shrink);

    RawImage image = reader.read(file);
    image.pixels = window.of(shrunk(image.pixels, shrink)).contiguous();
    return image;
  };

  DrawnImage image{.height = shrunk(height, shrink), .width = shrunk(width, shrink), .shrink = shrink, .read = read};
  if (reader.scales_each_image()) {
    image.read_scaled = [file = source.file, shrink, reader](const Window& window) {
      return window.of(shrunk(reader.scale(reader.read(file)), shrink)).contiguous();
    };
  }
  if (whole.microns_per_pixel) image.microns_per_pixel = *whole.microns_per_pixel * shrink;
  return image;
}

/// The pixels of `image` that the box around a region covers.
Window window_around(const Shape& region, const DrawnImage& image) {
  const auto edge = [&](double place, int64_t least, int64_t most) {
    return std::clamp<int64_t>(std::llround(place / image.shrink), least, most);
  };
  const Box box = region.box();
  const int64_t top = edge(box.top, 0, image.height - 1);
  const int64_t left = edge(box.left, 0, image.width - 1);
  return {top, left, edge(box.bottom, top + 1, image.height), edge(box.right, left + 1, image.width)};
}

/// The part of a drawn image that lies in `window`.
Source part_of(Source source, const DrawnImage& image, const Window& window) {
  source.height = window.height();
  source.width = window.width();
  if (source.height * source.width > kMostPixelsOfSlide) {
    throw InputError(
        "{} x {} pixels are too many to train on. In QuPath, draw annotations of the class Region* around the parts "
        "whose labels you have checked, each up to 16,384 pixels a side",
        source.width, source.height);
  }

  source.microns_per_pixel = image.microns_per_pixel;
  source.frame = {.top = static_cast<double>(window.top) * image.shrink,
                  .left = static_cast<double>(window.left) * image.shrink,
                  .shrink = image.shrink};
  source.image = std::bind_front(image.read, window);
  if (image.read_scaled) source.scaled = std::bind_front(image.read_scaled, window);
  return source;
}

std::vector<Source> measure_source(Source source, Objects objects, const TilesConfig& config,
                                   const ImageReader& reader) {
  source.identify = [file = source.file, reader] { return reader.identify(file); };
  if (const File& file = source.geojson; !file.name.empty()) {
    source.drawing = std::make_shared<Drawing>(naming(file.name, [&] { return parse_geojson(file.read(), objects); }));
  }

  if (!source.drawing) {
    source.image = [file = source.file, reader] { return reader.read(file); };
    const RawImage image = source.image();
    source.height = image.pixels.size(0);
    source.width = image.pixels.size(1);
    source.microns_per_pixel = image.microns_per_pixel;
    source.traits = traits_of(image);
    return {source};
  }

  // Whichever part of an image is labelled, and at whichever resolution, it is known as that image. Its regions share
  // one hash, which the first to be asked computes.
  const auto identify = [file = source.file, reader] { return reader.identify_whole(file); };
  source.identify = [identity = std::async(std::launch::deferred, identify).share()] { return identity.get(); };

  const DrawnImage image = open_drawn_image(source, config, reader);
  if (source.drawing->regions.empty()) return {part_of(source, image, {.bottom = image.height, .right = image.width})};

  std::vector<Source> parts;
  for (const Shape& region : source.drawing->regions) {
    parts.push_back(part_of(source, image, window_around(region, image)));
    parts.back().region = &region;
    parts.back().name += fmt::format(" region {}", parts.size());
  }
  return parts;
}

}  // namespace

void Source::require_fits(const LabelMap& labels) const {
  if (labels.height == height && labels.width == width) return;
  throw InputError("it has {} x {} pixels, but its map has {} x {}", width, height, labels.width, labels.height);
}

std::vector<Source> sources_of_rows(const NpyRows& images, const NpyRows& maps, const ImageReader& reader) {
  const auto pixels = std::make_shared<NpyRows>(images);
  const auto labels = std::make_shared<NpyRows>(maps);
  const Tensor first = naming(images.file().name, [&] { return reader.read(images, /*row=*/0).pixels; });

  std::vector<Source> sources(images.shape()[0]);
  for (int64_t row = 0; row < std::ssize(sources); ++row) {
    sources[row] = {.name = fmt::format("{}[{}]", images.file().name, row),
                    .image = [pixels, row, reader] { return reader.read(*pixels, row); },
                    .identify = [pixels, row, reader] { return reader.identify(*pixels, row); },
                    .height = first.size(0),
                    .width = first.size(1),
                    .row_of_maps = [labels, row] { return (*labels)[row]; }};
  }
  return sources;
}

std::vector<Source> measure_sources(std::vector<Source> sources, Objects objects, const TilesConfig& config,
                                    const ImageReader& reader) {
  std::vector<std::vector<Source>> parts(sources.size());
  parallel_each(std::ssize(sources), usable_cores(), [&](int64_t i) {
    Source& source = sources[i];
    try {
      if (!source.image && source.problem.empty()) parts[i] = measure_source(source, objects, config, reader);
    } catch (const InputError& error) {
      source.problem = error.what();
    }
    if (parts[i].empty()) parts[i].push_back(std::move(source));
  });

  std::vector<Source> measured;
  for (std::vector<Source>& own : parts) std::ranges::move(own, std::back_inserter(measured));
  return measured;
}

std::vector<std::string> classes_drawn(const std::vector<Source>& sources) {
  std::set<const Drawing*> seen{nullptr};
  std::set<std::string> names;
  for (const Source& source : sources) {
    if (!seen.insert(source.drawing.get()).second) continue;
    for (const Shape& object : source.drawing->objects) names.insert(object.name);
  }
  names.erase("");
  return {names.begin(), names.end()};
}

}  // namespace lockstep::masks
