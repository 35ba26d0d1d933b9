// The matrices of Winograd's minimal filtering (Lavin and Gray, 2016) for the three kinds of 3 x 3 convolution, and for
// the gradients of their inputs. Along one axis, a tile of outputs is
//
//   kOutput * ((kFilter * taps) . (kInput * pixels))
//
// where the dot is the elementwise product, and kInput, kFilter and kOutput are the paper's B^T, G and A^T. Each
// element of that product is called a point. An image takes these transforms along both axes. Tile t reads the pixels
// from t * kStep - kPadding on.
#pragma once

#include <array>
#include <cstddef>

namespace lockstep::cpu::winograd {

template <size_t kRows, size_t kColumns>
using Table = std::array<std::array<float, kColumns>, kRows>;

template <size_t kRows, size_t kColumns>
constexpr Table<kColumns, kRows> transposed(const Table<kRows, kColumns>& table) {
  Table<kColumns, kRows> result{};
  for (size_t i = 0; i < kRows; ++i) {
    for (size_t j = 0; j < kColumns; ++j) result[j][i] = table[i][j];
  }
  return result;
}

/// The filter transform for taps in the opposite order.
template <size_t kRows>
constexpr Table<kRows, 3> flipped(Table<kRows, 3> table) {
  for (auto& row : table) row = {row[2], row[1], row[0]};
  return table;
}

// clang-format off

/// Stride 1: F(4, 3) at 0, 1, -1, 2, -2 and infinity. A tile takes 36 products in place of 144.
struct Plain {
  static constexpr int kStep = 4;
  static constexpr int kPadding = 1;
  static constexpr Table<6, 6> kInput{{{4,  0, -5,  0, 1, 0},
                                       {0, -4, -4,  1, 1, 0},
                                       {0,  4, -4, -1, 1, 0},
                                       {0, -2, -1,  2, 1, 0},
                                       {0,  2, -1, -2, 1, 0},
                                       {0,  4,  0, -5, 0, 1}}};
  static constexpr Table<6, 3> kFilter{{{ 1. / 4,        0,       0},
                                        {-1. / 6,  -1. / 6, -1. / 6},
                                        {-1. / 6,   1. / 6, -1. / 6},
                                        {1. / 24,  1. / 12,  1. / 6},
                                        {1. / 24, -1. / 12,  1. / 6},
                                        {      0,        0,       1}}};
  static constexpr Table<4, 6> kOutput{{{1, 1,  1, 1,  1, 0},
                                        {0, 1, -1, 2, -2, 0},
                                        {0, 1,  1, 4,  4, 0},
                                        {0, 1, -1, 8, -8, 1}}};
};

struct PlainGradient : Plain {
  static constexpr Table<6, 3> kFilter = flipped(Plain::kFilter);
};

/// Stride 2. The outer taps meet every other pixel, which is F(4, 2) at 0, 1, -1, 2 and infinity. The middle tap meets
/// the pixels between, with a product each. A tile takes 81 products in place of 144.
struct Strided {
  static constexpr int kStep = 8;
  static constexpr int kPadding = 1;
  static constexpr Table<9, 9> kInput{{{2, 0, -1, 0, -2, 0,  1, 0, 0},
                                       {0, 0, -2, 0, -1, 0,  1, 0, 0},
                                       {0, 0,  2, 0, -3, 0,  1, 0, 0},
                                       {0, 0, -1, 0,  0, 0,  1, 0, 0},
                                       {0, 0,  2, 0, -1, 0, -2, 0, 1},
                                       {0, 1,  0, 0,  0, 0,  0, 0, 0},
                                       {0, 0,  0, 1,  0, 0,  0, 0, 0},
                                       {0, 0,  0, 0,  0, 1,  0, 0, 0},
                                       {0, 0,  0, 0,  0, 0,  0, 1, 0}}};
  static constexpr Table<9, 3> kFilter{{{ 1. / 2, 0,       0},
                                        {-1. / 2, 0, -1. / 2},
                                        {-1. / 6, 0,  1. / 6},
                                        { 1. / 6, 0,  1. / 3},
                                        {      0, 0,       1},
                                        {      0, 1,       0},
                                        {      0, 1,       0},
                                        {      0, 1,       0},
                                        {      0, 1,       0}}};
  static constexpr Table<4, 9> kOutput{{{1, 1,  1, 1, 0, 1, 0, 0, 0},
                                        {0, 1, -1, 2, 0, 0, 1, 0, 0},
                                        {0, 1,  1, 4, 0, 0, 0, 1, 0},
                                        {0, 1, -1, 8, 1, 0, 0, 0, 1}}};
};

/// The input's gradient for `Strided`, whose two parts give the odd and the even pixels.
struct StridedGradient {
  static constexpr int kStep = 4;
  static constexpr int kPadding = 0;
  static constexpr Table<9, 5> kInput{{{2, -1, -2,  1, 0},
                                       {0, -2, -1,  1, 0},
                                       {0,  2, -3,  1, 0},
                                       {0, -1,  0,  1, 0},
                                       {0,  2, -1, -2, 1},
                                       {1,  0,  0,  0, 0},
                                       {0,  1,  0,  0, 0},
                                       {0,  0,  1,  0, 0},
                                       {0,  0,  0,  1, 0}}};
  static constexpr Table<9, 3> kFilter = flipped(Strided::kFilter);
  static constexpr Table<8, 9> kOutput{{{0, 0,  0, 0, 0, 1, 0, 0, 0},
                                        {1, 1,  1, 1, 0, 0, 0, 0, 0},
                                        {0, 0,  0, 0, 0, 0, 1, 0, 0},
                                        {0, 1, -1, 2, 0, 0, 0, 0, 0},
                                        {0, 0,  0, 0, 0, 0, 0, 1, 0},
                                        {0, 1,  1, 4, 0, 0, 0, 0, 0},
                                        {0, 0,  0, 0, 0, 0, 0, 0, 1},
                                        {0, 1, -1, 8, 1, 0, 0, 0, 0}}};
};

/// `Plain` on a map whose pixels are doubled. Its six inputs are a, b, b, c, c, d, so the point -1 is always 0. A tile
/// takes 25 products in place of 144, and the larger map is never made.
struct Upsampled {
  static constexpr int kStep = 2;
  static constexpr int kPadding = 1;
  static constexpr Table<5, 4> kInput{{{4, -5,  1, 0},
                                       {0, -8,  2, 0},
                                       {0, -3,  3, 0},
                                       {0,  1, -1, 0},
                                       {0,  4, -5, 1}}};
  static constexpr Table<5, 3> kFilter{Plain::kFilter[0], Plain::kFilter[1], Plain::kFilter[3], Plain::kFilter[4],
                                       Plain::kFilter[5]};
  static constexpr Table<4, 5> kOutput{{{1, 1, 1,  1, 0},
                                        {0, 1, 2, -2, 0},
                                        {0, 1, 4,  4, 0},
                                        {0, 1, 8, -8, 1}}};
};

/// `PlainGradient` with its outputs summed in pairs, in which the point -1 cancels.
struct UpsampledGradient {
  static constexpr int kStep = 4;
  static constexpr int kPadding = 1;
  static constexpr Table<5, 6> kInput{Plain::kInput[0], Plain::kInput[1], Plain::kInput[3], Plain::kInput[4],
                                      Plain::kInput[5]};
  static constexpr Table<5, 3> kFilter = flipped(Upsampled::kFilter);
  static constexpr Table<2, 5> kOutput{{{1, 2,  3, -1, 0},
                                        {0, 2, 12, -4, 1}}};
};

// clang-format on

/// The gradient of the weights runs two of a scheme's transforms backwards.
template <class Scheme>
inline constexpr auto kOutputTransposed = transposed(Scheme::kOutput);
template <class Scheme>
inline constexpr auto kFilterTransposed = transposed(Scheme::kFilter);

}  // namespace lockstep::cpu::winograd
