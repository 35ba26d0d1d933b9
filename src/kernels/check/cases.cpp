// The inputs on which each CUDA kernel is compared with its twin. They are small, because every first run on a GPU
// waits for them.
//
// Each function below runs twice, once for each side of the comparison, and `trial.backend` says which side it is.
#include "core/flat_layout.h"
#include "kernels/assignment.h"
#include "kernels/bias_act.h"
#include "kernels/blend.h"
#include "kernels/box_overlap.h"
#include "kernels/centroids.h"
#include "kernels/check/trial.h"
#include "kernels/crop.h"
#include "kernels/depthwise.h"
#include "kernels/gelu_grn.h"
#include "kernels/group_norm.h"
#include "kernels/layer_norm.h"
#include "kernels/max_pool.h"
#include "kernels/padded_norm.h"
#include "kernels/pixel_losses.h"
#include "kernels/recolour.h"
#include "kernels/retouch.h"
#include "kernels/sparse_rows.h"
#include "kernels/spectrum_mask.h"
#include "kernels/update.h"
#include "kernels/upsampled_conv.h"
#include "kernels/verdict.h"

namespace lockstep {
namespace {

constexpr std::array kFloatTypes{at::kFloat, at::kHalf, at::kBFloat16};

/// Two shapes [N, H, W, C]. The first takes 16-byte loads and several blocks in each direction, and the second takes
/// loads of single elements.
constexpr std::array<std::array<int64_t, 4>, 2> kMapShapes{{{2, 9, 7, 264}, {3, 5, 3, 15}}};

/// Calls `run(x)` with a channels-last map of each type and shape.
template <class Run>
void for_each_map(Trial& trial, const Run& run) {
  for (const at::ScalarType type : kFloatTypes) {
    for (const auto& shape : kMapShapes) run(trial.draw_leaf(shape, type));
  }
}

Tensor as_images(const Tensor& map) { return map.permute({0, 3, 1, 2}); }

Dropout some_dropout(Trial& trial) { return {.share = 0.25, .key = trial.place(trial.integers(int64_t{1} << 62, {}))}; }

void try_norm(Trial& trial, const Tensor& x, Activation activation, bool training) {
  const int64_t channels = x.size(3);
  const auto parameter = [&] { return (trial.draw_uniform(channels) + 0.5).requires_grad_(training); };
  const BatchNormState norm{.weight = parameter(),
                            .bias = parameter(),
                            .running_mean = trial.draw(channels),
                            .running_variance = trial.draw_uniform(channels) + 0.5};

  TensorMap inputs{{"x", x}};
  if (training) inputs.insert({{"weight", norm.weight}, {"bias", norm.bias}});

  Tensor residual;
  if (activation == Activation::kRelu) {
    inputs["residual"] = trial.draw_leaf(x.sizes(), x.scalar_type());
    residual = as_images(inputs["residual"]);
  }

  const auto run = trial.backend == Backend::kKernel ? fused_norm_act : plain_norm_act;
  std::vector outputs{run(as_images(x), residual, norm, activation, training)};
  if (activation == Activation::kRelu) outputs.push_back(second_use(outputs[0]));
  trial.differentiate(outputs, inputs);
  trial.keep("running mean", norm.running_mean);
  trial.keep("running variance", norm.running_variance);
}

void try_norm_act(Trial& trial) {
  for_each_map(trial, [&](const Tensor& x) {
    for (const Activation activation : {Activation::kRelu, Activation::kSilu}) {
      try_norm(trial, x, activation, /*training=*/true);
    }
    try_norm(trial, x, Activation::kRelu, /*training=*/false);
  });

  // With this many rows, the blocks merge their sums in two rounds.
  try_norm(trial, trial.draw_leaf({4, 48, 44, 64}), Activation::kNone, /*training=*/true);

  // Padded rows. The `cat` gives the output's gradient gaps between its rows.
  const Tensor rows = trial.draw_leaf({200, 12});
  const BatchNormState norm{.weight = trial.draw_leaf(12),
                            .bias = trial.draw_leaf(12),
                            .running_mean = trial.draw(12),
                            .running_variance = trial.draw_uniform(12)};
  const Tensor used = trial.place(at::scalar_tensor(77, at::kInt));
  for (const Activation activation : {Activation::kNone, Activation::kRelu}) {
    const Tensor other_columns = trial.draw({200, 4});
    const Tensor y = padded_norm_act(rows, used, norm, activation, trial.backend, some_dropout(trial));
    trial.differentiate({at::cat({other_columns, y}, 1)}, {{"padded rows", rows}, {"weight", norm.weight}});
  }
}

void try_bias_act(Trial& trial) {
  for_each_map(trial, [&](const Tensor& x) {
    const Tensor bias = trial.draw_leaf(x.size(3));
    const Tensor other = trial.draw_leaf(x.sizes(), x.scalar_type());
    trial.differentiate({bias_relu(as_images(x), as_images(other), bias, trial.backend)},
                        {{"x", x}, {"other", other}, {"bias", bias}});

    const Tensor same_type_bias = trial.draw_leaf(x.size(3), x.scalar_type());
    trial.differentiate({bias_act(x, same_type_bias, Activation::kRelu, some_dropout(trial), trial.backend)},
                        {{"x", x}, {"bias", same_type_bias}});
    trial.differentiate({bias_act(x, same_type_bias, Activation::kNone, /*dropout=*/{}, trial.backend)},
                        {{"x", x}, {"bias", same_type_bias}});

    const Tensor group_biases = trial.draw_leaf({x.size(0), x.size(3)});
    trial.differentiate({bias_act(x.flatten(1, 2), group_biases, Activation::kSilu, /*dropout=*/{}, trial.backend)},
                        {{"x", x}, {"bias", group_biases}});
  });
}

void try_gelu_grn(Trial& trial) {
  for_each_map(trial, [&](const Tensor& x) {
    const Tensor weight = trial.draw_leaf(x.size(3));
    const Tensor bias = trial.draw_leaf(x.size(3));
    trial.differentiate({gelu_grn(x, weight, bias, trial.backend)}, {{"x", x}, {"weight", weight}, {"bias", bias}});
  });
}

void try_group_norm(Trial& trial) {
  for_each_map(trial, [&](const Tensor& x) {
    const bool is_wide = x.size(3) % 12 == 0;
    const GroupNorm norm{.groups = is_wide ? 12 : 1,
                         .weight = trial.draw_leaf(x.size(3)),
                         .bias = trial.draw_leaf(x.size(3)),
                         .epsilon = 1e-5,
                         .relu = is_wide};
    trial.differentiate({group_norm_act(as_images(x), norm, trial.backend)},
                        {{"x", x}, {"weight", norm.weight}, {"bias", norm.bias}});
  });
}

void try_layer_norm(Trial& trial) {
  for_each_map(trial, [&](const Tensor& x) {
    const LayerNorm norm{.weight = trial.draw_leaf(x.size(3)), .bias = trial.draw_leaf(x.size(3)), .epsilon = 1e-5};
    TensorMap inputs{{"x", x}, {"weight", norm.weight}, {"bias", norm.bias}};
    trial.differentiate({norm.apply(x, /*other=*/{}, x.scalar_type(), trial.backend)}, inputs);

    const TokenTerms terms{.branch = trial.draw_leaf(x.sizes(), x.scalar_type()),
                           .dropout = some_dropout(trial),
                           .positions = trial.draw_leaf(x.sizes().slice(1))};
    inputs["branch"] = terms.branch;
    inputs["positions"] = terms.positions;

    const Tokens tokens = norm.tokens(x, terms, trial.backend);
    trial.differentiate({tokens.stream, tokens.plain, tokens.placed}, inputs);
  });
}

void try_depthwise(Trial& trial) {
  constexpr int64_t kChannels = 68;  // Two tiles, of which the second is narrower.
  for (const at::ScalarType type : kFloatTypes) {
    for (const auto& [side, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}}) {
      const Tensor x = trial.draw_leaf({2, 9, 19, kChannels}, type);
      const Tensor weight = trial.draw_leaf({kChannels, 1, side, side}, type);
      const Tensor bias = trial.draw_leaf(kChannels, type);
      trial.differentiate({depthwise_conv(as_images(x), weight, bias, stride, trial.backend)},
                          {{"x", x}, {"weight", weight}, {"bias", bias}});
    }
  }
}

void try_max_pool(Trial& trial) {
  for_each_map(trial, [&](const Tensor& x) {
    trial.differentiate({halving_max_pool_by(trial.backend, as_images(x))}, {{"x", x}});
  });
}

void try_centroids(Trial& trial) {
  trial.keep("sums", sums_of_places(trial.place(trial.integers(4, {3, 21, 40})), /*most_ids=*/4, trial.backend));
}

void try_blend(Trial& trial) {
  const Tensor x = trial.draw_leaf({301, 35});
  const Tensor epsilon = trial.draw_leaf(1);
  const Tensor rest = trial.draw_leaf({301, 35});
  trial.differentiate({blend(x, epsilon, rest, trial.backend)}, {{"x", x}, {"epsilon", epsilon}, {"rest", rest}});
}

void try_spectrum_mask(Trial& trial) {
  const ComplexLinear one{trial.draw_leaf({2, 8, 13, 13}), trial.draw_leaf({2, 8, 13})};
  const ComplexLinear other{as_images(trial.draw_leaf({2, 13, 13, 8})), trial.draw_leaf({2, 8, 13})};
  const auto [first, second] = real_layers({one, other}, /*copies=*/3, trial.backend);
  trial.differentiate(
      {first.matrix, first.offset, second.matrix, second.offset},
      {{"weight", one.weight}, {"bias", one.bias}, {"second weight", other.weight}, {"second bias", other.bias}});

  const Tensor spectrum = trial.draw_leaf({60, 3, 80});
  const Tensor mask = trial.draw_leaf({3, 60, 80});
  const Tensor offset = trial.draw_leaf({3, 80});
  trial.differentiate({masked_spectrum(spectrum, mask, offset, /*threshold=*/0.3, trial.backend)},
                      {{"spectrum", spectrum}, {"mask", mask}, {"offset", offset}});
}

void try_upsampled_conv(Trial& trial) {
  const Tensor weight = trial.draw_leaf({21, 3, 3, 40});
  const Tensor input_slice = as_images(weight).narrow(1, 3, 29);
  trial.differentiate({upsampled_weights(input_slice, trial.backend)}, {{"weight", weight}});
}

void try_pixel_losses(Trial& trial) {
  const Tensor logits = trial.draw_leaf({3, 11, 13, 7});
  const Tensor labels = trial.place(trial.integers(7, {3, 11, 13}));
  for (const ClassLoss& loss :
       {ClassLoss::cross_entropy(trial.draw_uniform(7), /*smoothing=*/0.1), ClassLoss::focal(/*gamma=*/2)}) {
    trial.differentiate({pixel_classification(as_images(logits), labels, loss, trial.backend)}, {{"logits", logits}});
  }
}

void try_box_overlap(Trial& trial) {
  const Tensor predictions = trial.draw_uniform({300, 4}).add(0.1).requires_grad_();
  const Tensor targets = trial.draw_uniform({300, 4}) + 0.1;
  trial.differentiate({generalised_iou(predictions, targets, trial.backend)}, {{"boxes", predictions}});
}

void try_assignment_of_size(Trial& trial, int targets, int queries) {
  const Tensor counts = trial.place(at::tensor({0, 1, targets / 2, targets}, at::kLong));
  trial.keep("matching", assign(trial.draw_uniform({2, 4, targets, queries}), counts, trial.backend));
}

void try_assignment(Trial& trial) {
  try_assignment_of_size(trial, /*targets=*/12, /*queries=*/45);
  try_assignment_of_size(trial, /*targets=*/9, /*queries=*/6);
}

/// The set has three graphs: a triangle with a tail, a lone node and a single edge. The batch holds the third, the
/// first and the second, and then padding.
void try_row_sums(Trial& trial) {
  const auto list = [&](const std::vector<int32_t>& values) { return trial.place(at::tensor(values)); };
  SparseMap incidence{
      .target = {.origin = list({5, 6, 0, 1, 2, 3, 4, -1, -1}),
                 .graph = list({0, 0, 1, 1, 1, 1, 2, 0, 0}),
                 .shift = list({-5, 2, 2})},
      .source = {.origin = list({4, 0, 1, 2, 3, -1}), .graph = list({0, 1, 1, 1, 1, 0}), .shift = list({-4, 1, 1})},
      .by_target = {.start = list({0, 2, 4, 7, 8, 8, 9, 10}), .column = list({0, 2, 0, 1, 1, 2, 3, 3, 4, 4})},
      .by_source = {.start = list({0, 2, 4, 6, 8, 10}), .column = list({0, 1, 1, 2, 2, 0, 2, 3, 6, 5})}};

  const Tensor nodes = trial.draw_leaf({9, 70});
  const Tensor edges = trial.draw_leaf({6, 70});
  trial.differentiate({edge_messages(incidence, nodes, edges, trial.backend)}, {{"nodes", nodes}, {"edges", edges}});

  // Each link's weight is the index of its edge.
  incidence.by_target.weight = incidence.by_target.column.to(at::kDouble);
  incidence.by_source.weight = list({0, 0, 1, 1, 2, 2, 3, 3, 4, 4}).to(at::kDouble);
  trial.differentiate({incidence.apply(edges, trial.backend)}, {{"rows", edges}});
}

void try_crop(Trial& trial) {
  constexpr Canvas kCanvas{.height = 20, .width = 24};
  const std::array crops{
      Crop{.offset = 0, .width = 47, .channels = 3, .y = {5, 50, 20, 0, 0}, .x = {11, 33, 20, 0, 1}},
      Crop{.offset = 100, .width = 13, .channels = 1, .y = {1, 7, 20, -3, 1}, .x = {2, 5, 20, 4, 0}}};

  const Tensor pixels = trial.place(trial.integers(256, int64_t{61} * 47 * 3).to(at::kByte));
  const Tensor table = trial.place(crop_table(crops));

  const auto crop = trial.backend == Backend::kKernel ? fused_crop_images : plain_crop_images;
  trial.keep("pixels", crop(pixels, table, kCanvas, /*normalise=*/nullptr, /*channels=*/3));

  // Without resizing no byte is rounded, so the floats can be held to their own precision.
  const Crop unresized{.offset = 0, .width = 47, .channels = 3, .y = {0, 20, 20, 0, 0}, .x = {0, 24, 24, 0, 1}};
  const Tensor copy = trial.place(crop_table(std::array{unresized}));
  const Normaliser normalise{.scale = trial.draw_uniform(3), .shift = trial.draw_uniform(3)};
  trial.keep("normalised pixels", crop(pixels, copy, kCanvas, &normalise, /*channels=*/3));

  std::array deep_crops = crops;
  deep_crops[0].channels = 5;
  const Tensor floats = trial.draw_uniform(int64_t{61} * 47 * 5);
  const Normaliser of_five{.scale = trial.draw_uniform(5), .shift = trial.draw_uniform(5)};
  trial.keep("floats",
             crop(floats.to(at::kFloat), trial.place(crop_table(deep_crops)), kCanvas, &of_five, /*channels=*/5));
}

/// The parameters are not round numbers, so that few results lie on the edge between two levels.
void try_retouch(Trial& trial) {
  const std::array operations{Retouch::of(Touch::kWarp, 0.77, 0.23, -1.51, -0.29, 1.27, 2.03),
                              Retouch::of(Touch::kErase, 3, 9, 2, 30),
                              Retouch::of(Touch::kSaturation, 1.371),
                              Retouch::of(Touch::kSharpness, 0.273),
                              Retouch::of(Touch::kBrightness, 1.237),
                              Retouch::of(Touch::kContrast, 0.531),
                              Retouch::of(Touch::kHue, -0.231),
                              Retouch::of(Touch::kPosterize, 5),
                              Retouch::of(Touch::kSolarize, 100),
                              Retouch::of(Touch::kAutocontrast),
                              Retouch::of(Touch::kEqualize)};

  // Each program first turns its image by 180 degrees, which moves pixels between the threads and rounds nothing.
  std::vector<Retouch> programs;
  for (const Retouch& operation : operations) {
    programs.insert(programs.end(), {Retouch::of(Touch::kWarp, -1, 0, 36, 0, -1, 22), operation});
  }

  const int64_t count = std::ssize(operations);
  const Tensor images = trial.place((trial.integers(180, {count, 23, 37, 3}) + 20).to(at::kByte));
  const Tensor table = trial.place(retouch_table(programs, count)).to(at::kFloat);
  for (const Tensor& image : retouch_images(images, table, trial.backend).unbind()) trial.keep("pixels", image);
}

void try_recolour(Trial& trial) {
  const Tensor table = at::tensor({0.04, -0.03, 0.02, 0.01, -0.02, 0.0, 1.0,  // Stains
                                   1.2,  0.0,   0.0,  0.8,  0.2,   0.0, 1.0, 0.0, 0.0,
                                   1.1,  0.0,   -0.1, 1.3,  -0.3,  0.0, 1.0, 0.0, 0.0,  // Blends
                                   -0.1})
                           .repeat({2, 1});
  table[1][6] = 0;  // The second image keeps its stains.

  const std::vector<Tensor> numbers = trial.place(table).split_with_sizes({7, 18, 1}, 1);
  trial.keep("colours", recolour(trial.draw_uniform({2, 3, 27, 31}), Stains(trial.device),
                                 {.stains = numbers[0], .blends = numbers[1], .hue = numbers[2]}, trial.backend));
}

void try_verdict(Trial& trial) {
  const auto scalar = [&](double value, at::ScalarType type) { return at::full({}, value, type).to(trial.device); };
  StepTotals step{.buffers = trial.draw(1500),
                  .buffer_share = 0.5,
                  .counters = trial.place(at::arange(3)),
                  .clip_norm = 2,
                  .loss_scale = scalar(8, at::kFloat),
                  .steps_at_scale = scalar(0, at::kInt),
                  .growth_interval = 2};

  // Two good steps make the loss scale grow, and the infinite loss makes it shrink.
  for (const double loss : {1.0, 1.0, double{INFINITY}, 1.0}) {
    step.gradients = trial.draw(40 * kFlatRow);
    step.buffer_changes = trial.draw(1500);
    step.losses = trial.place(at::full({2, 3}, loss));
    const Verdict verdict = judge_step(step, trial.backend);
    for (const Tensor& number : {verdict.outcome, verdict.skip, verdict.taken, verdict.divisor, step.loss_scale}) {
      trial.keep("verdict", number);
    }
  }

  trial.keep("buffers", step.buffers);
  trial.keep("counters", step.counters);
}

void try_update(Trial& trial) {
  using enum kernels::UpdateRule::Kind;
  constexpr int64_t kCount = 2052;
  const std::array<kernels::UpdateRule, 3> rules{
      {{.kind = kSgd, .momentum = 0.9, .nesterov = true},
       {.kind = kAdamW, .momentum = 0.9, .square_momentum = 0.999, .epsilon = 1e-8},
       {.kind = kAdam, .momentum = 0.8, .square_momentum = 0.5, .epsilon = 1e-2}}};
  const auto scalar = [&](double value) { return at::full({}, value).to(trial.device); };

  // The rules have one, two and three tensors of state, so the last one is AMSGrad.
  size_t state_count = 0;
  for (const kernels::UpdateRule& rule : rules) {
    ++state_count;
    UpdateInputs in{.parameters = trial.draw(kCount),

                    .divisor = scalar(3),
                    .rate = trial.place(at::full({}, 0.5)),
                    .weight_decay = 0.1,
                    .average = trial.draw(kCount),
                    .average_share = 0.25};
    for (size_t i = 0; i < state_count; ++i) in.state.push_back(trial.place(at::zeros(kCount)));

    const auto take_step = [&](int updates, bool skip) {
      in.gradients = trial.draw(kCount);
      in.updates = scalar(updates);
      in.skip = scalar(skip ? 1 : 0);
      update(rule, in, trial.backend);
    };
    take_step(/*updates=*/1, /*skip=*/false);
    take_step(/*updates=*/1, /*skip=*/true);
    take_step(/*updates=*/2, /*skip=*/false);

    trial.keep("weights", in.parameters);
    trial.keep("average", in.average);
    for (const Tensor& moment : in.state) trial.keep("state", moment);
  }
}

}  // namespace

