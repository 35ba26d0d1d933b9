#include "tasks/nuclei/illustrate.h"

#include "tasks/nuclei/label_map.h"

namespace lockstep::nuclei {
namespace {

Picture outlined(const Tensor& image, const Tensor& id_map, const Tensor& class_map) {
  const int64_t zoom = std::max<int64_t>(1, 256 / image.size(1));
  const auto enlarged = [&](const Tensor& map) { return map.repeat_interleave(zoom, -1).repeat_interleave(zoom, -2); };
  Picture picture = Picture::of_input(enlarged(image), zoom * image.size(1));

  const LabelMap ids(enlarged(id_map));
  const LabelMap classes(enlarged(class_map));
  for (int32_t y = 0; y < ids.height; ++y) {
    for (int32_t x = 0; x < ids.width; ++x) {
      if (ids.at(y, x) != 0 && ids.is_contour(y, x))
        picture.fill(x, y, x + 1, y + 1, colour_of(std::max(1, classes.at(y, x)) - 1));
    }
  }
  return picture;
}

Picture picture_with_truth(const TensorMap& batch, int64_t row) {
  return outlined(batch.at("images")[row], batch.at("ids")[row], batch.at("classes")[row]);
}

void show_nuclei(const Evaluated& evaluated, ReportFigures& figures) {
  figures.add_gallery("The truth, and beside it the nuclei that were found", /*large=*/true);
  for (int64_t row = 0; row < std::ssize(evaluated.names); ++row) {
    const TensorMap batch = evaluated.batch_of(row);
    const std::vector<Tensor> found = evaluated.rows.at("maps")[row].unbind(2);
    figures.add_picture(picture_with_truth(batch, 0).beside(outlined(batch.at("images")[0], found[0], found[1])),
                        evaluated.names[row]);
  }
}

}  // namespace

Illustrator make_illustrator() {
  return {.draw_sample = picture_with_truth, .draw_results = show_nuclei, .most_samples = 6};
}

}  // namespace lockstep::nuclei
