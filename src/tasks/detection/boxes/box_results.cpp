// Scores predicted boxes, writes them as COCO files, and draws them on their images.
#include <cmath>

#include "core/text.h"
#include "core/version.h"
#include "formats/csv.h"
#include "report/picture.h"
#include "task/class_totals.h"
#include "tasks/detection/boxes/box_set.h"

namespace lockstep::detection {
namespace {

/// Converts (centre x, centre y, width, height), in fractions of the image's sides, to a rectangle in an image of this
/// size.
Rectangle rectangle_of(const Place& place, double width = 1, double height = 1) {
  return {(place[0] - place[2] / 2) * width, (place[1] - place[3] / 2) * height, place[2] * width, place[3] * height};
}

/// Appends to the text of a JSON list that has one item per line.
void add_item(std::string& list, const Json& item) { list += (list.empty() ? "\n" : ",\n") + to_text(item); }

/// The names of the classes that count towards the metrics, by their labels.
std::map<int64_t, std::string> scored_classes(const Config& config, const DataRequest& request) {
  std::map<int64_t, std::string> classes;
  for (int64_t label = 0; const std::string& name : *config.data.classes) {
    if (request.config.is_scored(name)) classes.emplace(label, name);
    ++label;
  }
  return classes;
}

}  // namespace

bool BoxSet::coincide(const Place& a, const Place& b) const {
  constexpr double kLeastOverlap = 0.55;
  return intersection_over_union(rectangle_of(a), rectangle_of(b)) >= kLeastOverlap;
}

std::vector<ScoredImage> BoxSet::in_pixels(const Findings& findings) const {
  const std::vector<Json> ids = image_ids(findings);
  std::vector<ScoredImage> scored;
  for (size_t i = 0; i < findings.ids.size(); ++i) {
    const int64_t id = findings.ids[i];
    const auto width = static_cast<double>(pixels_.facts(id).width);
    const auto height = static_cast<double>(pixels_.facts(id).height);

    // Text ids are ordered as text, as pycocotools does.
    ScoredImage image{.id = ids[i].is_number() ? ids[i].get<int64_t>() : 0,
                      .truth = images_[id].boxes,
                      .id_as_text = text_of(ids[i]),
                      .is_tiled = tiled_};
    for (const Object& object : findings.objects[i]) {
      image.detections.push_back(
          {.label = object.label, .box = rectangle_of(object.place, width, height), .score = object.score});
    }
    scored.push_back(std::move(image));
  }
  return scored;
}

std::vector<Json> BoxSet::image_ids(const Findings& findings) const {
  std::set<std::string> distinct;
  for (const int64_t id : findings.ids) {
    if (const auto& own = images_[id].id) distinct.insert(*own);
  }
  const bool all_have_their_own = distinct.size() == findings.ids.size();

  std::vector<Json> ids;
  for (const int64_t id : findings.ids) {
    if (all_have_their_own) {
      const std::string own = images_[id].id.value_or("");
      const auto number = images_[id].id_is_text ? std::nullopt : parse_number<int64_t>(own);
      ids.push_back(number ? Json(*number) : Json(own));
    } else {
      ids.emplace_back(ids.size() + 1);
    }
  }
  return ids;
}

Json BoxSet::score(const Findings& findings) const {
  return score_boxes(in_pixels(findings), scored_classes(config, request), config.results.min_score);
}

Rescorer BoxSet::rescorer(const Findings& findings) const {
  return rescore_boxes(in_pixels(findings), scored_classes(config, request), config.results.min_score);
}

void BoxSet::write(const fs::path& folder, const Findings& findings) const {
  const std::vector<std::string>& classes = *config.data.classes;
  const std::vector<int64_t>& category_ids = *config.data.category_ids;
  const std::vector<Json> ids = image_ids(findings);
  const std::vector<ScoredImage> scored = in_pixels(findings);

  // These are the texts of JSON lists. `confident` has the detections that reach `results.min_score`.
  std::string categories, images, detections, confident, truth;
  int64_t confident_count = 0, truth_count = 0;
  for (size_t k = 0; k < classes.size(); ++k) add_item(categories, {{"id", category_ids[k]}, {"name", classes[k]}});

  for (size_t i = 0; i < scored.size(); ++i) {
    const int64_t id = findings.ids[i];
    const auto entry = [&](int64_t label, const Rectangle& box) {
      return Json{{"image_id", ids[i]}, {"category_id", category_ids[label]}, {"bbox", box}};
    };
    add_item(images, {{"id", ids[i]},
                      {"file_name", name(id)},
                      {"width", pixels_.facts(id).width},
                      {"height", pixels_.facts(id).height}});

    for (size_t k = 0; k < scored[i].detections.size(); ++k) {
      const auto& [label, box, score] = scored[i].detections[k];
      Json item = entry(label, box);
      item.update({{"score", score}, {"file_name", name(id)}, {"category", classes[label]}});
      if (findings.from_ensemble) item["score_std"] = findings.objects[i][k].spread;
      add_item(detections, item);

      if (score < config.results.min_score) continue;
      ++confident_count;
      item.update({{"id", confident_count}, {"area", box[2] * box[3]}, {"iscrowd", 0}});
      add_item(confident, item);
    }

    for (const LabelledBox& box : scored[i].truth) {
      ++truth_count;
      Json item = entry(box.label, box.box);
      item.update(
          {{"id", truth_count}, {"area", box.area.value_or(box.box[2] * box.box[3])}, {"iscrowd", box.crowd ? 1 : 0}});
      if (box.difficult) item["voc_difficult"] = 1;
      add_item(truth, item);
    }
  }

  const auto write_set = [&](const char* file, const std::string& annotations) {
    publish_file(folder / file,
                 fmt::format("{{\"info\": {}, \"categories\": [{}\n], \"images\": [{}\n], \"annotations\": [{}\n]}}\n",
                             to_text({{"lockstep", version()}}), categories, images, annotations));
  };
  write_set("predictions.json", confident);
  if (labelled) write_set("truth.json", truth);
  publish_file(folder / "detections.json", "[" + detections + "\n]\n");
  publish_file(folder / "counts.csv", counts_table(findings, scored));
}

std::string BoxSet::counts_table(const Findings& findings, const std::vector<ScoredImage>& scored) const {
  const auto length_within = [](double start, double length, double side) {
    return std::max(0.0, std::min(start + length, side) - std::max(start, 0.0));
  };

  std::string table = csv_row(class_totals_header("boxes", *config.data.classes));
  for (size_t i = 0; i < scored.size(); ++i) {
    const int64_t id = findings.ids[i];
    const auto width = static_cast<double>(pixels_.facts(id).width);
    const auto height = static_cast<double>(pixels_.facts(id).height);

    ClassTotals totals(config.data.classes->size());
    totals.image_area = width * height;
    totals.microns_per_pixel = microns_per_pixel(id);
    for (const auto& [label, box, score] : scored[i].detections) {
      if (score < config.results.min_score) continue;
      totals.add(label, length_within(box[0], box[2], width) * length_within(box[1], box[3], height));
    }
    table += csv_row(class_totals_cells(name(id), totals));
  }
  return table;
}

void BoxSet::draw(const fs::path& folder, const Findings& findings) const {
  const std::vector<ScoredImage> scored = in_pixels(findings);
  for (int64_t i = 0; i < std::min(std::ssize(scored), config.results.pictures); ++i) {
    const Tensor pixels =
        config.pixels.intensity.shown(decode_raw_image(images_[findings.ids[i]].file.read(), pixels_.reading()));
    Picture picture(pixels);

    // Lines and text grow with the image, or with its tiles, by one pixel per 640.
    const double side =
        tiled_ ? std::ranges::max(trained_field()) : static_cast<double>(std::max(pixels.size(0), pixels.size(1)));
    const double scale = std::max(1.0, std::round(side / 640));
    const auto outline = [&](const Rectangle& box, double thickness, Colour colour) {
      picture.outline(box[0], box[1], box[0] + box[2], box[1] + box[3], thickness * scale, colour);
    };
    for (const LabelledBox& truth : scored[i].truth) outline(truth.box, /*thickness=*/1, {255, 255, 255});
    for (const auto& [label, box, score] : scored[i].detections) {
      if (score < config.results.min_score) continue;
      outline(box, /*thickness=*/2, colour_of(label));
      picture.label(box[0], box[1], fmt::format("{} {:.2f}", config.data.classes->at(label), score), scale,
                    colour_of(label));
    }

    const std::string stem = fs::path(name(findings.ids[i])).stem().string().substr(0, 200);
    const bool id_is_a_number = scored[i].id_as_text == std::to_string(scored[i].id);
    publish_file(folder / fmt::format("{}-{}.jpg", id_is_a_number ? scored[i].id : i + 1, stem), picture.jpeg());
  }
}

}  // namespace lockstep::detection
