#include "models/affnet.h"

#include <cmath>

#include "core/error.h"
#include "kernels/bias_act.h"
#include "kernels/fourier.h"
#include "kernels/group_norm.h"
#include "kernels/spectrum_mask.h"

namespace lockstep {
namespace {

using torch::nn::Module;

/// The layers of a frequency filter are block-diagonal, with this many blocks of channels.
constexpr int64_t kFilterGroups = 8;

Activation activation_of(const AffOptions& options) { return options.swish ? Activation::kSilu : Activation::kRelu; }

ConvNorm aff_conv(Module& owner, const std::string& path, const ConvNorm::Shape& shape, const AffOptions& options) {
  return ConvNorm(owner, path + ".block.conv", path + ".block.norm", shape, options.batch_norm).reinit_uniform();
}

Layer activated(const ConvNorm& conv, const AffOptions& options) {
  return [=](const Tensor& x) { return conv(x, activation_of(options)); };
}

/// MobileNet v2's block: a 1 x 1 convolution that expands the channels, a depthwise one, and a 1 x 1 one that reduces
/// them.
Layer inverted_residual(Module& owner, const std::string& path, const ConvNorm::Shape& shape, int64_t expansion,
                        const AffOptions& options) {
  const int64_t hidden = shape.in * expansion;
  const ConvNorm::Shape expanding{.in = shape.in, .out = hidden, .kernel = 1};
  const ConvNorm::Shape depthwise{
      .in = hidden, .out = hidden, .kernel = shape.kernel, .stride = shape.stride, .groups = hidden};
  const ConvNorm::Shape reducing{.in = hidden, .out = shape.out, .kernel = 1};

  const Layer expand = activated(aff_conv(owner, path + ".block.exp_1x1", expanding, options), options);
  const Layer filter = activated(aff_conv(owner, path + ".block.conv_3x3", depthwise, options), options);
  const ConvNorm reduce = aff_conv(owner, path + ".block.red_1x1", reducing, options);

  const bool has_residual = shape.stride == 1 && shape.in == shape.out;
  return [=](const Tensor& x) {
    return reduce(filter(expand(x)), Activation::kNone, has_residual ? second_use(x) : Tensor());
  };
}

/// A layer norm over each whole image, which is a group norm with one group, or over the channels of each pixel.
Layer aff_norm(Module& owner, const std::string& path, int64_t channels, const AffOptions& options) {
  constexpr double kEpsilon = 1e-5;
  const auto module = add_container(owner, path);
  const Tensor weight = module->register_parameter("weight", at::ones(channels));
  const Tensor bias = module->register_parameter("bias", at::zeros(channels));

  if (!options.norm_each_pixel) {
    return [=](const Tensor& x) {
      return group_norm_act(x, {.groups = 1, .weight = weight, .bias = bias, .epsilon = kEpsilon},
                            column_backend_for(Kernel::kGroupNorm, x));
    };
  }

  // As in the reference, epsilon is added to the standard deviation and not to the variance.
  return [=](const Tensor& x) {
    const auto [deviation, mean] = at::std_mean(x.type_as(weight), /*dim=*/1, /*unbiased=*/false, /*keepdim=*/true);
    return at::addcmul(bias.view({-1, 1, 1}), (x - mean) / (deviation + kEpsilon), weight.view({-1, 1, 1}));
  };
}

/// A linear layer on each group of `d` complex channels. The first axis of each tensor is the real and imaginary part.
ComplexLinear complex_linear(Module& module, const char* weight_name, const char* bias_name, int64_t d) {
  return {.weight = module.register_parameter(weight_name, at::empty({2, kFilterGroups, d, d}).normal_(0, 0.02)),
          .bias = module.register_parameter(bias_name, at::empty({2, kFilterGroups, d}).normal_(0, 0.02))};
}

/// Multiplies a spectrum [N, H, frequencies, C, 2] by the mask that a two-layer MLP makes of it.
Tensor filter_spectrum(const Tensor& pairs, const std::array<ComplexLinear, 2>& layers, const AffOptions& options) {
  const Backend backend = kernel_or_twin(Kernel::kSpectrumMask, pairs);

  // A matrix's gradient is small and sums over very many rows, so eight of them would leave most of a GPU idle. There
  // the rows are dealt to several copies of each group.
  const int64_t copies = backend == Backend::kKernel ? pairs.size(1) : 1;
  const auto [first, second] = real_layers(layers, copies, backend);
  const Tensor spectrum = pairs.view({-1, copies * kFilterGroups, first.offset.size(1)});
  const Tensor rows = spectrum.transpose(0, 1);  // [groups, count, 2d]

  // The fused kernels add the biases themselves.
  if (backend == Backend::kKernel) {
    const Tensor hidden = bias_act(rows.bmm(first.matrix), first.offset, activation_of(options), /*dropout=*/{},
                                   kernel_or_twin(Kernel::kBiasAct, rows));
    return masked_spectrum(spectrum, hidden.bmm(second.matrix), second.offset, options.threshold, backend);
  }

  const Tensor hidden = activate(at::baddbmm(first.offset.unsqueeze(1), rows, first.matrix), activation_of(options));
  const Tensor mask = at::baddbmm(second.offset.unsqueeze(1), hidden, second.matrix);
  return masked_spectrum(spectrum, mask, /*offset=*/{}, options.threshold, backend);
}

class AffNet : public Backbone {
 public:
  AffNet(const BackbonePlan& plan, const AffNetLayout& layout, AffOptions options) : Backbone(plan) {
    constexpr std::array kFiltersPerLayer{0, 0, 2, 4, 3};
    constexpr int64_t kStemWidth = 16;
    constexpr int64_t kWidestEnd = 960;

    options.batch_norm.frozen = norms_are_frozen();
    add(activated(
        aff_conv(*this, "conv_1", {.in = input_channels(), .out = kStemWidth, .kernel = 3, .stride = 2}, options),
        options));
    FeatureInfo info{.channels = kStemWidth, .stride = 2};

    // The reference has five layers. The first belongs to the stem, and each of the others is a stage.
    for (size_t layer = 0; layer < layout.widths.size(); ++layer) {
      const int64_t width = layout.widths.at(layer);
      options.batch_norm.frozen = norms_are_frozen();

      const int blocks = layer == 1 ? 3 : 1;
      for (int i = 0; i < blocks; ++i) {
        const int64_t stride = layer > 0 && i == 0 ? 2 : 1;
        const ConvNorm::Shape shape{.in = info.channels, .out = width, .kernel = 3, .stride = stride};
        add(inverted_residual(*this, fmt::format("layer_{}.{}", layer + 1, i), shape, layout.expansion, options));
        info = {.channels = width, .stride = info.stride * stride};
      }

      if (const int units = kFiltersPerLayer.at(layer); units > 0) {
        add(aff_block(*add_container(*this, fmt::format("layer_{}.1", layer + 1)), width, units, options));
      }

      const bool is_last = layer + 1 == layout.widths.size();
      if (is_last) {
        info.channels = std::min(4 * width, kWidestEnd);
        add(activated(aff_conv(*this, "conv_1x1_exp", {.in = width, .out = info.channels, .kernel = 1}, options),
                      options));
      }

      if (layer == 0) {
        end_stem(info);
      } else {
        end_stage(info);
      }
    }
  }

