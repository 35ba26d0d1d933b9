#include "tasks/detection/illustrate.h"

#include <cmath>
#include <numbers>

#include "tasks/detection/findings.h"
#include "tasks/detection/targets.h"

namespace lockstep::detection {
namespace {

void draw_box(Picture& picture, const Object& object, const std::string& caption) {
  const auto width = static_cast<double>(picture.width());
  const auto height = static_cast<double>(picture.height());
  const auto [x, y, box_width, box_height] = object.place;
  const double left = (x - box_width / 2) * width;
  const double top = (y - box_height / 2) * height;

  const Colour colour = colour_of(object.label);
  picture.outline(left, top, (x + box_width / 2) * width, (y + box_height / 2) * height, 2, colour);
  if (!caption.empty()) picture.label(left, top, caption, 1, colour);
}

void draw_sinusoid(Picture& picture, const Object& object, const LogsConfig& logs, const std::string& caption) {
  const auto height = static_cast<double>(picture.height());
  const auto [depth, dip, azimuth, unused] = object.place;
  const double metres = static_cast<double>(logs.patch_rows) * *logs.depth_step;
  const double swing = *logs.diameter / 2 * std::tan(dip * logs.max_dip * std::numbers::pi / 180) / metres;

  const Colour colour = colour_of(object.label);
  picture.sinusoid(depth * height, swing * height, azimuth, 2, colour);
  if (!caption.empty()) picture.label(0, depth * height, caption, 1, colour);
}

void draw_object(Picture& picture, const Object& object, const Config& config, const std::string& caption) {
  if (*config.data.objects == "boxes") {
    draw_box(picture, object, caption);
  } else {
    draw_sinusoid(picture, object, config.data.logs, caption);
  }
}

Picture bare_picture(const Config& config, const TensorMap& batch, int64_t row) {
  Tensor image = batch.at("images")[row];
  if (batch.contains("sizes"))
    image = image.narrow(1, 0, batch.at("sizes")[row][0].item<int64_t>())
                .narrow(2, 0, batch.at("sizes")[row][1].item<int64_t>());

  // A log is standardised, so three deviations each way span the grey levels.
  return Picture::of_input(*config.data.objects == "boxes" ? config.pixels.undo(image) : image / 6 + 0.5, 300);
}

Picture picture_with_truth(const Config& config, const TensorMap& batch, int64_t row) {
  Picture picture = bare_picture(config, batch, row);
  const Targets targets(batch);
  for (int64_t i = 0; i < targets.counts[row].item<int64_t>(); ++i) {
    Object object{targets.labels[row][i].item<int64_t>()};
    for (int64_t k = 0; k < targets.places.size(2); ++k) object.place.at(k) = targets.places[row][i][k].item<double>();
    draw_object(picture, object, config, "");
  }
  return picture;
}

void show_detections(const Config& config, const Evaluated& evaluated, ReportFigures& figures) {
  const Findings findings = findings_of(evaluated.rows);
  figures.add_gallery("The truth, and beside it the detections", /*large=*/true);
  for (int64_t row = 0; row < std::ssize(findings.ids); ++row) {
    const TensorMap batch = evaluated.batch_of(row);
    Picture found = bare_picture(config, batch, 0);
    for (const Object& object : findings.objects[row]) {
      if (object.score >= config.results.min_score)
        draw_object(found, object, config,
                    fmt::format("{} {:.2f}", config.data.classes->at(object.label), object.score));
    }
    figures.add_picture(picture_with_truth(config, batch, 0).beside(found), evaluated.names[row]);
  }
}

}  // namespace

Illustrator make_illustrator(const Config& config) {
  return {.draw_sample = std::bind_front(picture_with_truth, std::cref(config)),
          .draw_results = std::bind_front(show_detections, std::cref(config)),
          .most_samples = 6};
}

}  // namespace lockstep::detection
