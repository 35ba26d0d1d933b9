#include "tasks/detection/boxes/box_set.h"

#include <bit>
#include <cmath>

#include "core/console.h"
#include "core/hash.h"
#include "core/text.h"

namespace lockstep::detection {
namespace {

constexpr int64_t kLargestAutomaticSide = 800;

struct Repairs {
  std::vector<std::string> clipped, dropped;  ///< The image of each such box.
};

/// Brings the boxes into pixels and inside the image.
void repair_boxes(AnnotatedImage& image, const ImageFacts& facts, Repairs& repairs) {
  const std::array sides{static_cast<double>(facts.width), static_cast<double>(facts.height)};
  constexpr double kRounding = 0.01;  // Of a pixel; shares are written with few digits.
  std::erase_if(image.boxes, [&](LabelledBox& labelled) {
    bool clipped = false, empty = false;
    for (size_t k = 0; k < 2; ++k) {
      const double unit = image.in_shares ? sides.at(k) : 1;
      double &start = labelled.box.at(k) *= unit, &length = labelled.box.at(k + 2) *= unit;
      if (const double end = start + length; start < 0 || end > sides.at(k)) {
        clipped = clipped || start < -kRounding || end > sides.at(k) + kRounding;
        start = std::max(start, 0.0);
        length = std::min(end, sides.at(k)) - start;
      }
      empty = empty || length < kRounding;
    }
    if (empty || clipped) (empty ? repairs.dropped : repairs.clipped).push_back(image.file.name);
    return empty;
  });
  image.in_shares = false;
}

std::string size_problem(const AnnotatedImage& image, const ImageFacts& facts) {
  const auto [width, height] = image.stated_size;
  if (width == 0 || height == 0 || (width == facts.width && height == facts.height)) return {};
  return fmt::format("its boxes are for {} x {} pixels, but it has {} x {}{}", width, height, facts.width, facts.height,
                     width == facts.height && height == facts.width ? " once its EXIF rotation is applied" : "");
}

/// Fills in the resized lengths: the short side is as asked, unless the long one would pass `longest`.
BoxView resize_view(BoxView view, int64_t longest) {
  const int64_t low = std::min(view.x.length, view.y.length), high = std::max(view.x.length, view.y.length);
  const int64_t side = std::max<int64_t>(1, std::llround(view.short_side));
  for (CropAxis* axis : {&view.y, &view.x}) {
    axis->resized =
        side * high <= longest * low ? side * axis->length / low : (2 * longest * axis->length + high) / (2 * high);
    axis->resized = std::max<int64_t>(1, axis->resized);
  }
  return view;
}

/// The boxes that `view` shows at least a pixel of each way, or the whole of.
std::vector<Object> objects_in(const BoxView& view, const std::vector<LabelledBox>& boxes) {
  std::vector<Object> objects;
  for (const LabelledBox& labelled : boxes) {
    Object object{labelled.label};
    bool seen = !labelled.crowd;
    for (size_t k = 0; const CropAxis& axis : {view.x, view.y}) {
      const auto side = static_cast<double>(axis.length);
      const double start = labelled.box.at(k) - static_cast<double>(axis.start), length = labelled.box.at(k + 2);
      const double low = std::max(start, 0.0), high = std::min(start + length, side), centre = (low + high) / 2 / side;
      seen = seen && high - low >= std::min(1.0, length / 2);
      object.place.at(k) = axis.mirrored != 0 ? 1 - centre : centre;
      object.place.at(2 + k++) = (high - low) / side;
    }
    if (seen) objects.push_back(object);
  }
  return objects;
}

/// The next of four sizes an octave, all multiples of 32.
int64_t bucket_of(int64_t side) {
  const auto step = std::max<int64_t>(32, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(side))) / 4);
  return (side + step - 1) / step * step;
}

Canvas covering(Canvas canvas, const BoxView& view) {
  return {std::max(canvas.height, view.y.resized), std::max(canvas.width, view.x.resized)};
}

}  // namespace

std::vector<Sample> BoxSet::list(const fs::path& root) {
  Annotations found =
      read_annotations(root, {config.data.format, config.data.images, config.data.voc_origin, labelled});
  if (images_.empty()) categories_.assign(found.categories.begin(), found.categories.end());
  std::vector<Sample> samples;
  for (AnnotatedImage& image : found.images) {
    if (!labelled) image.boxes.clear();
    samples.push_back({image.file.name, image.split});
    pixels_.add({image.file});
    images_.push_back(std::move(image));
  }
  return samples;
}