void run_cases(Kernel kernel, Trial& trial) {  // NOLINT(misc-const-correctness): the cases draw from it.
  static const std::map<Kernel, void (*)(Trial&)> kCases{{Kernel::kAssignment, try_assignment},
                                                         {Kernel::kBiasAct, try_bias_act},
                                                         {Kernel::kBlend, try_blend},
                                                         {Kernel::kBoxOverlap, try_box_overlap},
                                                         {Kernel::kCentroids, try_centroids},
                                                         {Kernel::kCrop, try_crop},
                                                         {Kernel::kDepthwise, try_depthwise},
                                                         {Kernel::kGeluGrn, try_gelu_grn},
                                                         {Kernel::kGroupNorm, try_group_norm},
                                                         {Kernel::kLayerNorm, try_layer_norm},
                                                         {Kernel::kMaxPool, try_max_pool},
                                                         {Kernel::kNormAct, try_norm_act},
                                                         {Kernel::kPixelLosses, try_pixel_losses},
                                                         {Kernel::kRecolour, try_recolour},
                                                         {Kernel::kRetouch, try_retouch},
                                                         {Kernel::kRowSums, try_row_sums},
                                                         {Kernel::kSpectrumMask, try_spectrum_mask},
                                                         {Kernel::kUpdate, try_update},
                                                         {Kernel::kUpsampledConv, try_upsampled_conv},
                                                         {Kernel::kVerdict, try_verdict}};
  kCases.at(kernel)(trial);
}

}  // namespace lockstep
