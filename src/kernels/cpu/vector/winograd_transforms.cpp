#include "kernels/cpu/vector/winograd_transforms.h"

#include "kernels/cpu/vector/winograd_schemes.h"

// NOLINTBEGIN(readability-redundant-parentheses): it sees some around every table that is a template argument.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

template <const auto& kTable>
constexpr int kOuts = kTable.size();
template <const auto& kTable>
constexpr int kIns = kTable[0].size();

/// The column at which a row's sum starts: one with a factor of 1 if there is any, and otherwise the first that is not
/// 0.
template <size_t kColumns>
constexpr size_t first_term(const std::array<float, kColumns>& row) {
  const auto* one = std::ranges::find(row, 1.0F);
  return (one != row.end() ? one : std::ranges::find_if(row, [](float factor) { return factor != 0; })) - row.begin();
}

/// Adds the rest of a row's terms to `sum`. The recursion unrolls the row at compile time.
template <const auto& kTable, int kRow, int kColumn = 0>
HWY_INLINE Vec add_other_terms(Vec sum, const std::array<Vec, kIns<kTable>>& in) {
  if constexpr (kColumn == kIns<kTable>) {
    return sum;
  } else {
    constexpr float kFactor = kColumn == first_term(kTable[kRow]) ? 0 : kTable[kRow][kColumn];
    if constexpr (kFactor == 1) {
      sum += in[kColumn];
    } else if constexpr (kFactor == -1) {
      sum -= in[kColumn];
    } else if constexpr (kFactor > 0) {
      sum = fma(broadcast(kFactor), in[kColumn], sum);
    } else if constexpr (kFactor < 0) {
      sum = hn::NegMulAdd(broadcast(-kFactor), in[kColumn], sum);
    }
    return add_other_terms<kTable, kRow, kColumn + 1>(sum, in);
  }
}

/// Multiplies the table with `in`, and calls `write(row, sum)` for each row. The table's zeros and ones cost no
/// multiplication.
template <const auto& kTable, int kRow = 0, class Write>
HWY_INLINE void apply_table(const std::array<Vec, kIns<kTable>>& in, const Write& write) {
  if constexpr (kRow < kOuts<kTable>) {
    constexpr size_t kFirst = first_term(kTable[kRow]);
    constexpr float kFactor = kTable[kRow][kFirst];
    write(kRow, add_other_terms<kTable, kRow>(kFactor == 1 ? in[kFirst] : broadcast(kFactor) * in[kFirst], in));
    apply_table<kTable, kRow + 1>(in, write);
  }
}

/// Computes table * tile * table^T. `read(i, j)` gives the tile, and `write(i, j, value)` takes the result.
template <const auto& kTable, class Read, class Write>
HWY_INLINE void transform_tile(const Read& read, const Write& write) {
  std::array<std::array<Vec, kIns<kTable>>, kOuts<kTable>> half;
#pragma GCC unroll 1
  for (int i = 0; i < kIns<kTable>; ++i) {
    std::array<Vec, kIns<kTable>> row;
#pragma GCC unroll 9
    for (int j = 0; j < kIns<kTable>; ++j) row[j] = read(i, j);
    apply_table<kTable>(row, [&](int j, Vec value) HWY_ATTR { half[j][i] = value; });
  }

#pragma GCC unroll 1
  for (int j = 0; j < kOuts<kTable>; ++j) {
    apply_table<kTable>(half[j], [&](int i, Vec value) HWY_ATTR { write(i, j, value); });
  }
}

/// Walks over tiles of kSide x kSide pixels, and knows where the pixels of the current one lie in the map.
template <int kSide>
class TileWalk {
 public:
  TileWalk(const MapShape& map, const Tiling& tiling, int64_t first, int64_t step, int64_t padding)
      : map_(map),
        tiling_(tiling),
        step_(step),
        padding_(padding),
        across_(first % tiling.across),
        down_(first / tiling.across % tiling.down) {
    enter_grid(first / (tiling.across * tiling.down));
    place_rows();
    place_columns();
  }

  /// The index of the first channel of the current tile's pixel (i, j). It is negative outside the map.
  [[nodiscard]] HWY_INLINE int64_t offset(int i, int j) const { return rows_[i] + columns_[j]; }

  /// The distance from a pixel to the same pixel of the next tile, unless that tile starts a new row.
  [[nodiscard]] int64_t stride() const { return step_ * tiling_.dilation * map_.channels; }

  HWY_INLINE void advance() {
    if (++across_ == tiling_.across) {
      across_ = 0;
      if (++down_ == tiling_.down) {
        down_ = 0;
        enter_grid(grid_ + 1);
      }
      place_rows();
    }
    place_columns();
  }

 private:
  static constexpr int64_t kOutside = -(int64_t{1} << 60);

  void enter_grid(int64_t grid) {
    const int64_t dilation = tiling_.dilation;
    grid_ = grid;
    image_ = grid / (dilation * dilation);
    top_ = grid / dilation % dilation;
    left_ = grid % dilation;
  }

  void place_rows() {
    for (int i = 0; i < kSide; ++i) {
      const int64_t y = top_ + (down_ * step_ - padding_ + i) * tiling_.dilation;
      rows_[i] = y >= 0 && y < map_.height ? (image_ * map_.height + y) * map_.width * map_.channels : kOutside;
    }
  }

  HWY_INLINE void place_columns() {
#pragma GCC unroll 9
    for (int j = 0; j < kSide; ++j) {
      const int64_t x = left_ + (across_ * step_ - padding_ + j) * tiling_.dilation;
      columns_[j] = x >= 0 && x < map_.width ? x * map_.channels : kOutside;
    }
  }

