#include "formats/slide.h"

#include <openslide.h>
#include <tiffio.h>

#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "formats/image/image.h"

namespace lockstep {
namespace {

uint32_t width_of_page(TIFF* file) {
  uint32_t width = 0;
  TIFFGetField(file, TIFFTAG_IMAGEWIDTH, &width);
  return width;
}

/// Whether a TIFF is one picture of 8-bit grey or colour, perhaps with smaller copies of itself.
bool is_one_plain_picture(const fs::path& path) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> quiet(TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
  const auto ignore = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
  TIFFOpenOptionsSetWarningHandlerExtR(quiet.get(), ignore, nullptr);
  const std::unique_ptr<TIFF, void (*)(TIFF*)> file(TIFFOpenExt(path.c_str(), "r", quiet.get()), TIFFClose);
  if (!file) return false;

  uint16_t bits = 0, samples = 0, photometric = 0;
  TIFFGetFieldDefaulted(file.get(), TIFFTAG_BITSPERSAMPLE, &bits);
  TIFFGetFieldDefaulted(file.get(), TIFFTAG_SAMPLESPERPIXEL, &samples);
  TIFFGetField(file.get(), TIFFTAG_PHOTOMETRIC, &photometric);
  const bool has_channels = samples > 1 && photometric == PHOTOMETRIC_MINISBLACK;
  if (bits > 8 || has_channels) return false;

  const uint32_t width = width_of_page(file.get());
  return TIFFReadDirectory(file.get()) == 0 || width_of_page(file.get()) < width;
}

}  // namespace

bool Slide::recognises(const fs::path& path) {
  // OpenSlide takes any tiled TIFF for a slide, and would keep only 8 bits of its first page.
  const char* vendor = openslide_detect_vendor(path.c_str());
  return vendor != nullptr && (std::string_view(vendor) != "generic-tiff" || is_one_plain_picture(path));
}

Slide::Slide(const fs::path& path) : path_(path) {
  openslide_t* slide = openslide_open(path.c_str());
  if (slide == nullptr) throw InputError("{} is not a slide that OpenSlide can read", path.string());
  slide_.reset(slide, openslide_close);
  check();

  // Some formats describe a whole glass slide, and give the bounds of the part that was scanned.
  openslide_get_level0_dimensions(slide, &width_, &height_);
  width_ = std::llround(property(OPENSLIDE_PROPERTY_NAME_BOUNDS_WIDTH).value_or(width_));
  height_ = std::llround(property(OPENSLIDE_PROPERTY_NAME_BOUNDS_HEIGHT).value_or(height_));
}

void Slide::check() const {
  if (const char* cause = openslide_get_error(slide_.get()))
    throw InputError("cannot read {}: {}", path_.string(), cause);
}

std::string Slide::text(const char* name) const {
  const char* value = openslide_get_property_value(slide_.get(), name);
  return value == nullptr ? "" : value;
}

std::optional<double> Slide::property(const char* name) const { return parse_number<double>(text(name)); }

std::optional<double> Slide::microns_per_pixel() const {
  if (const auto stated = property(OPENSLIDE_PROPERTY_NAME_MPP_X); stated > 0) return stated;

  const bool in_centimetres = text("tiff.ResolutionUnit") == "centimeter";
  return microns_in_tags(property("tiff.XResolution").value_or(0), in_centimetres, text("tiff.ImageDescription"));
}

Tensor Slide::read(double left, double top, double shrink, int64_t height, int64_t width) const {
  constexpr double kSlack = 1.01;  // Levels are rarely an exact power of two smaller.
  const int level = openslide_get_best_level_for_downsample(slide_.get(), shrink * kSlack);
  const double ratio = shrink / openslide_get_level_downsample(slide_.get(), level);
  const auto side_in_level = [&](int64_t side) {
    return std::max<int64_t>(1, std::llround(static_cast<double>(side) * ratio));
  };

  const int64_t x = std::llround(left + property(OPENSLIDE_PROPERTY_NAME_BOUNDS_X).value_or(0));
  const int64_t y = std::llround(top + property(OPENSLIDE_PROPERTY_NAME_BOUNDS_Y).value_or(0));
  const Tensor bgra = at::empty({side_in_level(height), side_in_level(width), 4}, at::kByte);
  openslide_read_region(slide_.get(), static_cast<uint32_t*>(bgra.data_ptr()), x, y, level, bgra.size(1), bgra.size(0));
  check();

  // The colours come multiplied by their alpha, so adding what alpha lacks lays them on white.
  Tensor rgb = bgra.narrow(2, 0, 3).flip(2) + (255 - bgra.narrow(2, 3, 1));
  if (rgb.size(0) == height && rgb.size(1) == width) return rgb;

  const Tensor batch = rgb.permute({2, 0, 1}).unsqueeze(0);
  const Tensor resized = at::_upsample_bilinear2d_aa(batch, {height, width}, /*align_corners=*/false)[0];
  return resized.permute({1, 2, 0}).contiguous();
}

}  // namespace lockstep
