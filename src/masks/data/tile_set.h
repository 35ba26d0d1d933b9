// The base of the datasets of nuclei and of segmentation. It cuts images and their label maps in square tiles, keeps
// them in memory if they fit, and warps them for training. A subclass finds the images, and says what the labels mean.
#pragma once

#include "data/augment/warper.h"
#include "data/data_request.h"
#include "masks/data/sources.h"

namespace lockstep::masks {

class TileSet : public Dataset {
 public:
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) override;
  void settle(const Splits& splits, const SampleIds& offered) override;
  [[nodiscard]] Json describe() const override { return {{"classes", *config_.classes}}; }
  [[nodiscard]] Tensor whole_image(int64_t id) const override;
  void place(const SampleIds& ids, int64_t threads) override;

  /// "images" [N, S, S, C] and "labels" [N, maps, S, S], and in training "warps", or else the ids as "tile".
  [[nodiscard]] TensorMap load(const Pick& pick) const override;

  struct Tile {
    size_t source;
    int64_t top, left;

    /// Tiles overlap. This is the part of this one, in its own pixels, that is in the image and in no earlier tile.
    Window own;
  };

  [[nodiscard]] const Tile& tile(int64_t id) const { return tiles_[id]; }
  [[nodiscard]] const std::vector<Source>& sources() const { return sources_; }

  /// The size of a pixel in the tiles of a source; 0 if it is not known.
  [[nodiscard]] double microns_per_pixel(const Source& source) const;

 protected:
  TileSet(DataDefaults defaults, TilesConfig& config, Augmentation& augmentation, const DataRequest& request)
      : Dataset(defaults),
        config_(config),
        augmentation_(augmentation),
        request_(request),
        reader_(config.intensity, request.legacy) {}

  struct Pixels {
    Tensor image;   ///< [S, S, C], as `ImageReader::scale` gives it.
    Tensor labels;  ///< [maps, S, S]. They are 0 outside the image.
  };

  /// Cuts the sources of one root in tiles, for `list`. An open `data.tile_size` becomes at most `largest_tile`.
  std::vector<Sample> add_sources(const fs::path& root, std::vector<Source> found, int64_t largest_tile);

  /// The labels of a whole source, as int32 [H, W, maps]. This and the next three throw an InputError for bad ones.
  [[nodiscard]] virtual Tensor read_labels(size_t source) const = 0;

  /// Takes the place of `read_labels` in `inspect`, when nothing is settled yet. Threads call it, once for each source.
  virtual Tensor survey_labels(size_t source) = 0;

  /// Notes what a tile holds, in `inspect`. Returns a hash of its labels that goes on from `seed`.
  virtual uint64_t survey_tile(int64_t id, const Tensor& labels, uint64_t seed) = 0;

  /// Makes a tile that has been cut ready to be stored. The labels must then fit in 16 bits.
  virtual void finish_tile(int64_t /*id*/, Pixels& /*pixels*/) const {}

  /// For `prepare`: augments `images` and `labels`, which are floats, if the loaded `batch` has warps. It then loses
  /// them. Labels are 0 where a warp reaches outside the tile.
  void apply_warps(TensorMap& batch, Tensor& images, Tensor& labels) const;

  /// Such as "tiles of 256 px at 0.25 microns per pixel", for `summary`.
  [[nodiscard]] std::string describe_size() const;

  /// The steps that apply if the config names none.
  [[nodiscard]] virtual Json default_augmentation() const = 0;

  /// The resolution of images that do not state theirs; 0 if it is not known.
  [[nodiscard]] virtual double usual_resolution() const { return 0; }

  /// The numbers of the sources of these tiles, each once.
  [[nodiscard]] std::vector<size_t> sources_of(const SampleIds& ids) const;

  [[nodiscard]] const DataRequest& request() const { return request_; }
  [[nodiscard]] const ImageReader& reader() const { return reader_; }
  [[nodiscard]] size_t tile_count() const { return tiles_.size(); }

 private:
  /// For each source of these tiles, its number and their places in `ids`.
  [[nodiscard]] std::vector<std::pair<size_t, std::vector<size_t>>> by_source(const SampleIds& ids) const;

  [[nodiscard]] Pixels cut(int64_t id, const Tensor& image, const Tensor& labels) const;

  [[nodiscard]] Tensor scaled_image(const Source& source) const;

  /// Decodes each source of these tiles once.
  [[nodiscard]] std::vector<Pixels> read_tiles(const SampleIds& ids, int64_t threads) const;

  /// Settles how images are scaled, and gives a `problem` to each of these sources that does not suit that.
  void examine_sources(const std::vector<size_t>& numbers, int64_t threads);

  [[nodiscard]] std::vector<ImageTraits> traits_of_sources(const std::vector<size_t>& numbers) const;
  [[nodiscard]] ReadImage reader_of_sources(const std::vector<size_t>& numbers) const;

  void settle_resolution(const SampleIds& ids);

  TilesConfig& config_;
  Augmentation& augmentation_;
  DataRequest request_;
  ImageReader reader_;
  std::vector<Source> sources_;
  std::vector<Tile> tiles_;
  std::vector<Pixels> held_;              // By id; undefined unless the set is in memory.
  std::unique_ptr<const Warper> warper_;  // Null without a training split.
};

}  // namespace lockstep::masks
