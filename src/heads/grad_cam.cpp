#include "heads/grad_cam.h"

#include <torch/csrc/autograd/autograd.h>

#include <cmath>

#include "kernels/layer_watch.h"

namespace lockstep {
namespace {

/// Recognises the feature maps of one image by their shapes. A user's classifier does not say which tensors they are.
struct MapFinder {
  int64_t height, width;  ///< Of the image.
  int64_t token_width;    ///< What the last layer takes.

  /// `tensor` as [channels, rows, columns]; or undefined if it is not a map.
  [[nodiscard]] Tensor as_map(const Tensor& tensor) const {
    if (tensor.dim() < 3 || tensor.dim() > 4 || tensor.size(0) != 1) return {};
    if (tensor.dim() == 3) return tensor.size(2) == token_width ? patches_of(tensor[0]) : Tensor();
    if (covers_image(tensor.size(2), tensor.size(3))) return tensor[0];
    return covers_image(tensor.size(1), tensor.size(2)) ? tensor[0].permute({2, 0, 1}) : Tensor();
  }

  /// Whether a grid has the shape of the image, to within a cell.
  [[nodiscard]] bool covers_image(int64_t rows, int64_t columns) const {
    return rows > 1 && columns > 1 && std::abs(rows * width - columns * height) <= std::max(height, width);
  }

  /// A few other tokens, such as that of the class, may come before the patches.
  [[nodiscard]] Tensor patches_of(const Tensor& tokens) const {
    constexpr int64_t kMostOtherTokens = 8;
    for (int64_t patch = 1; 2 * patch <= std::min(height, width); ++patch) {
      const int64_t rows = height / patch, columns = width / patch;
      const int64_t others = tokens.size(0) - rows * columns;
      if (others >= 0 && others <= kMostOtherTokens) return tokens.slice(0, others).t().unflatten(1, {rows, columns});
    }
    return {};
  }
};

/// The last of `maps`. A transformer may read only its class token at the end, so that its last patches have no
/// gradient. Then the earlier tokens of its last block are wanted too.
std::vector<Tensor> last_maps(std::vector<Tensor> maps) {
  constexpr int64_t kMostTokenSets = 16;
  const Tensor last = maps.back();
  if (last.dim() == 4) return {last};

  std::erase_if(maps, [&](const Tensor& map) { return map.sizes() != last.sizes(); });
  return {maps.end() - std::min(kMostTokenSets, std::ssize(maps)), maps.end()};
}

Tensor weigh_channels(const Tensor& map, const Tensor& gradient) {
  const Tensor sum = (map * gradient.mean({1, 2}, /*keepdim=*/true)).sum(0).relu();
  return (sum / sum.max()).nan_to_num().to(at::kCPU, at::kFloat).contiguous();
}

}  // namespace

std::optional<ActivationMap> grad_cam(const Backbone& backbone, const Backbone::Head& head, const Tensor& image,
                                      const std::vector<std::string>& output_names) {
  const auto parameters = backbone.named_parameters();
  const Tensor* last_weight = parameters.find(head.name + ".weight");
  const MapFinder finder{.height = image.size(2),
                         .width = image.size(3),
                         .token_width = last_weight != nullptr && last_weight->dim() > 1 ? last_weight->size(1) : 0};

  std::vector<Tensor> maps;
  const auto keep_if_map = [&](const Tensor& tensor) {
    if (tensor.requires_grad() && tensor.sizes() != image.sizes() && finder.as_map(tensor).defined())
      maps.push_back(tensor);
  };

  // The image takes a gradient, so that the maps do even if the layers before them are frozen.
  const at::AutoGradMode with_gradients(true);
  LayerWatch watch;
  watch.needs_gradients = true;
  watch.after_call = keep_if_map;
  const std::vector<Tensor> features = backbone.features(image.detach().requires_grad_().clone());
  std::ranges::for_each(features, keep_if_map);
  if (maps.empty()) return std::nullopt;

  const Tensor outputs = head.logits(features.back())[0];
  const auto largest = outputs.argmax().item<int64_t>();

  // The maps are copied first, since a backward kernel may write over its input.
  maps = last_maps(std::move(maps));
  std::vector<Tensor> values(maps.size());
  std::ranges::transform(maps, values.begin(), [&](const Tensor& map) { return finder.as_map(map.detach().clone()); });
  const std::vector<Tensor> gradients =
      torch::autograd::grad({outputs[largest]}, maps, /*grad_outputs=*/{}, /*retain_graph=*/{}, /*create_graph=*/false,
                            /*allow_unused=*/true);

  for (auto i = std::ssize(maps) - 1; i >= 0; --i) {
    if (!gradients[i].defined()) continue;
    const Tensor gradient = finder.as_map(gradients[i]);
    if (gradient.any().item<bool>()) return ActivationMap{output_names[largest], weigh_channels(values[i], gradient)};
  }
  return std::nullopt;
}

}  // namespace lockstep
