// The pixel operations of augmentation, on bytes and with torchvision's rounding. A CUDA block and a CPU thread both
// run this code, each on a whole image.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/host_device.h"

namespace lockstep {

enum class Touch : uint8_t {
  kNone,
  kWarp,        ///< Pixel (x, y) is taken from (a x + b y + c, d x + e y + f), with black outside.
  kErase,       ///< Black in the rows a to b and the columns c to d, without the ends.
  kSaturation,  ///< This and the next three blend with a plainer image; `a` is the share of the original.
  kSharpness,
  kBrightness,
  kContrast,
  kHue,        ///< `a` is the share of the circle.
  kPosterize,  ///< Keeps `a` bits.
  kSolarize,   ///< Inverts from the value `a` up.
  kAutocontrast,
  kEqualize,
};

/// One operation. All members are floats, so that a batch of them is a tensor.
struct Retouch {
  float kind = 0, a = 0, b = 0, c = 0, d = 0, e = 0, f = 0;

  static Retouch of(Touch touch, double a = 0, double b = 0, double c = 0, double d = 0, double e = 0, double f = 0) {
    const auto narrow = [](double value) { return static_cast<float>(value); };
    return {static_cast<float>(touch), narrow(a), narrow(b), narrow(c), narrow(d), narrow(e), narrow(f)};
  }
};

inline constexpr int64_t kRetouchFields = sizeof(Retouch) / sizeof(float);

struct RetouchBatch {
  const uint8_t* images;    ///< [count, height, width, 3]
  const Retouch* programs;  ///< [count, length]
  uint8_t *out, *spare;     ///< Each like `images`.
  int count, length, height, width;
};

/// What the members of a team share.
struct RetouchTables {
  static constexpr int kLevels = 256;

  int counts[3][kLevels];      // NOLINT(modernize-avoid-c-arrays): std::array's members are not device functions.
  uint8_t values[3][kLevels];  // NOLINT(modernize-avoid-c-arrays)
};

/// `Team` has kSize members, and gives `member()`, `wait()` for all of them, and an atomic `count(int&)`.
template <class Team>
class Retoucher {
 public:
  LOCKSTEP_HOST_DEVICE Retoucher(const RetouchBatch& batch, RetouchTables& tables)
      : batch_(batch), tables_(tables), pixels_(batch.height * batch.width) {}

  LOCKSTEP_HOST_DEVICE void run(int64_t image) {
    const Retouch* program = batch_.programs + image * batch_.length;
    const int64_t offset = image * pixels_ * 3;
    int left = 0;
    for (int i = 0; i < batch_.length; ++i) left += program[i].kind != 0 ? 1 : 0;
    in_ = batch_.images + offset;
    for (int i = Team::member(); left == 0 && i < 3 * pixels_; i += Team::kSize) batch_.out[offset + i] = in_[i];
    for (; left > 0; ++program) {
      if (program->kind == 0) continue;
      out_ = (--left % 2 == 0 ? batch_.out : batch_.spare) + offset;
      apply(static_cast<Touch>(static_cast<int>(program->kind)), *program);
      Team::wait();
      in_ = out_;
    }
  }

 private:
  static constexpr int kLevels = RetouchTables::kLevels;

  LOCKSTEP_HOST_DEVICE static uint8_t cut(float value) {
    const float above = value > 0 ? value : 0;
    return static_cast<uint8_t>(above < 255 ? above : 255);
  }

  LOCKSTEP_HOST_DEVICE static uint8_t blend(float own, float other, float share) {
    return cut(share * own + (1 - share) * other);
  }

  LOCKSTEP_HOST_DEVICE static float at(const uint8_t* bytes, int index) { return bytes[index]; }

  LOCKSTEP_HOST_DEVICE static uint8_t grey(const uint8_t* rgb) {
    return cut(0.2989F * at(rgb, 0) + 0.587F * at(rgb, 1) + 0.114F * at(rgb, 2));
  }

  /// Calls `paint(x, y, the pixel, its place in the result)`.
  template <class Paint>
  LOCKSTEP_HOST_DEVICE void each_pixel(const Paint& paint) const {
    const int width = batch_.width;
    const uint8_t* in = in_;
    uint8_t* out = out_;  // NOLINT(misc-const-correctness): `paint` writes through it.
    for (int i = Team::member(), y = i / width, x = i % width; i < pixels_; i += Team::kSize, x += Team::kSize) {
      for (; x >= width; x -= width) ++y;
      paint(x, y, in + 3 * int64_t{i}, out + 3 * int64_t{i});
    }
  }

  LOCKSTEP_HOST_DEVICE void apply(Touch touch, Retouch op) {
    switch (touch) {
      case Touch::kWarp:
        each_pixel([&](int x, int y, const uint8_t*, uint8_t* out) { warp(op, x, y, out); });
        break;
      case Touch::kErase:
        each_pixel([&](int x, int y, const uint8_t* in, uint8_t* out) { erase(op, x, y, in, out); });
        break;
      case Touch::kSaturation:
        each_pixel([&](int, int, const uint8_t* in, uint8_t* out) {
          const float plain = grey(in);
          for (int c = 0; c < 3; ++c) out[c] = blend(at(in, c), plain, op.a);
        });
        break;
      case Touch::kSharpness:
        each_pixel([&](int x, int y, const uint8_t* in, uint8_t* out) { sharpen(op.a, x, y, in, out); });
        break;
      case Touch::kHue:
        each_pixel([&](int, int, const uint8_t* in, uint8_t* out) { turn_hue(op.a, in, out); });
        break;
      default:
        fill_tables(touch, op.a);
        each_pixel([&](int, int, const uint8_t* in, uint8_t* out) {
          for (int c = 0; c < 3; ++c) out[c] = tables_.values[c][in[c]];
        });
    }
  }

