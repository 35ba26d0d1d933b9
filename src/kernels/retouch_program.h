// The pixel operations of augmentation, on bytes and with torchvision's rounding. A CUDA block and a CPU thread both
// run this code, each on a whole image.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/host_device.h"

namespace lockstep {

/// The kinds of operation. The letters a to f are the parameters in `Retouch`.
enum class Touch : uint8_t {
  kNone,
  kWarp,        ///< Pixel (x, y) is taken from (a x + b y + c, d x + e y + f), with black outside.
  kErase,       ///< Blackens the rows from a up to b and the columns from c up to d.
  kSaturation,  ///< This and the next three blend with a plainer image; `a` is the original's weight.
  kSharpness,
  kBrightness,
  kContrast,
  kHue,        ///< Rotates the hue by the fraction `a` of the circle.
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

/// The histograms and the lookup tables of the three channels, which the threads of a team share.
struct RetouchTables {
  static constexpr int kLevels = 256;

  int counts[3][kLevels];      // NOLINT(modernize-avoid-c-arrays): std::array's members are not device functions.
  uint8_t values[3][kLevels];  // NOLINT(modernize-avoid-c-arrays)
};

/// Runs one image's program. A `Team` is the `kSize` threads that divide the pixels among them. It provides `member()`,
/// this thread's index; `wait()`, a barrier; and `count(int&)`, an atomic increment.
template <class Team>
class Retoucher {
 public:
  LOCKSTEP_HOST_DEVICE Retoucher(const RetouchBatch& batch, RetouchTables& tables)
      : batch_(batch), tables_(tables), pixels_(batch.height * batch.width) {}

