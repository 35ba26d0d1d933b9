#include "masks/predict/input_files.h"

#include "core/console.h"
#include "formats/arrays.h"
#include "masks/pictures.h"

namespace lockstep::masks {

bool InputFiles::is_resampled_back() const {
  return layout_.at_input_size && canvas_->shrink != 1 && !canvas_->is_slide;
}

void InputFiles::begin(const Canvas& canvas, const Place& place) {
  canvas_ = &canvas;
  place_ = place;
  if (place.rows) return;

  const int64_t height = is_resampled_back() ? canvas.input_height : canvas.height;
  const int64_t width = is_resampled_back() ? canvas.input_width : canvas.width;
  tiff_ = std::make_unique<LabelTiff>(folder_ / (layout_.map + ".tif"), height, width,
                                      /*tile=*/2 * config_.stride(), layout_.tiff);
  shapes_ = std::make_unique<GeoJsonFile>(folder_ / layout_.shapes, layout_.object_type);
}

void InputFiles::add_shape(const Shape& shape, int64_t number, const Json& measurements) {
  if (shapes_) shapes_->add(shape, number, measurements);
}

void InputFiles::add_maps(const Window& square, const Tensor& maps) {
  if (tiff_ && !is_resampled_back()) {
    tiff_->write(square.top, square.left, maps.dim() == 3 ? maps.select(2, 0) : maps);
  } else {
    std::vector<int64_t> shape = maps.sizes().vec();
    shape[0] = canvas_->height;
    shape[1] = canvas_->width;
    if (!maps_.defined()) maps_ = maps.new_empty(shape);

    const Tensor part = square.of(maps_);
    part.copy_(Window{.bottom = part.size(0), .right = part.size(1)}.of(maps));
  }

  const int64_t rows_done = place_.row * canvas_->height + square.top;
  const int64_t percent = 100 * rows_done / (place_.rows.value_or(1) * canvas_->height);
  console::show_status(fmt::format("{}: {}%", input_name_, percent));
}

void InputFiles::add_overlay(const Window& square, const Tensor& ids, const Tensor& classes, double tint) {
  if (pictures_ >= config_.pictures) return;
  ++pictures_;

  const Window shown{square.top, square.left, std::min(square.bottom, canvas_->height),
                     std::min(square.right, canvas_->width)};
  const Tensor image = as_images(canvas_->read(shown, /*coarser=*/1).unsqueeze(0))[0];
  const Picture picture = outlined(image, ids, classes, tint);

  const Frame corner = canvas_->frame_at(square.top, square.left);
  const std::string row = place_.rows ? fmt::format("{}-", place_.row) : "";
  write_file(folder_ / fmt::format("overlay-{}x{:.0f}-y{:.0f}.jpg", row, corner.left, corner.top), picture.jpeg());
}

void InputFiles::end() {
  if (is_resampled_back()) {
    const auto nearest = [](int64_t side, int64_t of_canvas) {
      return ((at::arange(side, at::kDouble) + 0.5) * of_canvas / side).to(at::kLong);
    };
    maps_ = maps_.index(
        {nearest(canvas_->input_height, canvas_->height).unsqueeze(1), nearest(canvas_->input_width, canvas_->width)});
  }

  if (!place_.rows) {
    if (maps_.defined()) tiff_->write(/*top=*/0, /*left=*/0, maps_);
    tiff_->finish();
    shapes_->finish();
    return;
  }

  const OpenFile array(folder_ / (layout_.map + ".npy"), OpenFile::Mode::kAppend);
  std::vector<int64_t> shape = maps_.sizes().vec();
  shape.insert(shape.begin(), *place_.rows);
  if (place_.row == 0) array.write(npy_header(shape, at::kInt));
  array.write(bytes_of(maps_));
  maps_.reset();
}

}  // namespace lockstep::masks
