// The detector's pictures for the report, drawn on the model's own input.
#include <cmath>
#include <numbers>

#include "tasks/detection/detector.h"
#include "tasks/detection/findings.h"

namespace lockstep::detection {
namespace {

void draw_object(Picture& picture, const Object& object, const Config& config, const std::string& caption) {
  const auto width = static_cast<double>(picture.width()), height = static_cast<double>(picture.height());
  const auto [a, b, c, d] = object.place;
  const Colour colour = colour_of(object.label);
  if (*config.data.objects == "boxes") {
    picture.outline((a - c / 2) * width, (b - d / 2) * height, (a + c / 2) * width, (b + d / 2) * height, 2, colour);
    if (!caption.empty()) picture.label((a - c / 2) * width, (b - d / 2) * height, caption, 1, colour);
    return;
  }
  const LogsConfig& logs = config.data.logs;
  const double metres = static_cast<double>(logs.patch_rows) * *logs.depth_step;
  const double swing = *logs.diameter / 2 * std::tan(b * logs.max_dip * std::numbers::pi / 180) / metres;
  picture.sinusoid(a * height, swing * height, c, 2, colour);
  if (!caption.empty()) picture.label(0, a * height, caption, 1, colour);
}

}  // namespace

Picture Detector::bare_picture(const TensorMap& batch, int64_t row) const {
  Tensor image = batch.at("images")[row];
  if (batch.contains("sizes"))
    image = image.narrow(1, 0, batch.at("sizes")[row][0].item<int64_t>())
                .narrow(2, 0, batch.at("sizes")[row][1].item<int64_t>());
  return Picture::of_input(*config_.data.objects == "boxes" ? config_.pixels.undo(image) : image / 6 + 0.5, 300);
}

Picture Detector::picture_of(const TensorMap& batch, int64_t row) const {
  Picture picture = bare_picture(batch, row);
  const Targets targets(batch);
  for (int64_t i = 0; i < targets.counts[row].item<int64_t>(); ++i) {
    Object object{targets.labels[row][i].item<int64_t>()};
    for (int64_t k = 0; k < targets.places.size(2); ++k) object.place.at(k) = targets.places[row][i][k].item<double>();
    draw_object(picture, object, config_, "");
  }
  return picture;
}

void Detector::illustrate(const Evaluated& evaluated, Exhibits& exhibits) const {
  const Findings findings = findings_of(evaluated.rows);
  exhibits.add_gallery("The truth, and beside it the detections", /*large=*/true);
  for (int64_t row = 0; row < std::ssize(findings.ids); ++row) {
    const TensorMap batch = evaluated.batch_of(row);
    Picture found = bare_picture(batch, 0);
    for (const Object& object : findings.objects[row]) {
      if (object.score >= config_.results.min_score)
        draw_object(found, object, config_,
                    fmt::format("{} {:.2f}", config_.data.classes->at(object.label), object.score));
    }
    exhibits.add_picture(picture_of(batch, 0).beside(found), evaluated.names[row]);
  }
}

}  // namespace lockstep::detection
