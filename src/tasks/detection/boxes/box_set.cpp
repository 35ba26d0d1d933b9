#include "tasks/detection/boxes/box_set.h"

#include <bit>
#include <cmath>

#include "core/console.h"
#include "core/hash.h"
#include "core/text.h"
#include "data/class_names.h"
#include "tasks/detection/boxes/box_repair.h"

namespace lockstep::detection {
namespace {

constexpr int64_t kLargestAutomaticSide = 800;

/// Fills in the resized lengths: the short side is as asked, unless the long one would pass `longest`.
View resize_view(View view, int64_t longest) {
  const int64_t low = std::min(view.crop.x.length, view.crop.y.length);
  const int64_t high = std::max(view.crop.x.length, view.crop.y.length);
  const int64_t side = std::max<int64_t>(1, std::llround(view.short_side));
  const bool fits = side * high <= longest * low;

  const auto resized = [&](int64_t length) {
    const int64_t scaled = fits ? side * length / low : (2 * longest * length + high) / (2 * high);
    return std::max<int64_t>(1, scaled);
  };
  view.crop.y.resized = resized(view.crop.y.length);
  view.crop.x.resized = resized(view.crop.x.length);
  return view;
}

/// The boxes that `view` shows, as centres and sizes in 0..1. Along each axis, it must show a pixel of a box, or half
/// of a box that is smaller than two pixels. Crowd boxes are left out.
std::vector<Object> objects_in(const View& view, const std::vector<LabelledBox>& boxes) {
  std::vector<Object> objects;
  for (const LabelledBox& labelled : boxes) {
    Object object{labelled.label};
    bool seen = !labelled.crowd;
    for (size_t k = 0; const CropAxis& axis : {view.crop.x, view.crop.y}) {
      const auto side = static_cast<double>(axis.length);
      const double start = labelled.box.at(k) - static_cast<double>(axis.start);
      const double length = labelled.box.at(k + 2);
      const double low = std::max(start, 0.0);
      const double high = std::min(start + length, side);
      const double centre = (low + high) / 2 / side;

      seen = seen && high - low >= std::min(1.0, length / 2);
      object.place.at(k) = axis.mirrored != 0 ? 1 - centre : centre;
      object.place.at(2 + k) = (high - low) / side;
      ++k;
    }
    if (seen) objects.push_back(object);
  }
  return objects;
}

/// Rounds a side up to one of four sizes per octave, all of which are multiples of 32.
int64_t bucket_of(int64_t side) {
  const auto step = std::max<int64_t>(32, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(side))) / 4);
  return (side + step - 1) / step * step;
}

/// `canvas`, enlarged so that `view` fits on it.
Canvas covering(Canvas canvas, const View& view) {
  return {std::max(canvas.height, view.crop.y.resized), std::max(canvas.width, view.crop.x.resized)};
}

}  // namespace

Listing BoxSet::list(const fs::path& root) {
  Annotations found = read_annotations(
      root, {config.data.format, config.data.images, config.data.voc_origin, labelled, request.legacy});
  if (images_.empty()) categories_.assign(found.categories.begin(), found.categories.end());

  Listing listing{.unread = std::move(found.unread)};
  for (AnnotatedImage& image : found.images) {
    if (!labelled) image.boxes.clear();
    listing.samples.push_back({image.file.name, image.split});
    pixels_.add({image.file});
    images_.push_back(std::move(image));
  }
  return listing;
}

void BoxSet::settle_box_format(const SampleIds& ids) {
  std::map<std::string, BoxFormatSurvey> surveys;
  if (!config.data.bbox && !request.legacy) {
    for (const int64_t id : ids) {
      if (images_[id].coco_file.empty() || pixels_.facts(id).height == 0) continue;
      surveys[images_[id].coco_file].add(images_[id], pixels_.facts(id));
    }
  }

  for (const auto& [file, survey] : surveys) {
    if (survey.suggests_shares()) {
      throw InputError(
          "{}: no box reaches past the first pixel. COCO's boxes are in pixels, not in shares of the image", file);
    }
    if (!survey.suggests_corners()) continue;
    config.data.bbox.refuse(
        fmt::format("the boxes of {} look like left, top, right and bottom, where COCO has left, top, width and "
                    "height. Set it to corners or to size",
                    file));
  }

  // Boxes that are given by their corners are converted to left, top, width and height.
  if (config.data.bbox.settle("size") == "size") return;
  for (const int64_t id : ids) {
    if (images_[id].coco_file.empty()) continue;
    for (LabelledBox& labelled_box : images_[id].boxes) {
      const auto [left, top, right, bottom] = labelled_box.box;
      labelled_box.box = {left, top, right - left, bottom - top};
      labelled_box.area.reset();
    }
  }
}

