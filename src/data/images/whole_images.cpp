#include "data/images/whole_images.h"

#include <cmath>

#include "core/hash.h"
#include "data/augment/mix.h"
#include "data/augment/steps.h"
#include "data/images/input_shape.h"
#include "kernels/retouch.h"

namespace lockstep {
namespace {

std::vector<Canvas> sizes_of(const ImageSet& images, const SampleIds& ids) {
  std::vector<Canvas> sizes(ids.size());
  std::ranges::transform(ids, sizes.begin(),
                         [&](int64_t id) { return Canvas{images.facts(id).height, images.facts(id).width}; });
  return sizes;
}

}  // namespace

View centre_view(const ImageFacts& image, Canvas canvas, double fraction) {
  const bool by_height = image.height * canvas.width <= image.width * canvas.height;
  const auto fitted = static_cast<int64_t>(static_cast<double>(by_height ? canvas.height : canvas.width) / fraction);
  const auto axis = [&](int64_t length, int64_t size) {
    const int64_t resized = fitted * length / (by_height ? image.height : image.width);
    // Half-way cases round to even, as in torchvision's CenterCrop.
    return CropAxis{0, length, resized, std::llrint(static_cast<double>(resized - size) / 2), 0};
  };

  return {.crop = {0, image.width, image.channels, axis(image.height, canvas.height), axis(image.width, canvas.width)},
          .canvas = canvas};
}

WholeImagesConfig::WholeImagesConfig(const Scope& root, const char* augment_doc)
    : input(root["data"]), pixels(root["data"]), augmentation(root, image_steps(), augment_doc) {}

Json WholeImagesConfig::describe_preprocessing(const Json& data) {
  Json facts;
  for (const char* key : {"image_size", "image_width", "crop_fraction"}) facts[key] = data.at(key);
  facts.update(describe_pixels(data));
  return facts;
}

std::vector<Inspection> WholeImages::inspect(const SampleIds& ids, int64_t threads) {
  std::vector<Inspection> inspections = config_.pixels.inspect(images, ids, request.own, threads);
  if (!request.labelled) return inspections;

  for (size_t i = 0; i < ids.size(); ++i) inspections[i].hash = hash_bytes(labels_as_text(ids[i]), inspections[i].hash);
  return inspections;
}

void WholeImages::settle_images(const Splits& splits) {
  InputConfig& input = config_.input;
  const SampleIds& train = splits[Split::kTrain];

  if (!train.empty()) {
    // A network from Python may take nothing but squares.
    const std::string model = input.scope().ledger().resolved.at("model").at("name");
    const std::vector<Canvas> sizes = sizes_of(images, train);
    settle_input_shape(input, sizes, /*prefers_square=*/model == "timm" || names_a_module(model));
    if (!request.legacy) record_shown_share(input, sizes);

    const bool grey = std::ranges::all_of(train, [&](int64_t id) { return images.facts(id).channels == 1; });
    config_.augmentation.settle(default_augmentation(input.canvas(), grey));
    input.crop_fraction.settle(config_.augmentation.has(AugmentStep::Stage::kZoom) ? 0.875 : 1);
    config_.pixels.settle(images, splits, request);
  }

  if (!request.legacy && !config_.pixels.any_size) {
    for (const Split split : {Split::kVal, Split::kTest}) refuse_other_shapes(input, sizes_of(images, splits[split]));
  }
  training_canvases_ = input.training_canvases();
  normalise_ = config_.pixels.normaliser(request.device);
}

std::string WholeImages::size_in_words() const {
  const auto [height, width] = config_.input.canvas();
  const std::string size = width == height ? fmt::format("{} px", height) : fmt::format("{} x {} px", width, height);
  const std::string values = config_.pixels.intensity.in_words();
  return values.empty() ? size : fmt::format("{}, {}", size, values);
}

BatchShapes WholeImages::batch_shapes() const {
  const auto samples_at_each_size = [this](int64_t samples) {
    std::vector<int64_t> sizes(training_canvases_.size());
    std::ranges::transform(training_canvases_, sizes.begin(), [&](Canvas canvas) {
      return MultiScaleConfig::batch_at(canvas, config_.input.canvas(), samples);
    });
    return sizes;
  };
  return {.variants = samples_at_each_size};
}

void WholeImages::place(const SampleIds& ids, int64_t threads) {
  config_.pixels.place(images, ids, request.device, threads);
}

TensorMap WholeImages::load(const Pick& pick) const {
  const Augmentation& augmentation = config_.augmentation;
  const Canvas canvas = pick.is_training() ? training_canvases_[pick.variant] : config_.input.canvas();

  // The augmentation is drawn here. It is applied in `prepare`, apart from the crop of an image that is not resident.
  std::vector<Crop> crops;
  std::vector<Retouch> programs;
  for (const int64_t id : pick.ids) {
    View view = centre_view(images.facts(id), canvas, *config_.input.crop_fraction);
    if (pick.is_training()) view = augmentation.draw(view, request.seed, pick.position_of(std::ssize(crops)));
    crops.push_back(view.crop);
    programs.insert(programs.end(), view.program.begin(), view.program.end());
  }

  TensorMap loaded = request.labelled ? load_labels(pick) : TensorMap{};
  loaded["images"] = images.load(pick.ids, std::move(crops), canvas, /*may_shrink=*/pick.is_training());
  // The canvas travels as a shape, which is what tells one graph from another.
  loaded["canvas"] = at::empty({canvas.height, canvas.width, 0}, at::kByte);
  if (!programs.empty()) loaded["programs"] = retouch_table(programs, std::ssize(pick.ids));
  if (pick.is_training() && augmentation.has(AugmentStep::Stage::kBatch))
    loaded["mix"] = mix_as_tensor(augmentation.draw_mix(canvas, request.seed, pick.position_of(0)));
  return loaded;
}

TensorMap WholeImages::prepare(const TensorMap& loaded) const {
  const Canvas canvas{loaded.at("canvas").size(0), loaded.at("canvas").size(1)};

  // Cropping and normalising are one kernel, unless a step changes the pixels in between.
  Tensor pixels;
  if (loaded.contains("programs")) {
    const Tensor crops = images.gather(loaded.at("images"), canvas);
    const Tensor& programs = loaded.at("programs");
    pixels = normalise_(crops.is_floating_point()
                            ? retouch_floats(crops, programs, config_.augmentation.touches())
                            : retouch_images(crops, programs, loop_unless_on_gpu(Kernel::kRetouch, crops)));
  } else {
    pixels = images.gather(loaded.at("images"), canvas, &normalise_);
  }

  TensorMap batch = loaded;
  for (const char* used_up : {"canvas", "programs", "mix"}) batch.erase(used_up);
  batch["images"] = pixels;
  if (loaded.contains("mix")) {
    batch["images"] = mix_images(pixels, loaded.at("mix"));
    batch["own_share"] = loaded.at("mix")[-1];
  }
  return batch;
}

}  // namespace lockstep
