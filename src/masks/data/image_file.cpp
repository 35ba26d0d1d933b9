#include "masks/data/image_file.h"

#include "core/error.h"
#include "core/hash.h"
#include "masks/data/pairs.h"

namespace lockstep::masks {
namespace {

/// Storage format 1 left out two kinds of image, and its runs go on without them.
void refuse_as_format_1(const Tensor& pixels, const std::string& bytes) {
  constexpr int kBrightestOf12Bits = 16;  // What 12 bits come to when they are read as 16 and reduced to 8.
  const int brightest = pixels.max().item<int>();
  if (brightest > 0 && brightest <= kBrightestOf12Bits) throw InputError("it is almost black");
  if (pixels.size(2) == 1 && count_pages(bytes) > 1) throw InputError("it has several pages");
}

}  // namespace

ImageReader ImageReader::for_measuring() const {
  ImageReader reader = *this;
  reader.is_for_measuring_ = true;
  return reader;
}

ImageReading ImageReader::reading() const {
  ImageReading reading = intensity_->reading(legacy_);
  if (is_for_measuring_) {
    reading.planes.channels.clear();
    reading.dicom_window = DicomWindow::kNever;
    reading.for_bytes = false;
  }
  return reading;
}

std::optional<Slide> ImageReader::open_slide(const File& file) const {
  // Levels of its own need the whole of an image, so a tiled TIFF is then read like any other.
  if (scales_each_image()) {
    if (has_slide_ending(file)) throw InputError("a slide is read in parts, so data.scaling cannot be per_image");
    return std::nullopt;
  }

  // OpenSlide needs a file of its own on disk, not a member of an archive.
  const bool is_on_disk = file.offset == 0 && fs::path(file.holder).filename() == fs::path(file.name).filename();
  if (is_on_disk && Slide::recognises(file.holder)) return Slide(file.holder);

  if (has_slide_ending(file)) {
    throw InputError(
        "OpenSlide cannot open it: it is damaged, within an archive, or of a format that this OpenSlide lacks");
  }
  return std::nullopt;
}

std::optional<NpyRows> ImageReader::open_stack(const File& file) const {
  if (!is_npy(file)) return std::nullopt;

  // Where slices or frames are expected, only `data.axes` can tell a stack of them from many images.
  const PlaneChoice choice = reading().planes;
  if (choice.axes.empty() && (!choice.slices.empty() || !choice.frames.empty())) return std::nullopt;

  NpyRows rows = naming(file.name, [&] { return NpyRows(file); });
  const std::vector<int64_t>& shape = rows.shape();
  const bool are_grey = choice.axes.empty() && names_many_images(file) && shape.size() == 3 && shape[2] > 4;
  if (!are_grey && shape.size() != 1 + (choice.axes.empty() ? 3 : choice.axes.size())) return std::nullopt;
  if (rows.shape()[0] == 0) throw InputError("{} is an array of no images", file.name);
  return rows;
}

RawImage ImageReader::read(const File& file) const {
  const std::string bytes = file.read();
  RawImage image = decode_raw_image(bytes, reading());
  if (legacy_ && !image.is_array) refuse_as_format_1(intensity_->scale(image), bytes);
  return image;
}

RawImage ImageReader::read(const NpyRows& stack, int64_t row) const {
  return raw_image_of_array(stack[row], reading());
}

RawImage ImageReader::read(const Slide& slide, const Window& window, double shrink, int64_t coarser) const {
  const Tensor rgb =
      slide.read(static_cast<double>(window.left) * shrink, static_cast<double>(window.top) * shrink,
                 shrink * static_cast<double>(coarser), window.height() / coarser, window.width() / coarser);
  const RawImage chosen = raw_image_of_array(rgb, {.planes = {.axes = "YXC", .channels = reading().planes.channels}});
  return {.pixels = chosen.pixels, .microns_per_pixel = slide.microns_per_pixel()};
}

std::optional<uint64_t> ImageReader::identify(const File& file) const {
  if (reading().planes.is_empty() || open_slide(file)) return std::nullopt;
  return identify_planes(file.read(), reading());
}

std::optional<uint64_t> ImageReader::identify(const NpyRows& stack, int64_t row) const {
  return reading().planes.is_empty() ? std::nullopt : identify_planes(stack[row], reading());
}

uint64_t ImageReader::identify_whole(const File& file) const {
  constexpr int64_t kMostPixelsToRead = 1 << 24, kBytesAtEachEnd = 1 << 20;
  const std::optional<Slide> slide = open_slide(file);
  if (!slide) {
    const std::optional<uint64_t> of_planes = identify(file);
    return of_planes ? *of_planes : hash_pixels(hashed(read(file)));
  }
  if (slide->height() * slide->width() <= kMostPixelsToRead) {
    return hash_pixels(hashed(read(*slide, {.bottom = slide->height(), .right = slide->width()}, /*shrink=*/1)));
  }

  const OpenFile bytes(file.holder, OpenFile::Mode::kRead);
  const int64_t length = std::min(kBytesAtEachEnd, file.size);
  return hash_bytes(bytes.read(0, length) + bytes.read(file.size - length, length), file.size);
}

Tensor ImageReader::scale(const RawImage& image) const {
  return intensity_->scale(image).expand({-1, -1, intensity_->input_channels()});
}

Tensor ImageReader::hashed(const RawImage& image) const {
  return (intensity_->is_8_bit() ? scale(image) : intensity_->hashed(image)).contiguous();
}

Tensor shrunk(const Tensor& pixels, double shrink) {
  if (shrink == 1) return pixels;

  const bool is_deep_integer = !pixels.is_floating_point() && pixels.scalar_type() != at::kByte;
  const Tensor batch = (is_deep_integer ? pixels.to(at::kFloat) : pixels).permute({2, 0, 1}).unsqueeze(0);
  const std::array size{shrunk(pixels.size(0), shrink), shrunk(pixels.size(1), shrink)};
  const Tensor small = at::_upsample_bilinear2d_aa(batch, size, /*align_corners=*/false)[0].permute({1, 2, 0});
  return is_deep_integer ? small.round().type_as(pixels) : small;
}

}  // namespace lockstep::masks
