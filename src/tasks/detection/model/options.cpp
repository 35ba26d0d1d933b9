#include "tasks/detection/model/options.h"

namespace lockstep::detection {

TransformerConfig::TransformerConfig(const Scope& scope) : Section(scope) {
  if (width % heads != 0) {
    int64_t fewer = heads;
    while (width % fewer != 0) --fewer;
    scope["heads"].complain(fmt::format("a width of {} does not split into {} heads; try {}", width, heads, fewer));
  }
  if (const int64_t parts = positions == "sine" ? 4 : 2; width % parts != 0)
    scope["width"].complain(fmt::format("{} positions need a multiple of {}", positions, parts));
}

std::string DetrConfig::usual_weights() const {
  const Json& chosen = scope().ledger().resolved.at("model").at("backbone");
  const TransformerConfig& t = transformer;
  const bool as_published = t.width == 256 && t.heads == 8 && t.encoder_layers == 6 && t.decoder_layers == 6 &&
                            t.ffn_width == 2048 && !t.pre_norm && t.positions == "sine";
  for (const char* depth : {"50", "101"}) {
    if (as_published && chosen.at("name") == fmt::format("resnet{}", depth))
      return fmt::format("facebook/detr-resnet-{}{}", depth, chosen.at("dilation").back() == true ? "-dc5" : "");
  }
  return backbone->usual_weights;
}

}  // namespace lockstep::detection
