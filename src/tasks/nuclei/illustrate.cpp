#include "tasks/nuclei/illustrate.h"

#include "masks/pictures.h"

namespace lockstep::nuclei {
namespace {

Picture outlined(const Tensor& image, const Tensor& ids, const Tensor& classes) {
  return masks::outlined(masks::enlarged(image), masks::enlarged(ids), masks::enlarged(classes));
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