std::vector<Inspection> BoxSet::inspect(const SampleIds& ids, int64_t threads) {
  SampleIds present = ids;
  std::erase_if(present, [&](int64_t id) { return !images_[id].problem.empty(); });
  // The sizes of other data are judged later, by `decide_on_tiles`.
  const std::vector<Inspection> surveyed = config.pixels.inspect(pixels_, present, /*own=*/true, threads);
  settle_box_format(present);

  std::vector<Inspection> inspections;
  std::vector<std::string> clipped;  // The name of the image of each box that was clipped.
  auto next_surveyed = surveyed.begin();
  for (const int64_t id : ids) {
    AnnotatedImage& image = images_[id];
    Inspection& found = inspections.emplace_back(Inspection{.problem = image.problem});
    if (image.problem.empty()) {
      found = *next_surveyed;
      ++next_surveyed;
    }
    if (found.problem.empty()) found.problem = size_problem(image, pixels_.facts(id));
    if (!found.problem.empty()) image.boxes.clear();

    if (!request.legacy) {
      std::ranges::for_each(image.boxes, make_upright);
      drop_repeated_boxes(image);
    }
    const Repairs repairs = fit_boxes(image, pixels_.facts(id));
    clipped.insert(clipped.end(), repairs.clipped, image.file.name);
    if (repairs.dropped > 0 && !request.legacy) {
      found.problem = fmt::format("{} no area within the image; its other boxes can be used",
                                  counted(repairs.dropped, "box has", "boxes have"));
      found.usable_in_part = true;
    }

    for (const LabelledBox& box : image.boxes) {
      found.hash = hash_bytes(fmt::format("{} {} {} {}", box.name, box.box, box.crowd, box.difficult), found.hash);
    }
  }

  if (!clipped.empty()) {
    warn("clipping {} to the image, in {}", counted(std::ssize(clipped), "box", "boxes"), list_some(clipped, 3));
  }
  return inspections;
}

void BoxSet::settle(const Splits& splits, const SampleIds& offered) {
  const SampleIds& train = splits[Split::kTrain];
  settle_classes(offered);
  for (const int64_t id : splits.all()) {
    for (LabelledBox& box : images_[id].boxes) box.label = label_of(box.name, name(id));
  }

  if (!train.empty()) {
    check_trained_classes(class_counts(train));
    config.pixels.settle(pixels_, splits, request);
  }

  if (!train.empty()) record_field_size(train);
  decide_on_tiles(splits.all());

  check_queries(splits);
  settle_sizes(splits);
  normalise_ = config.pixels.normaliser(device);
}

void BoxSet::settle_classes(const SampleIds& offered) {
  // The classes are the data's own categories in their order, and then any other names that boxes have.
  std::vector<std::string> classes;
  std::map<std::string, int64_t> numbers;
  for (const auto& [number, name] : categories_) {
    if (numbers.insert_or_assign(name, number).second) classes.push_back(name);
  }

  std::set<std::string> others;
  for (const int64_t id : offered) {
    for (const LabelledBox& box : images_[id].boxes) {
      if (!numbers.contains(box.name)) others.insert(box.name);
    }
  }
  classes.insert(classes.end(), others.begin(), others.end());
  if (classes.empty() && !config.data.classes) throw InputError("the training data has no labelled objects");
  if (!config.data.classes) refuse_misspelt_classes(classes);

  // A class that is not among the categories gets the next unused id.
  int64_t last = categories_.empty() ? 0 : categories_.back().first;
  std::vector<int64_t> ids;
  for (const std::string& name : config.data.classes.settle(classes)) {
    if (numbers.contains(name)) {
      ids.push_back(numbers[name]);
    } else {
      ++last;
      ids.push_back(last);
    }
  }

  const std::vector<int64_t>& chosen = config.data.category_ids.settle(ids);
  if (chosen.size() != ids.size() || std::set(chosen.begin(), chosen.end()).size() != ids.size()) {
    config.data.category_ids.refuse(fmt::format("give a different number for each of the {} classes", ids.size()));
  }
}

void BoxSet::settle_sizes(const Splits& splits) {
  ObjectsConfig& data = config.data;
  const SampleIds& train = splits[Split::kTrain];
  if (!train.empty()) {
    std::vector<int64_t> sides;
    for (const int64_t id : train) sides.push_back(std::min(pixels_.facts(id).height, pixels_.facts(id).width));
    std::ranges::sort(sides);

    // By default the short side is the median one, and the long side may be 5/3 of it, as with DETR's 800 and 1333.
    const int64_t size = data.image_size.settle(std::min(kLargestAutomaticSide, sides[sides.size() / 2]));
    const int64_t max_size = data.max_size.settle(size * 5 / 3);
    if (max_size < size) data.max_size.refuse(fmt::format("it is below data.image_size, {}", size));
  }

  const bool crops = config.augmentation.has("random_crop");
  for (const int64_t id : train) {
    largest_in_training_ = covering(largest_in_training_, resize_view(whole_view(id), *data.max_size));
  }
  if (!train.empty() && crops) largest_in_training_ = {*data.max_size, *data.max_size};

  const auto is_smaller = [&](int64_t id) {
    return pixels_of(id) < largest_in_training_.height * largest_in_training_.width;
  };
  canvases_vary_ = config.augmentation.has("random_resize") || crops || std::ranges::any_of(train, is_smaller);

  largest_ = largest_in_training_;
  for (const int64_t id : splits.all()) largest_ = covering(largest_, resize_view(whole_view(id), *data.max_size));
}

