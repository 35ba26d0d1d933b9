#include "report/picture.h"

#include <stb_easy_font.h>
#include <stb_image_write.h>

#include <cmath>
#include <numbers>

namespace lockstep {

Colour colour_of(int64_t number) {
  constexpr std::array<Colour, 10> kColours{{{255, 193, 7},
                                             {0, 229, 255},
                                             {118, 255, 3},
                                             {255, 82, 82},
                                             {234, 128, 252},
                                             {255, 145, 0},
                                             {130, 177, 255},
                                             {29, 233, 182},
                                             {255, 128, 171},
                                             {238, 255, 65}}};
  return kColours.at(number % kColours.size());
}

Picture::Picture(const Tensor& pixels) : pixels_(pixels.expand({-1, -1, 3}).clone(at::MemoryFormat::Contiguous)) {}

void Picture::fill(double left, double top, double right, double bottom, Colour colour) {
  const auto edge = [&](double place, int axis) {
    return std::isnan(place) ? 0 : std::llround(std::clamp(place, 0.0, static_cast<double>(pixels_.size(axis))));
  };
  auto rows = pixels_.accessor<uint8_t, 3>();
  for (int64_t y = edge(top, 0), y_end = edge(bottom, 0); y < y_end; ++y) {
    for (int64_t x = edge(left, 1), x_end = edge(right, 1); x < x_end; ++x)
      std::ranges::copy(colour, rows[y][x].data());
  }
}

void Picture::outline(double left, double top, double right, double bottom, double thickness, Colour colour) {
  fill(left, top, right, top + thickness, colour);
  fill(left, bottom - thickness, right, bottom, colour);
  fill(left, top, left + thickness, bottom, colour);
  fill(right - thickness, top, right, bottom, colour);
}

void Picture::label(double left, double top, std::string text, double scale, Colour colour) {
  std::ranges::replace_if(text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  const double width = (stb_easy_font_width(text.data()) + 2) * scale, height = 11 * scale;
  left = std::round(std::max(0.0, std::min(left, static_cast<double>(pixels_.size(1)) - width)));
  top = std::round(std::max(0.0, std::min(top, static_cast<double>(pixels_.size(0)) - height)));
  fill(left, top, left + width, top + height, colour);
  using Quad = std::array<std::array<float, 4>, 4>;  // Four corners, each x, y, z and a colour.
  constexpr size_t kMostQuadsALetter = 16;
  std::vector<Quad> quads(kMostQuadsALetter * text.size());
  quads.resize(
      stb_easy_font_print(1, 1, text.data(), nullptr, quads.data(), static_cast<int>(quads.size() * sizeof(Quad))));
  for (const Quad& quad : quads)
    fill(left + quad[0][0] * scale, top + quad[0][1] * scale, left + quad[2][0] * scale, top + quad[2][1] * scale, {});
}

std::string Picture::jpeg() const {
  std::string bytes;
  const auto append = [](void* to, void* data, int size) {
    static_cast<std::string*>(to)->append(static_cast<char*>(data), size);
  };
  stbi_write_jpg_to_func(append, &bytes, static_cast<int>(pixels_.size(1)), static_cast<int>(pixels_.size(0)), 3,
                         pixels_.const_data_ptr(), 92);
  return bytes;
}

Picture Picture::of_input(const Tensor& image, int64_t height) {
  const int64_t width = std::clamp<int64_t>(image.size(2) * height / image.size(1), 1, 8 * height);
  const Tensor resized = at::_upsample_bilinear2d_aa(image.to(at::kFloat).unsqueeze(0), {height, width}, false)[0];
  return Picture((resized.nan_to_num().clamp(0, 1) * 255).round().to(at::kByte).permute({1, 2, 0}));
}

Picture Picture::beside(const Picture& other) const {
  return Picture(at::cat({pixels_, pixels_.new_full({height(), 4, 3}, 255), other.pixels_}, 1));
}

void Picture::sinusoid(double middle, double swing, double phase, double thickness, Colour colour) {
  const auto row_at = [&](double x) {
    return middle + swing * std::cos(2 * std::numbers::pi * (x / static_cast<double>(width()) - phase));
  };
  for (int64_t column = 0; column < width(); ++column) {
    const auto x = static_cast<double>(column);
    const auto [upper, lower] = std::minmax({row_at(x), row_at(x + 1)});
    fill(x, upper - thickness / 2, x + 1, lower + thickness / 2, colour);
  }
}

}  // namespace lockstep
