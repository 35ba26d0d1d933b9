// What is done with predicted boxes: scores, COCO files and pictures.
#include <cmath>

#include "convert/converter.h"
#include "core/text.h"
#include "core/version.h"
#include "report/picture.h"
#include "tasks/detection/boxes/box_set.h"

namespace lockstep::detection {
namespace {

Rectangle rectangle_of(const Place& place, double width = 1, double height = 1) {
  return {(place[0] - place[2] / 2) * width, (place[1] - place[3] / 2) * height, place[2] * width, place[3] * height};
}

/// Appends to a JSON list that has an item a line.
void add_item(std::string& list, const Json& item) { list += (list.empty() ? "\n" : ",\n") + to_text(item); }

}  // namespace

bool BoxSet::coincide(const Place& a, const Place& b) const {
  return intersection_over_union(rectangle_of(a), rectangle_of(b)) >= 0.55;
}

std::vector<ScoredImage> BoxSet::in_pixels(const Findings& findings) const {
  const std::vector<Json> ids = image_ids(findings);
  std::vector<ScoredImage> scored;
  for (int64_t i = 0; const int64_t id : findings.ids) {
    const auto width = static_cast<double>(pixels_.facts(id).width),
               height = static_cast<double>(pixels_.facts(id).height);
    // Text ids are ordered as text, as pycocotools does.
    scored.push_back({ids[i].is_number() ? ids[i].get<int64_t>() : 0, images_[id].boxes, {}, text_of(ids[i])});
    for (const Object& object : findings.objects[i++])
      scored.back().detections.push_back({object.label, rectangle_of(object.place, width, height), object.score});
  }
  return scored;
}

std::vector<Json> BoxSet::image_ids(const Findings& findings) const {
  std::set<std::optional<std::string>> distinct{std::nullopt};
  for (const int64_t id : findings.ids) distinct.insert(images_[id].id);

  std::vector<Json> ids;
  for (const int64_t id : findings.ids) {
    const std::string own = images_[id].id.value_or("");
    const auto number = images_[id].id_is_text ? std::nullopt : parse_number<int64_t>(own);
    if (distinct.size() <= findings.ids.size()) {
      ids.emplace_back(ids.size() + 1);
    } else {
      ids.push_back(number ? Json(*number) : Json(own));
    }
  }
  return ids;
}

Json BoxSet::score(const Findings& findings) const {
  std::map<int64_t, std::string> classes;
  for (int64_t label = 0; const std::string& name : *config.data.classes) {
    if (request.config.is_scored(name)) classes.emplace(label, name);
    ++label;
  }
  return score_boxes(in_pixels(findings), classes);
}

fs::path BoxSet::write(const fs::path& folder, const Findings& findings) const {
  const std::vector<std::string>& classes = *config.data.classes;
  const std::vector<int64_t>& category_ids = *config.data.category_ids;
  std::string categories, images, detections, sure, truth;
  int64_t sure_count = 0, truth_count = 0;
  for (size_t k = 0; k < classes.size(); ++k) add_item(categories, {{"id", category_ids[k]}, {"name", classes[k]}});
  const std::vector<Json> ids = image_ids(findings);
  for (size_t i = 0; const ScoredImage& image : in_pixels(findings)) {
    const int64_t id = findings.ids[i];
    const auto entry = [&](int64_t label, const Rectangle& box) {
      return Json{{"image_id", ids[i]}, {"category_id", category_ids[label]}, {"bbox", box}};
    };
    add_item(images, {{"id", ids[i]},
                      {"file_name", name(id)},
                      {"width", pixels_.facts(id).width},
                      {"height", pixels_.facts(id).height}});
    for (size_t q = 0; const auto& [label, box, score] : image.detections) {
      Json item = entry(label, box);
      item.update({{"score", score}, {"file_name", name(id)}, {"category", classes[label]}});
      if (findings.from_ensemble) item["score_std"] = findings.objects[i][q++].spread;
      add_item(detections, item);
      if (score < config.results.min_score) continue;
      item.update({{"id", ++sure_count}, {"area", box[2] * box[3]}, {"iscrowd", 0}});
      add_item(sure, item);
    }
    for (const LabelledBox& box : image.truth) {
      Json item = entry(box.label, box.box);
      item.update({{"id", ++truth_count},
                   {"area", box.area.value_or(box.box[2] * box.box[3])},
                   {"iscrowd", box.crowd ? 1 : 0}});
      if (box.difficult) item["voc_difficult"] = 1;
      add_item(truth, item);
    }
    ++i;
  }
  const auto write_set = [&](const char* file, const std::string& annotations) {
    publish_file(folder / file,
                 fmt::format("{{\"info\": {}, \"categories\": [{}\n], \"images\": [{}\n], \"annotations\": [{}\n]}}\n",
                             to_text({{"lockstep", version()}}), categories, images, annotations));
  };
  write_set("predictions.json", sure);
  if (labelled) write_set("truth.json", truth);
  publish_file(folder / "detections.json", "[" + detections + "\n]\n");
  return folder / "detections.json";
}

void BoxSet::draw(const fs::path& folder, const Findings& findings) const {
  const std::vector<ScoredImage> scored = in_pixels(findings);
  for (int64_t i = 0; i < std::min(std::ssize(scored), config.results.pictures); ++i) {
    const Tensor pixels = ImageSource{images_[findings.ids[i]].file}.decode(pixels_.reading());
    Picture picture(pixels);
    const double scale = std::max(1.0, std::round(static_cast<double>(std::max(pixels.size(0), pixels.size(1))) / 640));
    const auto outline = [&](const Rectangle& box, double thickness, Colour colour) {
      picture.outline(box[0], box[1], box[0] + box[2], box[1] + box[3], thickness * scale, colour);
    };
    for (const LabelledBox& truth : scored[i].truth) outline(truth.box, 1, {255, 255, 255});
    for (const auto& [label, box, score] : scored[i].detections) {
      if (score < config.results.min_score) continue;
      outline(box, 2, colour_of(label));
      picture.label(box[0], box[1], fmt::format("{} {:.2f}", config.data.classes->at(label), score), scale,
                    colour_of(label));
    }
    const std::string stem = fs::path(name(findings.ids[i])).stem().string().substr(0, 200);
    publish_file(
        folder /
            fmt::format("{}-{}.jpg", scored[i].id_as_text == std::to_string(scored[i].id) ? scored[i].id : i + 1, stem),
        picture.jpeg());
  }
}

}  // namespace lockstep::detection