  LOCKSTEP_HOST_DEVICE void warp(const Retouch& op, int column, int row, uint8_t* out) const {
    const auto x = static_cast<float>(column), y = static_cast<float>(row);
    const float from_x = op.a * x + op.b * y + op.c, from_y = op.d * x + op.e * y + op.f;
    const float left = floorf(from_x), top = floorf(from_y), across = from_x - left, down = from_y - top;
    float red = 0.5F, green = 0.5F, blue = 0.5F;  // So that the cast rounds.
    for (int corner = 0; corner < 4; ++corner) {
      const int i = static_cast<int>(top) + corner / 2, j = static_cast<int>(left) + corner % 2;
      if (i < 0 || i >= batch_.height || j < 0 || j >= batch_.width) continue;
      const float weight = (corner / 2 == 0 ? 1 - down : down) * (corner % 2 == 0 ? 1 - across : across);
      const uint8_t* source = in_ + 3 * (int64_t{i} * batch_.width + j);
      red += weight * at(source, 0);
      green += weight * at(source, 1);
      blue += weight * at(source, 2);
    }
    out[0] = cut(red);
    out[1] = cut(green);
    out[2] = cut(blue);
  }

  LOCKSTEP_HOST_DEVICE static void erase(const Retouch& op, int column, int row, const uint8_t* in, uint8_t* out) {
    const auto x = static_cast<float>(column), y = static_cast<float>(row);
    const bool inside = y >= op.a && y < op.b && x >= op.c && x < op.d;
    for (int c = 0; c < 3; ++c) out[c] = inside ? 0 : in[c];
  }

  LOCKSTEP_HOST_DEVICE void sharpen(float share, int x, int y, const uint8_t* in, uint8_t* out) const {
    const bool border = x == 0 || y == 0 || x + 1 == batch_.width || y + 1 == batch_.height;
    for (int c = 0; c < 3; ++c) {
      int sum = (border ? 13 : 4) * in[c];
      for (int near = 0; !border && near < 9; ++near) sum += in[3 * ((near / 3 - 1) * batch_.width + near % 3 - 1) + c];
      const int smooth = (sum + 6) / 13;
      out[c] = blend(at(in, c), static_cast<float>(smooth), share);
    }
  }

  LOCKSTEP_HOST_DEVICE static void turn_hue(float turns, const uint8_t* in, uint8_t* out) {
    const float red = in[0], green = in[1], blue = in[2];
    const float value = fmaxf(red, fmaxf(green, blue)), chroma = value - fminf(red, fminf(green, blue));
    const float unit = fmaxf(chroma, 1);
    float sixths = 4 + (red - green) / unit;
    if (value == green) sixths = 2 + (blue - red) / unit;
    if (value == red) sixths = (green - blue) / unit;
    for (int c = 0; c < 3; ++c) {
      const float place = fmodf(sixths + 6 * turns + static_cast<float>(17 - 2 * c), 6);
      out[c] = cut(value - chroma * fminf(1, fmaxf(0, fminf(place, 4 - place))) + 0.5F);
    }
  }

  /// Counts the values of each channel or, for contrast, the greys.
  LOCKSTEP_HOST_DEVICE void count_values(bool greys) {
    for (int i = Team::member(); i < 3 * kLevels; i += Team::kSize) tables_.counts[i / kLevels][i % kLevels] = 0;
    Team::wait();
    each_pixel([&](int, int, const uint8_t* in, const uint8_t*) {
      if (greys) Team::count(tables_.counts[0][grey(in)]);
      for (int c = 0; !greys && c < 3; ++c) Team::count(tables_.counts[c][in[c]]);
    });
    Team::wait();
  }

  LOCKSTEP_HOST_DEVICE void fill_tables(Touch touch, float amount) {
    const bool contrast = touch == Touch::kContrast;
    if (contrast || touch == Touch::kAutocontrast || touch == Touch::kEqualize) count_values(contrast);
    int64_t greys = 0;
    for (int level = 0; contrast && level < kLevels; ++level) greys += int64_t{level} * tables_.counts[0][level];
    const float plain = static_cast<float>(greys) / static_cast<float>(pixels_);
    for (int i = Team::member(); i < 3 * kLevels; i += Team::kSize) {
      const int c = i / kLevels, level = i % kLevels;
      const auto value = static_cast<float>(level);
      uint8_t& result = tables_.values[c][level];
      if (touch == Touch::kPosterize) {
        result = level & (0xff00 >> static_cast<int>(amount));
      } else if (touch == Touch::kSolarize) {
        result = value >= amount ? 255 - level : level;
      } else if (contrast || touch == Touch::kBrightness) {
        result = blend(value, plain, amount);
      } else {
        result = spread(touch == Touch::kEqualize, tables_.counts[c], level);
      }
    }
    Team::wait();
  }

  /// Where a level goes when the levels that are used are stretched over the range, or `evenly` by their counts.
  LOCKSTEP_HOST_DEVICE uint8_t spread(bool evenly, const int* counts, int level) const {
    int low = 0, high = kLevels - 1, below = 0;
    while (counts[low] == 0) ++low;
    while (counts[high] == 0) --high;
    const int step = (pixels_ - counts[high]) / 255;
    if (evenly ? step == 0 : low == high) return level;
    if (!evenly) return cut(static_cast<float>(level - low) * (1 / static_cast<float>(high - low) * 255));
    for (int darker = 0; darker < level; ++darker) below += counts[darker];
    const int equalised = (below + step / 2) / step;
    return cut(static_cast<float>(equalised));
  }

  const RetouchBatch& batch_;
  RetouchTables& tables_;
  int pixels_;
  const uint8_t* in_ = nullptr;
  uint8_t* out_ = nullptr;
};

}  // namespace lockstep
