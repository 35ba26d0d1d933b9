// The inputs on which each kernel is compared with its twin. They are small, since every first run waits for them.
#include "core/flat_layout.h"
#include "kernels/assignment.h"
#include "kernels/bias_act.h"
#include "kernels/blend.h"
#include "kernels/box_overlap.h"
#include "kernels/check/trial.h"
#include "kernels/crop.h"
#include "kernels/gelu_grn.h"
#include "kernels/group_norm.h"
#include "kernels/layer_norm.h"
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

/// [N, H, W, C]: one with whole 16-byte loads and several blocks each way, and one with single loads.
constexpr std::array<std::array<int64_t, 4>, 2> kMapShapes{{{2, 9, 7, 264}, {3, 5, 3, 15}}};

/// Calls `run(x)` with a channels-last map of each type and shape.
template <class Run>
void for_each_map(Trial& trial, const Run& run) {
  for (const at::ScalarType type : kFloatTypes) {
    for (const auto& shape : kMapShapes) run(trial.learnt(shape, type));
  }
}

Tensor as_images(const Tensor& map) { return map.permute({0, 3, 1, 2}); }

Dropout some_dropout(Trial& trial) { return {0.25, trial.place(trial.integers(int64_t{1} << 62, {}))}; }

void try_norm(Trial& trial, const Tensor& x, Activation activation, bool training) {
  const int64_t channels = x.size(3);
  const auto numbers = [&] { return (trial.shares(channels) + 0.5).requires_grad_(training); };
  const BatchNormState norm{numbers(), numbers(), trial.draw(channels), trial.shares(channels) + 0.5};
  TensorMap inputs{{"x", x}};
  if (training) inputs.insert({{"weight", norm.weight}, {"bias", norm.bias}});
  Tensor residual;
  if (activation == Activation::kRelu)
    residual = as_images(inputs["residual"] = trial.learnt(x.sizes(), x.scalar_type()));

  const auto run = trial.backend == Backend::kKernel ? fused_norm_act : plain_norm_act;
  trial.differentiate({run(as_images(x), residual, norm, activation, training)}, inputs);
  trial.keep("running mean", norm.running_mean);
  trial.keep("running variance", norm.running_variance);
}

void try_norm_act(Trial& trial) {
  for_each_map(trial, [&](const Tensor& x) {
    for (const Activation activation : {Activation::kRelu, Activation::kSilu}) try_norm(trial, x, activation, true);
    try_norm(trial, x, Activation::kRelu, /*training=*/false);
  });
  try_norm(trial, trial.learnt({4, 24, 20, 128}), Activation::kNone, /*training=*/true);  // Sums of two levels.

  const Tensor rows = trial.learnt({200, 12});
  const BatchNormState norm{trial.learnt(12), trial.learnt(12), trial.draw(12), trial.shares(12)};
  const Tensor used = trial.place(at::scalar_tensor(77, at::kInt));
  for (const Activation activation : {Activation::kNone, Activation::kRelu})
    trial.differentiate({at::cat({trial.draw({200, 4}),
                                  padded_norm_act(rows, used, norm, activation, trial.backend, some_dropout(trial))},
                                 1)},
                        {{"padded rows", rows}, {"weight", norm.weight}});
}

void try_bias_act(Trial& trial) {
  for_each_map(trial, [&](const Tensor& x) {
    const Tensor bias = trial.learnt(x.size(3)), other = trial.learnt(x.sizes(), x.scalar_type());
    trial.differentiate({bias_relu(as_images(x), as_images(other), bias, trial.backend)},
                        {{"x", x}, {"other", other}, {"bias", bias}});

    const Tensor narrow = trial.learnt(x.size(3), x.scalar_type());
    trial.differentiate({bias_act(x, narrow, Activation::kRelu, some_dropout(trial), trial.backend)},
                        {{"x", x}, {"bias", narrow}});
    trial.differentiate({bias_act(x, narrow, Activation::kNone, {}, trial.backend)}, {{"x", x}, {"bias", narrow}});

    const Tensor of_groups = trial.learnt({x.size(0), x.size(3)});
    trial.differentiate({bias_act(x.flatten(1, 2), of_groups, Activation::kSilu, {}, trial.backend)},
                        {{"x", x}, {"bias", of_groups}});
  });
}

void try_gelu_grn(Trial& trial) {
  for_each_map(trial, [&](const Tensor& x) {
    const Tensor weight = trial.learnt(x.size(3)), bias = trial.learnt(x.size(3));
    trial.differentiate({gelu_grn(x, weight, bias, trial.backend)}, {{"x", x}, {"weight", weight}, {"bias", bias}});
  });
}