  Head add_head(int64_t classes, double dropout) override {
    const int64_t channels = stages().back().channels;
    const Affine fc(*this, "classifier.fc", {classes, channels});

    // This is Xavier's uniform initialisation.
    const double bound = std::sqrt(6 / static_cast<double>(classes + channels));
    fc.weight.detach().uniform_(-bound, bound);
    fc.bias.detach().zero_();

    const Layer logits = [=, this](const Tensor& x) { return fc(at::dropout(global_mean(x), dropout, is_training())); };
    return {.logits = logits, .name = "classifier.fc"};
  }
};

struct AffNetConfig : BackboneConfig {
  AffNetConfig(const Scope& scope, const AffNetLayout& layout) : BackboneConfig(scope, ""), layout(layout) {}

  std::string activation = option<std::string>("activation", "swish", one_of({"swish", "relu"}), "The nonlinearity.");
  std::string filter_norm =
      option<std::string>("filter_norm", "image", one_of({"image", "pixel"}),
                          "The norms around the filters take their statistics over each image, or each pixel.");
  double threshold = option("threshold", 0.01, at_least(0), "How far the filters' masks are shrunk towards 0.");
  double norm_momentum =
      option("norm_momentum", 0.1, within(0, 1), "Share of a batch's statistics in the batch norms' running ones.");

  std::shared_ptr<Backbone> build(const BackbonePlan& plan) override {
    const AffOptions options{.swish = activation == "swish",
                             .norm_each_pixel = filter_norm == "pixel",
                             .threshold = threshold,
                             .batch_norm = {.momentum = norm_momentum}};
    return std::make_shared<AffNet>(plan, layout, options);
  }

  AffNetLayout layout;
};

}  // namespace

Layer frequency_filter(Module& owner, const std::string& path, int64_t channels, const AffOptions& options) {
  const auto module = add_container(owner, path);
  const int64_t d = channels / kFilterGroups;
  const std::array layers{complex_linear(*module, "w1", "b1", d), complex_linear(*module, "w2", "b2", d)};

  return [=](const Tensor& given) {
    // The filter works in at least 32 bits, on maps of shape [N, H, W, C].
    const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
    const Tensor x = given.to(at::promote_types(given.scalar_type(), at::kFloat)).permute({0, 2, 3, 1});

    const Tensor spectrum = at::view_as_real(spectrum_of(x));
    const Tensor product = at::view_as_complex(filter_spectrum(spectrum, layers, options).view_as(spectrum));

    return (x + maps_of_spectrum(product, x.size(2))).permute({0, 3, 1, 2});
  };
}

Layer aff_block(Module& owner, int64_t channels, int units, const AffOptions& options) {
  std::vector<Layer> path;
  for (int i = 0; i < units; ++i) {
    const std::string unit = fmt::format("global_rep.{}.", i);
    const Layer norm1 = aff_norm(owner, unit + "norm1", channels, options);
    const Layer filter = frequency_filter(owner, unit + "filter", channels, options);
    const Layer norm2 = aff_norm(owner, unit + "norm2", channels, options);
    const Layer mix = inverted_residual(owner, unit + "mlp", {.in = channels, .out = channels, .kernel = 3},
                                        /*expansion=*/2, options);
    path.emplace_back([=](const Tensor& x) { return x + filter(norm2(mix(cast_once(norm1(x))))); });
  }

  path.push_back(aff_norm(owner, fmt::format("global_rep.{}", units), channels, options));
  const ConvNorm project = aff_conv(owner, "conv_proj", {.in = channels, .out = channels, .kernel = 1}, options);
  const Layer fuse =
      activated(aff_conv(owner, "fusion", {.in = 2 * channels, .out = channels, .kernel = 1}, options), options);

  return [=](const Tensor& input) {
    Tensor x = input;
    for (const Layer& layer : path) x = layer(x);
    return fuse(at::cat({input, project(x, Activation::kNone)}, /*dim=*/1));
  };
}

Kind<BackboneConfig> affnet(std::string name, const AffNetLayout& layout) {
  return {std::move(name), [=](const Scope& scope) { return std::make_unique<AffNetConfig>(scope, layout); }};
}

}  // namespace lockstep
