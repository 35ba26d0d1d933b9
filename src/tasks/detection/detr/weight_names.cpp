// Other libraries' names for DETR's tensors.
#include "tasks/detection/detr/detr.h"

namespace lockstep::detection {
namespace {

constexpr std::string_view kBody = "backbone.0.body.";

/// From the names of Hugging Face's transformers, both as stored and as its version 5 renames them.
std::string from_transformers(std::string name) {
  const bool in_decoder = name.starts_with("model.decoder.");
  const std::vector<std::pair<std::string_view, std::string_view>> changes{
      {"model.backbone.conv_encoder.model.", kBody},
      {"model.backbone.model.", kBody},
      {"model.backbone.position_embedding.", "backbone.1."},
      {"model.position_embedding.", "backbone.1."},
      {".row_embeddings.", ".row_embed."},
      {".column_embeddings.", ".col_embed."},
      {"model.input_projection.", "input_proj."},
      {"model.query_position_embeddings.", "query_embed."},
      {"class_labels_classifier.", "class_embed."},
      {"bbox_predictor.", "bbox_embed."},
      {"model.encoder.", "transformer.encoder."},
      {"model.decoder.layernorm.", "transformer.decoder.norm."},
      {"model.decoder.", "transformer.decoder."},
      {".self_attn_layer_norm.", ".norm1."},
      {".encoder_attn_layer_norm.", ".norm2."},
      {".final_layer_norm.", in_decoder ? ".norm3." : ".norm2."},
      {".encoder_attn.", ".multihead_attn."},
      {".o_proj.", ".out_proj."},
      {".mlp.fc", ".linear"},
      {".fc", ".linear"}};
  for (const auto& [theirs, ours] : changes) {
    if (const size_t at = name.find(theirs); at != std::string::npos && !name.starts_with(kBody))
      name.replace(at, theirs.size(), ours);
  }
  return name;
}

/// Joins separate q, k and v projections.
void stack_projections(TensorMap& weights) {
  for (const auto& [name, query] : TensorMap(weights)) {
    const size_t at = name.find(".q_proj.");
    if (at == std::string::npos) continue;
    std::vector<Tensor> parts;
    for (const char* letter : {"q", "k", "v"}) {
      const auto part = weights.extract(std::string(name).replace(at + 1, 1, letter));
      if (part && part.mapped().dim() > 0 && part.mapped().sizes() == query.sizes()) parts.push_back(part.mapped());
    }
    if (parts.size() == 3) weights[std::string(name).replace(at, 8, ".in_proj_")] = at::cat(parts);
  }
}

}  // namespace

TensorMap Detr::translate(const TensorMap& weights) const {
  TensorMap renamed, body;
  for (const auto& [name, tensor] : weights) renamed[from_transformers(name)] = tensor;
  for (const auto& [name, tensor] : renamed) {
    if (name.starts_with(kBody)) body[name.substr(kBody.size())] = tensor;
  }
  std::erase_if(renamed, [&](const auto& entry) { return body.empty() || entry.first.starts_with(kBody); });
  stack_projections(renamed);
  for (const auto& [name, tensor] : backbone_->translate(body.empty() ? weights : body))
    renamed[std::string(kBody) + name] = tensor;
  return renamed;
}

}  // namespace lockstep::detection