void try_group_norm(Trial& trial) {
  for_each_map(trial, [&](const Tensor& x) {
    const bool is_wide = x.size(3) % 12 == 0;
    const GroupNorm norm{is_wide ? 12 : 1, trial.learnt(x.size(3)), trial.learnt(x.size(3)), 1e-5, /*relu=*/is_wide};
    trial.differentiate({group_norm_act(as_images(x), norm, trial.backend)},
                        {{"x", x}, {"weight", norm.weight}, {"bias", norm.bias}});
  });
}

void try_layer_norm(Trial& trial) {
  for_each_map(trial, [&](const Tensor& x) {
    const LayerNorm norm{trial.learnt(x.size(3)), trial.learnt(x.size(3)), 1e-5};
    TensorMap inputs{{"x", x}, {"weight", norm.weight}, {"bias", norm.bias}};
    trial.differentiate({norm.apply(x, {}, x.scalar_type(), trial.backend)}, inputs);

    const TokenTerms terms{inputs["branch"] = trial.learnt(x.sizes(), x.scalar_type()), some_dropout(trial),
                           inputs["positions"] = trial.learnt(x.sizes().slice(1))};
    const Tokens tokens = norm.tokens(x, terms, trial.backend);
    trial.differentiate({tokens.stream, tokens.plain, tokens.placed}, inputs);
  });
}

void try_blend(Trial& trial) {
  const Tensor x = trial.learnt({301, 35}), epsilon = trial.learnt(1), rest = trial.learnt({301, 35});
  trial.differentiate({blend(x, epsilon, rest, trial.backend)}, {{"x", x}, {"epsilon", epsilon}, {"rest", rest}});
}

void try_spectrum_mask(Trial& trial) {
  const Tensor weight = trial.learnt({2, 13, 13, 8}), bias = trial.learnt({2, 8, 13});
  const RealLayer layer = real_layer(as_images(weight), bias, trial.backend);
  trial.differentiate({layer.matrix, layer.offset}, {{"weight", weight}, {"bias", bias}});

  const Tensor spectrum = trial.learnt({60, 3, 80}), mask = trial.learnt({3, 60, 80}), offset = trial.learnt({3, 80});
  trial.differentiate({masked_spectrum(spectrum, mask, offset, 0.3, trial.backend)},
                      {{"spectrum", spectrum}, {"mask", mask}, {"offset", offset}});
}

void try_upsampled_conv(Trial& trial) {
  const Tensor weight = trial.learnt({21, 3, 3, 40});
  const Tensor some_inputs = as_images(weight).narrow(1, 3, 29);
  trial.differentiate({upsampled_weights(some_inputs, trial.backend)}, {{"weight", weight}});
}

void try_pixel_losses(Trial& trial) {
  const Tensor logits = trial.learnt({3, 11, 13, 7}), labels = trial.place(trial.integers(7, {3, 11, 13}));
  for (const ClassLoss& loss : {ClassLoss::cross_entropy(trial.shares(7), 0.1), ClassLoss::focal(2)})
    trial.differentiate({pixel_classification(as_images(logits), labels, loss, trial.backend)}, {{"logits", logits}});
}

void try_box_overlap(Trial& trial) {
  const Tensor guesses = trial.shares({300, 4}).add(0.1).requires_grad_(), targets = trial.shares({300, 4}) + 0.1;
  trial.differentiate({generalised_iou(guesses, targets, trial.backend)}, {{"boxes", guesses}});
}

void try_assignment(Trial& trial) {
  for (const auto& [targets, queries] : {std::pair(12, 45), std::pair(9, 6)}) {
    const Tensor counts = trial.place(at::tensor({0, 1, targets / 2, targets}, at::kLong));
    trial.keep("matching", assign(trial.shares({2, 4, targets, queries}), counts, trial.backend));
  }
}

/// A triangle with a tail, a lone node and an edge. The batch has the last, the first and the second, and padding.
void try_row_sums(Trial& trial) {
  const auto list = [&](const std::vector<int32_t>& values) { return trial.place(at::tensor(values)); };
  SparseMap incidence{{list({5, 6, 0, 1, 2, 3, 4, -1, -1}), list({0, 0, 1, 1, 1, 1, 2, 0, 0}), list({-5, 2, 2})},
                      {list({4, 0, 1, 2, 3, -1}), list({0, 1, 1, 1, 1, 0}), list({-4, 1, 1})},
                      {list({0, 2, 4, 7, 8, 8, 9, 10}), list({0, 2, 0, 1, 1, 2, 3, 3, 4, 4})},
                      {list({0, 2, 4, 6, 8, 10}), list({0, 1, 1, 2, 2, 0, 2, 3, 6, 5})}};
  const Tensor nodes = trial.learnt({9, 70}), edges = trial.learnt({6, 70});
  trial.differentiate({edge_messages(incidence, nodes, edges, trial.backend)}, {{"nodes", nodes}, {"edges", edges}});

  // Each link weighs as much as its edge's number.
  incidence.by_target.weight = incidence.by_target.column.to(at::kDouble);
  incidence.by_source.weight = list({0, 0, 1, 1, 2, 2, 3, 3, 4, 4}).to(at::kDouble);
  trial.differentiate({incidence.apply(edges, trial.backend)}, {{"rows", edges}});
}

