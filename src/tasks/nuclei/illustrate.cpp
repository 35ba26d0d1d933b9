// The segmenter's pictures for the report.
#include "tasks/nuclei/segmenter.h"

namespace lockstep::nuclei {
namespace {

Picture outlined(const Tensor& image, const Tensor& id_map, const Tensor& class_map) {
  const int64_t zoom = std::max<int64_t>(1, 256 / image.size(1));
  const auto enlarged = [&](const Tensor& map) { return map.repeat_interleave(zoom, -1).repeat_interleave(zoom, -2); };
  Picture picture = Picture::of_input(enlarged(image), zoom * image.size(1));
  const LabelMap ids(enlarged(id_map)), classes(enlarged(class_map));
  for (int32_t y = 0; y < ids.height; ++y) {
    for (int32_t x = 0; x < ids.width; ++x) {
      if (ids.at(y, x) != 0 && ids.is_contour(y, x))
        picture.fill(x, y, x + 1, y + 1, colour_of(std::max(1, classes.at(y, x)) - 1));
    }
  }
  return picture;
}

}  // namespace

Picture Segmenter::picture_of(const TensorMap& batch, int64_t row) const {
  return outlined(batch.at("images")[row], batch.at("ids")[row], batch.at("classes")[row]);
}

void Segmenter::illustrate(const Evaluated& evaluated, Exhibits& exhibits) const {
  exhibits.add_gallery("The truth, and beside it the nuclei that were found", /*large=*/true);
  for (int64_t row = 0; row < std::ssize(evaluated.names); ++row) {
    const TensorMap batch = evaluated.batch_of(row);
    const std::vector<Tensor> found = evaluated.rows.at("maps")[row].unbind(2);
    exhibits.add_picture(picture_of(batch, 0).beside(outlined(batch.at("images")[0], found[0], found[1])),
                         evaluated.names[row]);
  }
}

}  // namespace lockstep::nuclei
