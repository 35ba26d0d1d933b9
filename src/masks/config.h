// The options that nuclei and segmentation share: how images become tiles, in training and in prediction.
#pragma once

#include "core/config/section.h"
#include "data/images/intensity.h"

namespace lockstep::masks {

/// The side of every tile is a multiple of this, the greatest stride of an encoder.
inline constexpr int64_t kSideMultiple = 32;

inline int64_t round_up_side(int64_t side) { return (side + kSideMultiple - 1) / kSideMultiple * kSideMultiple; }

/// Scanners differ by this factor in the size of a pixel at one magnification.
inline constexpr double kSameResolution = 1.15;

/// An image whose resolution differs from the model's by more than this factor is not resampled to it.
inline constexpr double kGreatestShrink = 16;

inline double factor_between(double a, double b) { return std::max(a / b, b / a); }

struct TilesConfig : Section {
  TilesConfig(const Scope& scope, const char* classes_doc, size_t fewest_classes);

  /// Turns images [N, C, H, W] with black at 0 and white at 1 into what the network takes.
  [[nodiscard]] Tensor normalise(const Tensor& images) const;

  Auto<std::vector<std::string>> classes;
  Auto<int64_t> tile_size = automatic<int64_t>(
      "tile_size", within(32, 2048),
      "Side of the tiles that images are cut in, a multiple of 32; the median side, up to 256 for nuclei and 512 for "
      "segmentation.");
  Auto<double> microns_per_pixel = automatic<double>("microns_per_pixel", within(0, 1e5),
                                                     "The resolution of the training images, which slides are "
                                                     "resampled to; what their tags say, or 0 if it is not known.",
                                                     OnResume::kAllow);
  bool trust_tags =
      option("trust_tags", true, {}, "Read the resolution of labelled TIFFs from their tags.", OnResume::kAllow);
  IntensityConfig intensity{scope()};
  Auto<std::vector<double>> mean = automatic<std::vector<double>>(
      "mean", {}, "Subtracted from each channel in 0..1; that of a pretrained encoder, or 0.");
  Auto<std::vector<double>> std =
      automatic<std::vector<double>>("std", above(0), "What they are then divided by; likewise, or 1.");
};

/// For `lockstep export`: the "classes" and the "preprocessing", from the section `data` of a resolved config.
Json describe_tiles(const Json& data);

/// Tiles [N, S, S, C] of bytes or floats, as images [N, C, S, S] with black at 0 and white at 1.
inline Tensor as_images(const Tensor& tiles) {
  const Tensor images = tiles.permute({0, 3, 1, 2});
  return tiles.is_floating_point() ? images : images / 255.0;
}

struct PredictConfig : Section {
  struct Defaults {
    int64_t tile_size, batch_size, region_tiles;
  };

  PredictConfig(const Scope& scope, const Defaults& defaults);

  /// How far apart the tiles are.
  [[nodiscard]] int64_t stride() const { return tile_size - overlap; }

  [[nodiscard]] int64_t region_side() const { return region_tiles * stride(); }

  Defaults defaults;
  std::optional<double> microns_per_pixel = optional<double>(
      "microns_per_pixel", within(1e-4, 1e5),
      "The resolution of the inputs, in place of what a slide says. Other images are taken to be at the model's.",
      OnResume::kAllow);
  int64_t tile_size = option<int64_t>("tile_size", defaults.tile_size, within(64, 2048),
                                      "Side of what the network sees at once, a multiple of 32.", OnResume::kAllow);
  int64_t overlap = option<int64_t>(
      "overlap", defaults.tile_size / 4, within(0, 1024),
      "Pixels that neighbouring tiles share, a multiple of 8. Less is faster, and changes some results on the seams.",
      OnResume::kAllow);
  int64_t batch_size =
      option<int64_t>("batch_size", defaults.batch_size, at_least(1), "Tiles in one pass.", OnResume::kAllow);
  int64_t region_tiles =
      option<int64_t>("region_tiles", defaults.region_tiles, within(2, 64),
                      "Tiles along the side of what is held in memory at once; an even number.", OnResume::kAllow);
  int64_t pictures =
      option<int64_t>("pictures", 4, at_least(0), "The most overlays that are drawn of one input.", OnResume::kAllow);
};

}  // namespace lockstep::masks
