// Covers a large field with overlapping tiles, and joins what was found in them, so that each object is there once.
#pragma once

#include "tasks/detection/object_set.h"

namespace lockstep::detection {

/// Tiles of one size along one axis. They overlap by at least half, so an object of up to half a tile lies wholly in
/// the tile whose centre is nearest.
class TileAxis {
 public:
  /// A tile is no longer than the field.
  TileAxis(int64_t field, int64_t tile);

  [[nodiscard]] int64_t field() const { return field_; }
  [[nodiscard]] int64_t tile() const { return tile_; }
  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] int64_t start(int64_t number) const;

 private:
  int64_t field_, tile_, count_;
};

/// The tiles are numbered row by row.
struct TileGrid {
  TileAxis y, x;

  [[nodiscard]] int64_t count() const { return y.count() * x.count(); }
};

/// `found` has the boxes of each tile, as shares of that tile. The result has them as shares of the field.
///
/// Boxes of neighbouring tiles are one object if they agree in the part that both tiles show. It counts only if a tile
/// has it near its middle, and gets the best score of such tiles. Its box is from a tile that shows all of it, or else
/// the extent of its parts.
std::vector<Object> join_tiles(const TileGrid& grid, const std::vector<std::vector<Object>>& found);

}  // namespace lockstep::detection