std::vector<Inspection> BoxSet::inspect(const SampleIds& ids, int64_t threads) {
  SampleIds present = ids;
  std::erase_if(present, [&](int64_t id) { return !images_[id].problem.empty(); });
  const std::vector<Inspection> surveyed = pixels_.survey(present, threads);
  std::vector<Inspection> inspections;
  Repairs repairs;
  for (size_t next = 0; const int64_t id : ids) {
    AnnotatedImage& image = images_[id];
    Inspection& found =
        inspections.emplace_back(image.problem.empty() ? surveyed[next++] : Inspection{0, image.problem});
    if (found.problem.empty()) found.problem = size_problem(image, pixels_.facts(id));
    if (!found.problem.empty()) image.boxes.clear();
    repair_boxes(image, pixels_.facts(id), repairs);
    for (const LabelledBox& box : image.boxes)
      found.hash = hash_bytes(fmt::format("{} {} {} {}", box.name, box.box, box.crowd, box.difficult), found.hash);
  }
  if (!repairs.clipped.empty())
    warn("clipping {} to the image, in {}", counted(std::ssize(repairs.clipped), "box", "boxes"),
         list_some(repairs.clipped, 3));
  if (!repairs.dropped.empty())
    warn("leaving out {} with no area, in {}", counted(std::ssize(repairs.dropped), "box", "boxes"),
         list_some(repairs.dropped, 3));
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
    config.pixels.settle(pixels_, train);
  }
  check_queries(splits);
  settle_sizes(splits);
  normalise_ = config.pixels.normaliser(device);
}

void BoxSet::settle_classes(const SampleIds& offered) {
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
  int64_t last = categories_.empty() ? 0 : categories_.back().first;
  std::vector<int64_t> ids;
  for (const std::string& name : config.data.classes.settle(classes))
    ids.push_back(numbers.contains(name) ? numbers[name] : ++last);
  const std::vector<int64_t>& chosen = config.data.category_ids.settle(ids);
  if (chosen.size() != ids.size() || std::set(chosen.begin(), chosen.end()).size() != ids.size())
    config.data.category_ids.refuse(fmt::format("give a different number for each of the {} classes", ids.size()));
}

void BoxSet::settle_sizes(const Splits& splits) {
  ObjectsConfig& data = config.data;
  const SampleIds& train = splits[Split::kTrain];
  if (!train.empty()) {
    std::vector<int64_t> sides;
    for (const int64_t id : train) sides.push_back(std::min(pixels_.facts(id).height, pixels_.facts(id).width));
    std::ranges::sort(sides);
    const int64_t size = data.image_size.settle(std::min(kLargestAutomaticSide, sides[sides.size() / 2]));
    if (data.max_size.settle(size * 5 / 3) < size)
      data.max_size.refuse(fmt::format("it is below data.image_size, {}", size));
    augment(whole_view(train[0]), config.steps, seed, 0);
  }
  for (const int64_t id : train)
    largest_in_training_ = covering(largest_in_training_, resize_view(whole_view(id), *data.max_size));
  if (!train.empty() && crops(config.steps)) largest_in_training_ = {*data.max_size, *data.max_size};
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
  int64_t boxes = 0, most = 0;
  for (const int64_t id : ids)
    std::tie(boxes, most) = std::pair(boxes + most_objects(id), std::max(most, most_objects(id)));
  return {{"boxes", boxes},
          {"most_boxes", most},
          {"class_counts", class_counts(ids)},
          {"channel_mean", pixels_.statistics(ids).mean}};
}

std::string BoxSet::summary() const {
  const auto& classes = *config.data.classes;
  return fmt::format("short side {} px; boxes of {} ({})", *config.data.image_size,
                     counted(std::ssize(classes), "class", "classes"), list_some(classes, 5));
}

BoxView BoxSet::whole_view(int64_t id) const {
  return {{0, pixels_.facts(id).height}, {0, pixels_.facts(id).width}, static_cast<double>(*config.data.image_size)};
}

TensorMap BoxSet::load(const Pick& pick) const {
  std::vector<BoxView> views;
  Canvas canvas{};
  for (const int64_t id : pick.ids) {
    const BoxView view = pick.position ? augment(whole_view(id), config.steps, seed, *pick.position + std::ssize(views))
                                       : whole_view(id);
    canvas = covering(canvas, views.emplace_back(resize_view(view, *config.data.max_size)));
  }
  if (pick.position) {
    canvas = {std::max(canvas.height, std::min(bucket_of(canvas.height), largest_in_training_.height)),
              std::max(canvas.width, std::min(bucket_of(canvas.width), largest_in_training_.width))};
  }
  std::vector<Crop> crops;
  std::vector<std::vector<Object>> objects;
  std::vector<int64_t> sizes;
  bool padded = false;
  for (const int64_t id : pick.ids) {
    BoxView view = views[crops.size()];
    objects.push_back(objects_in(view, images_[id].boxes));
    for (const auto& [axis, side] : {std::pair(&view.y, canvas.height), std::pair(&view.x, canvas.width)}) {
      axis->shift = axis->mirrored * (axis->resized - side);  // A mirrored image also starts at the top left.
      sizes.push_back(axis->resized);
      padded = padded || axis->resized < side;
    }
    crops.push_back({0, pixels_.facts(id).width, pixels_.facts(id).channels, view.y, view.x});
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
  const Tensor rows = batch.extract("rows").mapped(), columns = batch.extract("columns").mapped();
  batch["images"] = pixels_.gather(loaded.at("images"), {rows.size(0), columns.size(0)}, &normalise_);
  if (!batch.contains("sizes")) return batch;
  const Tensor sizes = batch["sizes"].view({-1, 2, 1, 1});
  batch["images"].masked_fill_((rows.unsqueeze(1) >= sizes.narrow(1, 0, 1)) | (columns >= sizes.narrow(1, 1, 1)), 0);
  return batch;
}

}  // namespace lockstep::detection
