#include "tasks/segmentation/results/pictures.h"

#include "masks/pictures.h"

namespace lockstep::segmentation {
namespace {

/// Pixels that the truth ignores are shown darker.
Picture tinted(const MasksConfig& data, const TensorMap& batch, int64_t row, const Tensor& classes) {
  const Tensor image = batch.at("images")[row] * (0.4 + 0.6 * (batch.at("classes")[row] > 0));
  const Tensor foreground = masks::enlarged((classes - data.first_foreground()).clamp_min(0));
  return masks::outlined(masks::enlarged(image), foreground, foreground, kTint);
}

/// Names each class that a map has in its colour, down the left side.
void add_legend(const MasksConfig& data, const Tensor& classes, Picture& picture) {
  constexpr double kLineHeight = 11;
  const Tensor counts = classes.flatten().bincount();
  const double scale = std::ceil(static_cast<double>(picture.height()) / 384);

  double top = 0;
  for (int64_t k = data.first_foreground(); k + 1 < counts.size(0); ++k) {
    if (counts[k + 1].item<int64_t>() == 0) continue;
    picture.label(/*left=*/0, top, data.classes->at(k), scale, colour_of(k - data.first_foreground()));
    top += kLineHeight * scale;
  }
}

Picture picture_of(const MasksConfig& data, const TensorMap& batch, int64_t row, const Tensor& classes) {
  Picture picture = tinted(data, batch, row, classes);
  if (data.foreground_classes().size() > 1) add_legend(data, classes, picture);
  return picture;
}

void show_masks(const MasksConfig& data, const Evaluated& evaluated, ReportFigures& figures) {
  figures.add_gallery("The true mask, and beside it the predicted one", /*large=*/true);
  for (int64_t row = 0; row < std::ssize(evaluated.names); ++row) {
    const TensorMap batch = evaluated.batch_of(row);
    const Tensor truth = batch.at("classes")[0];
    const Tensor found = evaluated.rows.at("maps")[row] * (truth > 0);
    figures.add_picture(picture_of(data, batch, 0, truth).beside(picture_of(data, batch, 0, found)),
                        evaluated.names[row]);
  }
}

}  // namespace

Illustrator make_illustrator(const MasksConfig& data) {
  const auto draw_sample = [&data](const TensorMap& batch, int64_t row) {
    return picture_of(data, batch, row, batch.at("classes")[row]);
  };
  return {.draw_sample = draw_sample, .draw_results = std::bind_front(show_masks, std::cref(data)), .most_samples = 6};
}

}  // namespace lockstep::segmentation
