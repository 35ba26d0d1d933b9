#include "kernels/cpu/vector/winograd_transforms.h"

#include "kernels/cpu/vector/winograd_schemes.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

template <const auto& kTable>
constexpr int kOuts = kTable.size();
template <const auto& kTable>
constexpr int kIns = kTable[0].size();

/// The term of a row that its sum starts from: one with a factor of 1, if there is any.
template <size_t kColumns>
constexpr size_t first_term(const std::array<float, kColumns>& row) {
  const auto* one = std::ranges::find(row, 1.0F);
  return (one != row.end() ? one : std::ranges::find_if(row, [](float factor) { return factor != 0; })) - row.begin();
}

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
      sum = fma(all(kFactor), in[kColumn], sum);
    } else if constexpr (kFactor < 0) {
      sum = hn::NegMulAdd(all(-kFactor), in[kColumn], sum);
    }
    return add_other_terms<kTable, kRow, kColumn + 1>(sum, in);
  }
}

/// Calls `write(row, sum)` for each row of the table times `in`. The table's zeros and ones cost nothing.
template <const auto& kTable, int kRow = 0, class Write>
HWY_INLINE void apply_table(const std::array<Vec, kIns<kTable>>& in, const Write& write) {
  if constexpr (kRow < kOuts<kTable>) {
    constexpr size_t kFirst = first_term(kTable[kRow]);
    constexpr float kFactor = kTable[kRow][kFirst];
    write(kRow, add_other_terms<kTable, kRow>(kFactor == 1 ? in[kFirst] : all(kFactor) * in[kFirst], in));
    apply_table<kTable, kRow + 1>(in, write);
  }
}

/// table * tile * table^T, where `read(i, j)` gives the tile and `write(i, j, value)` takes the result.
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
  for (int j = 0; j < kOuts<kTable>; ++j)
    apply_table<kTable>(half[j], [&](int i, Vec value) HWY_ATTR { write(i, j, value); });
}

/// Calls `visit(i, j, offset)` for each pixel of a tile, with its offset in the map, or -1 outside it.
template <int kSide, class Visit>
HWY_INLINE void for_each_pixel(const MapShape& map, const Tiling& tiling, int64_t tile, int64_t step, int64_t padding,
                               const Visit& visit) {
  const int64_t dilation = tiling.dilation, grid = tile / (tiling.down * tiling.across);
  const int64_t image = grid / (dilation * dilation);
  const int64_t top = (tile / tiling.across % tiling.down * step - padding) * dilation + grid / dilation % dilation,
                left = (tile % tiling.across * step - padding) * dilation + grid % dilation;
  std::array<int64_t, kSide> columns;
  for (int j = 0; j < kSide; ++j) {
    const int64_t x = left + j * dilation;
    columns[j] = x >= 0 && x < map.width ? x * map.channels : -1;
  }
  for (int i = 0; i < kSide; ++i) {
    const int64_t y = top + i * dilation, start = (image * map.height + y) * map.width * map.channels;
    const bool inside = y >= 0 && y < map.height;
#pragma GCC unroll 9
    for (int j = 0; j < kSide; ++j) visit(i, j, inside && columns[j] >= 0 ? start + columns[j] : -1);
  }
}

template <const auto& kTable, int kStep, int kPadding>
void tiles_to_points(const float* x, const MapShape& map, const Tiling& tiling, Range tiles, Range channels,
                     const Points& to) {
  constexpr int kSide = kIns<kTable>;
  static constexpr std::array<float, kChannelBlock> kOutside{};
  const int64_t point_stride = to.point_stride, next_tile = kStep * tiling.dilation * map.channels;
  for (int64_t row = 0; row < tiles.count; ++row) {
    for (int64_t first = 0; first < channels.count; first += kChannelBlock) {
      std::array<std::array<const float*, kSide>, kSide> pixels;
      for_each_pixel<kSide>(map, tiling, tiles.first + row, kStep, kPadding, [&](int i, int j, int64_t offset) {
        pixels[i][j] = offset < 0 ? kOutside.data() : x + offset + channels.first + first;
      });
      float* const points = to.row(0, row, first);
      for_each_vector(std::min(kChannelBlock, channels.count - first), [&](auto part) {
        transform_tile<kTable>(
            [&](int i, int j) {
              __builtin_prefetch(pixels[i][j] + part.at + next_tile);
              return part.load(pixels[i][j]);
            },
            [=](int i, int j, Vec value) { store(value, points + (i * kOuts<kTable> + j) * point_stride + part.at); });
      });
    }
  }
}

template <const auto& kTable>
void points_to_tiles(const Points& from, const MapShape& map, const Tiling& tiling, Range tiles, Range channels,
                     const Finish& given, float* y) {
  constexpr int kSide = kOuts<kTable>;
  const Finish finish = given;
  const int64_t point_stride = from.point_stride, next_tile = kSide * tiling.dilation * map.channels;
  for (int64_t row = 0; row < tiles.count; ++row) {
    std::array<std::array<int64_t, kSide>, kSide> offsets;
    for_each_pixel<kSide>(map, tiling, tiles.first + row, kSide, 0,
                          [&](int i, int j, int64_t offset) { offsets[i][j] = offset; });
    for (int64_t done = 0; done < channels.count; done += kChannelBlock) {
      const float* points = from.row(0, row, done);
      const int64_t channel = channels.first + done;
      for_each_vector(std::min(kChannelBlock, channels.count - done), [&](auto part) {
        transform_tile<kTable>(
            [=](int i, int j) { return load(points + (i * kIns<kTable> + j) * point_stride + part.at); },
            [&](int i, int j, Vec value) {
              const int64_t offset = offsets[i][j] + channel;
              __builtin_prefetch(y + offset + part.at + next_tile);
              if (offsets[i][j] >= 0) part.store(finished(value, finish, part, channel, offset), y + offset);
            });
      });
    }
  }
}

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

template <const auto& kTable>
void points_to_filters(const Points& from, int64_t rows, int64_t channels, bool add, const Filters& to) {
  const int64_t point_stride = from.point_stride, tap_stride = to.tap_stride;
  for (int64_t row = 0; row < rows; ++row) {
    const float* points = from.row(0, row, 0);
    float* taps = to.data + row * to.in_stride;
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

template <class Scheme>
constexpr WinogradTransforms transforms_of() {
  return {Scheme::kInput.size() * Scheme::kInput.size(), Scheme::kOutput.size(),
          tiles_to_points<Scheme::kInput, Scheme::kStep, Scheme::kPadding>, points_to_tiles<Scheme::kOutput>,
          filters_to_points<Scheme::kFilter>};
}

template <class Scheme, class GradientScheme>
constexpr WinogradKind kKind{transforms_of<Scheme>(),
                             transforms_of<GradientScheme>(),
                             {tiles_to_points<winograd::kOutputTransposed<Scheme>, Scheme::kOutput.size(), 0>,
                              points_to_filters<winograd::kFilterTransposed<Scheme>>}};

}  // namespace

const WinogradKind& winograd_kind_of(const Convolution& conv) {
  if (conv.upsampled) return kKind<winograd::Upsampled, winograd::UpsampledGradient>;
  if (conv.stride == 2) return kKind<winograd::Strided, winograd::StridedGradient>;
  return kKind<winograd::Plain, winograd::PlainGradient>;
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