void try_crop(Trial& trial) {
  constexpr Canvas kCanvas{20, 24};
  const std::array crops{Crop{0, 47, 3, {5, 50, 20, 0, 0}, {11, 33, 20, 0, 1}},
                         Crop{100, 13, 1, {1, 7, 20, -3, 1}, {2, 5, 20, 4, 0}}};
  const Tensor pixels = trial.place(trial.integers(256, int64_t{61} * 47 * 3).to(at::kByte));
  const Tensor table = trial.place(crop_table(crops));
  const auto crop = trial.backend == Backend::kKernel ? fused_crop_images : plain_crop_images;
  trial.keep("pixels", crop(pixels, table, kCanvas, nullptr));

  // Without resizing no byte is rounded, so the floats can be held to their own precision.
  const Tensor copy = trial.place(crop_table(std::array{Crop{0, 47, 3, {0, 20, 20, 0, 0}, {0, 24, 24, 0, 1}}}));
  const Normaliser normalise{trial.shares(3), trial.shares(3)};
  trial.keep("normalised pixels", crop(pixels, copy, kCanvas, &normalise));
}

/// The amounts are odd, so that few results lie on the edge between two levels.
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
  std::vector<Retouch> programs;  // The first step moves pixels between the threads, and rounds nothing.
  for (const Retouch& operation : operations)
    programs.insert(programs.end(), {Retouch::of(Touch::kWarp, -1, 0, 36, 0, -1, 22), operation});

  const int64_t count = std::ssize(operations);
  const Tensor images = trial.place((trial.integers(180, {count, 23, 37, 3}) + 20).to(at::kByte));
  for (const Tensor& image :
       retouch_images(images, trial.place(retouch_table(programs, count)).to(at::kFloat), trial.backend).unbind())
    trial.keep("pixels", image);
}

void try_recolour(Trial& trial) {
  const Tensor table = at::tensor({0.04, -0.03, 0.02, 0.01, -0.02, 0.0, 1.0,  // Stains
                                   1.2,  0.0,   0.0,  0.8,  0.2,   0.0, 1.0, 0.0, 0.0,
                                   1.1,  0.0,   -0.1, 1.3,  -0.3,  0.0, 1.0, 0.0, 0.0,  // Blends
                                   -0.1})
                           .repeat({2, 1});
  table[1][6] = 0;
  const std::vector<Tensor> numbers = trial.place(table).split_with_sizes({7, 18, 1}, 1);
  trial.keep("colours", recolour(trial.shares({2, 3, 27, 31}), Stains(trial.device),
                                 {numbers[0], numbers[1], numbers[2]}, trial.backend));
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
  for (const double loss : {1.0, 1.0, double{INFINITY}, 1.0}) {
    step.gradients = trial.draw(40 * kFlatRow);
    step.buffer_changes = trial.draw(1500);
    step.losses = trial.place(at::full({2, 3}, loss));
    const Verdict verdict = judge_step(step, trial.backend);
    for (const Tensor& number : {verdict.outcome, verdict.skip, verdict.taken, verdict.divisor, step.loss_scale})
      trial.keep("verdict", number);
  }
  trial.keep("buffers", step.buffers);
  trial.keep("counters", step.counters);
}

void try_update(Trial& trial) {
  using enum kernels::UpdateRule::Kind;
  constexpr int64_t kCount = 2052;
  const std::array<kernels::UpdateRule, 3> rules{
      {{kSgd, 0.9, 0, true}, {kAdamW, 0.9, 0, false, 0.999, 1e-8}, {kAdam, 0.8, 0, false, 0.5, 1e-2}}};
  const auto scalar = [&](double value) { return at::full({}, value).to(trial.device); };
  for (size_t moments = 1; const kernels::UpdateRule& rule : rules) {
    UpdateInputs in{.parameters = trial.draw(kCount),
                    .divisor = scalar(3),
                    .rate = trial.place(at::full({}, 0.5)),
                    .weight_decay = 0.1,
                    .average = trial.draw(kCount),
                    .average_share = 0.25};
    std::generate_n(std::back_inserter(in.state), moments++, [&] { return trial.place(at::zeros(kCount)); });
    for (const auto& [updates, skip] : {std::pair(1, 0), std::pair(1, 1), std::pair(2, 0)}) {
      in.gradients = trial.draw(kCount);
      in.updates = scalar(updates);
      in.skip = scalar(skip);
      update(rule, in, trial.backend);
    }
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
                                                         {Kernel::kCrop, try_crop},
                                                         {Kernel::kGeluGrn, try_gelu_grn},
                                                         {Kernel::kGroupNorm, try_group_norm},
                                                         {Kernel::kLayerNorm, try_layer_norm},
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