  LOCKSTEP_HOST_DEVICE void run(int64_t image) {
    const Retouch* program = batch_.programs + image * batch_.length;
    const int64_t offset = image * pixels_ * 3;

    // Count the operations. An image without any is copied.
    int left = 0;
    for (int i = 0; i < batch_.length; ++i) left += program[i].kind != 0 ? 1 : 0;
    in_ = batch_.images + offset;
    for (int i = Team::member(); left == 0 && i < 3 * pixels_; i += Team::kSize) batch_.out[offset + i] = in_[i];

    // The operations write to the two buffers in turn, so that the last one writes to `out`.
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

  /// Clamps to the range of a byte, and rounds down.
  LOCKSTEP_HOST_DEVICE static uint8_t to_byte(float value) {
    const float above = value > 0 ? value : 0;
    return static_cast<uint8_t>(above < 255 ? above : 255);
  }

  LOCKSTEP_HOST_DEVICE static uint8_t blend(float original, float other, float weight_of_original) {
    return to_byte(weight_of_original * original + (1 - weight_of_original) * other);
  }

  LOCKSTEP_HOST_DEVICE static float at(const uint8_t* bytes, int index) { return bytes[index]; }

  LOCKSTEP_HOST_DEVICE static uint8_t grey(const uint8_t* rgb) {
    return to_byte(0.2989F * at(rgb, 0) + 0.587F * at(rgb, 1) + 0.114F * at(rgb, 2));
  }

  /// Calls `paint(x, y, input pixel, output pixel)` for each of this thread's pixels.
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

  /// Samples the input bilinearly at the point that the affine map gives.
  LOCKSTEP_HOST_DEVICE void warp(const Retouch& op, int column, int row, uint8_t* out) const {
    const auto x = static_cast<float>(column);
    const auto y = static_cast<float>(row);
    const float from_x = op.a * x + op.b * y + op.c;
    const float from_y = op.d * x + op.e * y + op.f;
    const float left = floorf(from_x);
    const float top = floorf(from_y);
    const float across = from_x - left;
    const float down = from_y - top;

    // Starting from one half makes the cast round to the nearest.
    float red = 0.5F;
    float green = 0.5F;
    float blue = 0.5F;
    for (int corner = 0; corner < 4; ++corner) {
      const int i = static_cast<int>(top) + corner / 2;
      const int j = static_cast<int>(left) + corner % 2;
      if (i < 0 || i >= batch_.height || j < 0 || j >= batch_.width) continue;
      const float weight = (corner / 2 == 0 ? 1 - down : down) * (corner % 2 == 0 ? 1 - across : across);
      const uint8_t* source = in_ + 3 * (int64_t{i} * batch_.width + j);
      red += weight * at(source, 0);
      green += weight * at(source, 1);
      blue += weight * at(source, 2);
    }

    out[0] = to_byte(red);
    out[1] = to_byte(green);
    out[2] = to_byte(blue);
  }

  LOCKSTEP_HOST_DEVICE static void erase(const Retouch& op, int column, int row, const uint8_t* in, uint8_t* out) {
    const auto x = static_cast<float>(column);
    const auto y = static_cast<float>(row);
    const bool inside = y >= op.a && y < op.b && x >= op.c && x < op.d;
    for (int c = 0; c < 3; ++c) out[c] = inside ? 0 : in[c];
  }

  /// Blends with a smoothed image, whose 3 x 3 filter is 5 in the middle and 1 elsewhere, over 13. The border is not
  /// smoothed.
  LOCKSTEP_HOST_DEVICE void sharpen(float weight_of_original, int x, int y, const uint8_t* in, uint8_t* out) const {
    const bool border = x == 0 || y == 0 || x + 1 == batch_.width || y + 1 == batch_.height;
    for (int c = 0; c < 3; ++c) {
      int sum = (border ? 13 : 4) * in[c];
      for (int near = 0; !border && near < 9; ++near) sum += in[3 * ((near / 3 - 1) * batch_.width + near % 3 - 1) + c];
      const int smooth = (sum + 6) / 13;
      out[c] = blend(at(in, c), static_cast<float>(smooth), weight_of_original);
    }
  }

  LOCKSTEP_HOST_DEVICE static void turn_hue(float turns, const uint8_t* in, uint8_t* out) {
    const float red = in[0];
    const float green = in[1];
    const float blue = in[2];
    const float value = fmaxf(red, fmaxf(green, blue));
    const float chroma = value - fminf(red, fminf(green, blue));
    const float unit = fmaxf(chroma, 1);

    // This is HSV's hue, in sixths of the circle.
    float sixths = 4 + (red - green) / unit;
    if (value == green) sixths = 2 + (blue - red) / unit;
    if (value == red) sixths = (green - blue) / unit;

    for (int c = 0; c < 3; ++c) {
      const float place = fmodf(sixths + 6 * turns + static_cast<float>(17 - 2 * c), 6);
      out[c] = to_byte(value - chroma * fminf(1, fmaxf(0, fminf(place, 4 - place))) + 0.5F);
    }
  }

  /// Builds the histogram of each channel or, with `greys`, that of the grey values.
  LOCKSTEP_HOST_DEVICE void count_values(bool greys) {
    for (int i = Team::member(); i < 3 * kLevels; i += Team::kSize) tables_.counts[i / kLevels][i % kLevels] = 0;
    Team::wait();
    each_pixel([&](int, int, const uint8_t* in, const uint8_t*) {
      if (greys) Team::count(tables_.counts[0][grey(in)]);
      for (int c = 0; !greys && c < 3; ++c) Team::count(tables_.counts[c][in[c]]);
    });
    Team::wait();
  }

  /// Builds the lookup tables of an operation that maps each level of a channel to another.
  LOCKSTEP_HOST_DEVICE void fill_tables(Touch touch, float amount) {
    const bool contrast = touch == Touch::kContrast;
    if (contrast || touch == Touch::kAutocontrast || touch == Touch::kEqualize) count_values(contrast);

    // Contrast blends with the mean grey, and brightness with 0.
    int64_t greys = 0;
    for (int level = 0; contrast && level < kLevels; ++level) greys += int64_t{level} * tables_.counts[0][level];
    const float plain = static_cast<float>(greys) / static_cast<float>(pixels_);

    for (int i = Team::member(); i < 3 * kLevels; i += Team::kSize) {
      const int c = i / kLevels;
      const int level = i % kLevels;
      const auto value = static_cast<float>(level);
      uint8_t& result = tables_.values[c][level];
      if (touch == Touch::kPosterize) {
        result = level & (0xff00 >> static_cast<int>(amount));
      } else if (touch == Touch::kSolarize) {
        result = value >= amount ? 255 - level : level;
      } else if (contrast || touch == Touch::kBrightness) {
        result = blend(value, plain, amount);
      } else {
        result = remap_level(touch == Touch::kEqualize, tables_.counts[c], level);
      }
    }
    Team::wait();
  }

  /// The new value of `level` under autocontrast, which stretches the levels in use over the whole range, or with
  /// `equalise` under histogram equalisation.
  LOCKSTEP_HOST_DEVICE uint8_t remap_level(bool equalise, const int* counts, int level) const {
    int low = 0;
    int high = kLevels - 1;
    int below = 0;
    while (counts[low] == 0) ++low;
    while (counts[high] == 0) --high;

    const int step = (pixels_ - counts[high]) / 255;
    if (equalise ? step == 0 : low == high) return level;
    if (!equalise) return to_byte(static_cast<float>(level - low) * (1 / static_cast<float>(high - low) * 255));

    for (int darker = 0; darker < level; ++darker) below += counts[darker];
    const int equalised = (below + step / 2) / step;
    return to_byte(static_cast<float>(equalised));
  }

  const RetouchBatch& batch_;
  RetouchTables& tables_;
  int pixels_;
  const uint8_t* in_ = nullptr;
  uint8_t* out_ = nullptr;
};

}  // namespace lockstep