int64_t BoxSet::most_objects(int64_t id) const {
  return std::ranges::count(images_[id].boxes, false, &LabelledBox::crowd);
}

std::vector<int64_t> BoxSet::class_counts(const SampleIds& ids) const {
  std::vector<int64_t> counts(config.data.classes->size());
  for (const int64_t id : ids) {
    for (const LabelledBox& box : images_[id].boxes) counts[box.label] += box.crowd ? 0 : 1;
  }
  return counts;
}

Json BoxSet::totals(const SampleIds& ids) const {
  int64_t boxes = 0;
  int64_t most = 0;
  for (const int64_t id : ids) {
    boxes += most_objects(id);
    most = std::max(most, most_objects(id));
  }

  return {{"boxes", boxes},
          {"most_boxes", most},
          {"class_counts", class_counts(ids)},
          {"channel_mean", pixels_.statistics(ids).mean}};
}

std::string BoxSet::summary() const {
  const auto& classes = *config.data.classes;
  const std::string values = config.pixels.intensity.in_words();
  return fmt::format("short side {} px{}{}; boxes of {} ({})", *config.data.image_size, values.empty() ? "" : ", ",
                     values, counted(std::ssize(classes), "class", "classes"), list_some(classes, 5));
}

View BoxSet::whole_view(int64_t id) const {
  const ImageFacts& image = pixels_.facts(id);
  return {.crop = {0, image.width, image.channels, {0, image.height}, {0, image.width}},
          .short_side = static_cast<double>(*config.data.image_size)};
}

Canvas BoxSet::resized(Canvas image) const {
  const View whole{.crop = {.y = {0, image.height}, .x = {0, image.width}},
                   .short_side = static_cast<double>(*config.data.image_size)};
  return covering({}, resize_view(whole, *config.data.max_size));
}

int64_t BoxSet::pixels_of(int64_t id) const {
  const View view = resize_view(whole_view(id), *config.data.max_size);
  return view.crop.y.resized * view.crop.x.resized;
}

TensorMap BoxSet::load(const Pick& pick) const {
  // The augmentation is drawn here. It moves the boxes at once, and the pixels in `prepare`.
  std::vector<View> views;
  Canvas canvas = pick.largest ? largest_in_training_ : Canvas{};
  for (const int64_t id : pick.ids) {
    View view = whole_view(id);
    if (pick.is_training()) view = config.augmentation.draw(view, seed, pick.position_of(std::ssize(views)));
    views.push_back(resize_view(view, *config.data.max_size));
    canvas = covering(canvas, views.back());
  }

  // Training batches are padded to one of a few sizes, since each is captured as a graph of its own.
  if (pick.is_training()) {
    canvas = {std::max(canvas.height, std::min(bucket_of(canvas.height), largest_in_training_.height)),
              std::max(canvas.width, std::min(bucket_of(canvas.width), largest_in_training_.width))};
  }

  std::vector<Crop> crops;
  std::vector<std::vector<Object>> objects;
  std::vector<int64_t> sizes;
  bool padded = false;
  for (size_t i = 0; i < views.size(); ++i) {
    objects.push_back(objects_in(views[i], images_[pick.ids[i]].boxes));

    // A mirrored image is shifted so that it too starts at the top left of the canvas.
    Crop crop = views[i].crop;
    crop.y.shift = crop.y.mirrored * (crop.y.resized - canvas.height);
    crop.x.shift = crop.x.mirrored * (crop.x.resized - canvas.width);
    crops.push_back(crop);

    sizes.insert(sizes.end(), {crop.y.resized, crop.x.resized});
    padded = padded || crop.y.resized < canvas.height || crop.x.resized < canvas.width;
  }

  TensorMap loaded{{"images", pixels_.load(pick.ids, std::move(crops), canvas)},
                   {"rows", at::arange(canvas.height)},
                   {"columns", at::arange(canvas.width)}};
  if (padded) loaded["sizes"] = at::tensor(sizes).view({-1, 2});
  add_targets(loaded, pick, objects);
  return loaded;
}

TensorMap BoxSet::prepare(const TensorMap& loaded) const {
  TensorMap batch = loaded;
  const Tensor rows = batch.extract("rows").mapped();
  const Tensor columns = batch.extract("columns").mapped();
  batch["images"] = pixels_.gather(loaded.at("images"), {rows.size(0), columns.size(0)}, &normalise_);
  if (!batch.contains("sizes")) return batch;

  // The padding is 0 after normalising.
  const Tensor sizes = batch["sizes"].view({-1, 2, 1, 1});
  batch["images"].masked_fill_((rows.unsqueeze(1) >= sizes.narrow(1, 0, 1)) | (columns >= sizes.narrow(1, 1, 1)), 0);
  return batch;
}

}  // namespace lockstep::detection
