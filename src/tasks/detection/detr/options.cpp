#include "tasks/detection/detr/options.h"

#include "core/console.h"
#include "core/text.h"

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

void DetrConfig::compare_with(const Json& source) const {
  const auto flattened = [](const Json& config) {
    Json flat = config.flatten();
    if (const std::string key = "/model/backbone/dilation/"; flat.contains(key + "0"))
      flat.emplace(key + "2", Json(flat[key + "0"]));  // One flag is for the last stage.
    return flat;
  };
  const Json ours = flattened(scope().ledger().resolved);
  const Json theirs = flattened(source);

  // Each key is given as lockstep and as Hugging Face's transformers spell it.
  for (const auto& [key, in_transformers] :
       {std::pair("/model/heads", "/decoder_attention_heads"), std::pair("/model/backbone/dilation/2", "/dilation")}) {
    const Json before = theirs.value(key, theirs.value(in_transformers, Json()));
    const Json now = ours.value(key, before);
    if (before.is_null() || before == now) continue;
    scope()["pretrained"].refuse(
        fmt::format("these weights had {} for {}, and this model has {}, so they would give other outputs. Set the "
                    "model to match, or set model.partial_weights=true",
                    to_text(before), split_words(key, "/2").back(), to_text(now)));
  }
}

std::string DetrConfig::default_weights() const {
  const Json& chosen = scope().ledger().resolved.at("model").at("backbone");
  const TransformerConfig& t = transformer;
  const bool as_published = t.width == 256 && t.heads == 8 && t.encoder_layers == 6 && t.decoder_layers == 6 &&
                            t.ffn_width == 2048 && !t.pre_norm && t.positions == "sine";

  for (const char* depth : {"50", "101"}) {
    if (as_published && chosen.at("name") == fmt::format("resnet{}", depth))
      return fmt::format("facebook/detr-resnet-{}{}", depth, chosen.at("dilation").back() == true ? "-dc5" : "");
  }
  return backbone->default_weights();
}

}  // namespace lockstep::detection