  MapShape map_;
  Tiling tiling_;
  int64_t step_, padding_, across_, down_;
  int64_t grid_ = 0, image_ = 0, top_ = 0, left_ = 0;
  std::array<int64_t, kSide> rows_{};
  std::array<int64_t, kSide> columns_{};
};

// A tile is too scattered for the hardware prefetcher, so the next two functions prefetch the following tile as they
// go.

template <class T, const auto& kTable, int kStep, int kPadding>
void tiles_to_points(const void* x, const MapShape& map, const Tiling& tiling, Range tiles, Range channels,
                     const Points& to) {
  TileWalk<kIns<kTable>> tile(map, tiling, tiles.first, kStep, kPadding);
  const int64_t point_stride = to.point_stride;
  const int64_t next_tile = tile.stride();

  for (int64_t row = 0; row < tiles.count; ++row, tile.advance()) {
    for (int64_t done = 0; done < channels.count; done += kChannelBlock) {
      const T* source = static_cast<const T*>(x) + channels.first + done;
      float* const points = to.row(0, row, done);
      for_each_vector(std::min(kChannelBlock, channels.count - done), [&](auto part) {
        transform_tile<kTable>(
            [&](int i, int j) {
              const int64_t offset = tile.offset(i, j);
              if (HWY_UNLIKELY(offset < 0)) return zeros();
              __builtin_prefetch(source + part.at + offset + next_tile);
              return part.load(source + offset);
            },
            [=](int i, int j, Vec value) { store(value, points + (i * kOuts<kTable> + j) * point_stride + part.at); });
      });
    }
  }
}

template <class T, const auto& kTable>
void points_to_tiles(const Points& from, const MapShape& map, const Tiling& tiling, Range tiles, Range channels,
                     const Finish& given, void* results) {
  T* const y = static_cast<T*>(results);
  TileWalk<kOuts<kTable>> tile(map, tiling, tiles.first, kOuts<kTable>, /*padding=*/0);
  const Finish finish = given;
  const int64_t point_stride = from.point_stride;
  const int64_t next_tile = tile.stride();

  for (int64_t row = 0; row < tiles.count; ++row, tile.advance()) {
    for (int64_t done = 0; done < channels.count; done += kChannelBlock) {
      const float* points = from.row(0, row, done);
      const int64_t channel = channels.first + done;
      for_each_vector(std::min(kChannelBlock, channels.count - done), [&](auto part) {
        transform_tile<kTable>(
            [=](int i, int j) { return load(points + (i * kIns<kTable> + j) * point_stride + part.at); },
            [&](int i, int j, Vec value) {
              const int64_t offset = tile.offset(i, j) + channel;
              if (HWY_UNLIKELY(offset < 0)) return;
              __builtin_prefetch(y + offset + part.at + next_tile);
              part.store(finished<T>(value, finish, part, channel, offset), y + offset);
            });
      });
    }
  }
}

/// Implements `WinogradTransforms::filters`.
template <const auto& kTable>
void filters_to_points(const Filters& filters, int64_t ins, int64_t outs, float* to, int64_t to_stride,
                       int64_t point_stride) {
  const int64_t tap_stride = filters.tap_stride;
  for (int64_t in = 0; in < ins; ++in, to += to_stride) {
    const float* taps = filters.data + in * filters.in_stride;
    for_each_vector(outs, [&](auto part) {
      transform_tile<kTable>(
          [=](int i, int j) { return part.load(taps + (i * 3 + j) * tap_stride); },
          [=](int i, int j, Vec value) { store(value, to + (i * kOuts<kTable> + j) * point_stride + part.at); });
    });
  }
}

/// Implements `WinogradGradientTransforms::filter_gradients`.
template <const auto& kTable>
void points_to_filters(const Points& from, int64_t rows, int64_t channels, bool add, int64_t tap_stride, float* to) {
  const int64_t point_stride = from.point_stride;
  for (int64_t row = 0; row < rows; ++row) {
    const float* points = from.row(0, row, 0);
    float* taps = to + row * 9 * tap_stride;
    for_each_vector(channels, [&](auto part) {
      transform_tile<kTable>(
          [=](int i, int j) { return load(points + (i * kIns<kTable> + j) * point_stride + part.at); },
          [=](int i, int j, Vec value) {
            float* tap = taps + (i * 3 + j) * tap_stride;
            part.store(add ? value + part.load(tap) : value, tap);
          });
    });
  }
}

template <class T, class Scheme>
constexpr WinogradTransforms transforms_of() {
  return {Scheme::kInput.size() * Scheme::kInput.size(), Scheme::kOutput.size(),
          tiles_to_points<T, Scheme::kInput, Scheme::kStep, Scheme::kPadding>, points_to_tiles<T, Scheme::kOutput>,
          filters_to_points<Scheme::kFilter>};
}

template <class T, class Scheme, class GradientScheme>
constexpr WinogradKind kKind{transforms_of<T, Scheme>(),
                             transforms_of<T, GradientScheme>(),
                             {tiles_to_points<T, winograd::kOutputTransposed<Scheme>, Scheme::kOutput.size(), 0>,
                              points_to_filters<winograd::kFilterTransposed<Scheme>>}};

template <class T>
const WinogradKind& kind_for_element(const Convolution& conv) {
  if (conv.upsampled) return kKind<T, winograd::Upsampled, winograd::UpsampledGradient>;
  if (conv.stride == 2) return kKind<T, winograd::Strided, winograd::StridedGradient>;
  return kKind<T, winograd::Plain, winograd::PlainGradient>;
}

}  // namespace

const WinogradKind& winograd_kind_of(const Convolution& conv) {
  return conv.element == kernels::Element::kFloat32 ? kind_for_element<float>(conv) : kind_for_element<BFloat16>(conv);
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
// NOLINTEND(readability-redundant-parentheses)
