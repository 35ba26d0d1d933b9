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
  const auto nearest_edge = [](double place, int64_t size) {
    return std::isnan(place) ? 0 : std::llround(std::clamp(place, 0.0, static_cast<double>(size)));
  };
  const int64_t x_begin = nearest_edge(left, width());
  const int64_t x_end = nearest_edge(right, width());
  const int64_t y_begin = nearest_edge(top, height());
  const int64_t y_end = nearest_edge(bottom, height());

  auto rows = pixels_.accessor<uint8_t, 3>();
  for (int64_t y = y_begin; y < y_end; ++y) {
    for (int64_t x = x_begin; x < x_end; ++x) std::ranges::copy(colour, rows[y][x].data());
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

  const double patch_width = (stb_easy_font_width(text.data()) + 2) * scale;
  const double patch_height = 11 * scale;
  left = std::round(std::max(0.0, std::min(left, static_cast<double>(width()) - patch_width)));
  top = std::round(std::max(0.0, std::min(top, static_cast<double>(height()) - patch_height)));
  fill(left, top, left + patch_width, top + patch_height, colour);

  // stb_easy_font gives the strokes of the letters as rectangles. Each has four corners of x, y, z and a colour.
  using Quad = std::array<std::array<float, 4>, 4>;
  constexpr size_t kMostQuadsPerLetter = 16;
  std::vector<Quad> quads(kMostQuadsPerLetter * text.size());
  const auto buffer_bytes = static_cast<int>(quads.size() * sizeof(Quad));
  const int count = stb_easy_font_print(/*x=*/1, /*y=*/1, text.data(), /*color=*/nullptr, quads.data(), buffer_bytes);
  quads.resize(count);

  constexpr Colour kBlack{0, 0, 0};
  for (const Quad& quad : quads) {
    const auto& top_left = quad[0];
    const auto& bottom_right = quad[2];
    fill(left + top_left[0] * scale, top + top_left[1] * scale, left + bottom_right[0] * scale,
         top + bottom_right[1] * scale, kBlack);
  }
}

std::string Picture::jpeg() const {
  constexpr int kChannels = 3;
  constexpr int kQuality = 92;
  const auto append = [](void* to, void* data, int size) {
    static_cast<std::string*>(to)->append(static_cast<char*>(data), size);
  };

  std::string bytes;
  stbi_write_jpg_to_func(append, &bytes, static_cast<int>(width()), static_cast<int>(height()), kChannels,
                         pixels_.const_data_ptr(), kQuality);
  return bytes;
}

Picture Picture::of_input(const Tensor& image, int64_t height) {
  constexpr int64_t kWidestAspectRatio = 8;
  const int64_t width = std::clamp<int64_t>(image.size(2) * height / image.size(1), 1, kWidestAspectRatio * height);

  const Tensor batch = image.to(at::kFloat).unsqueeze(0);
  const Tensor resized = at::_upsample_bilinear2d_aa(batch, {height, width}, /*align_corners=*/false)[0];
  const Tensor bytes = (resized.nan_to_num().clamp(0, 1) * 255).round().to(at::kByte);
  return Picture(bytes.permute({1, 2, 0}));
}

Picture Picture::beside(const Picture& other) const {
  const Tensor white_gap = pixels_.new_full({height(), 4, 3}, 255);
  return Picture(at::cat({pixels_, white_gap, other.pixels_}, /*dim=*/1));
}

Picture Picture::under_heat_map(const Tensor& values) const {
  const Tensor grid = values.view({1, 1, values.size(0), values.size(1)});
  const Tensor heat = at::upsample_bilinear2d(grid, {height(), width()}, /*align_corners=*/false)[0][0].unsqueeze(2);

  // As in the colour map "jet", red, green and blue each rise and fall about a value of their own.
  const Tensor colours = (1.5 - 4 * (heat - at::tensor({0.85F, 0.55F, 0.25F})).abs()).clamp(0, 1);
  const Tensor grey = pixels_.to(at::kFloat).mean(/*dim=*/2, /*keepdim=*/true);
  return Picture(at::lerp(grey, 255 * colours, 0.45).round().to(at::kByte));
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
