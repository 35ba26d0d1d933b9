// Renames the tensors of other libraries' DETR checkpoints to the names that `Detr` uses.
#include "tasks/detection/detr/detr.h"

namespace lockstep::detection {
namespace {

constexpr std::string_view kBody = "backbone.0.body.";  // The prefix of the backbone's tensors.

/// Translates a name of Hugging Face's transformers, either as its files store it or as its version 5 renames it.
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

  // The changes are made in order. The rest of a backbone tensor's name is left for the backbone to translate.
  for (const auto& [theirs, ours] : changes) {
    if (name.starts_with(kBody)) break;
    const size_t at = name.find(theirs);
    if (at != std::string::npos) name.replace(at, theirs.size(), ours);
  }
  return name;
}

/// Stacks separate query, key and value projections into one, as torch.nn.MultiheadAttention stores them.
void stack_projections(TensorMap& weights) {
  constexpr std::string_view kQuery = ".q_proj.";
  const TensorMap before = weights;
  for (const auto& [name, query] : before) {
    const size_t at = name.find(kQuery);
    if (at == std::string::npos) continue;
    const std::string prefix = name.substr(0, at);
    const std::string suffix = name.substr(at + kQuery.size());  // "weight" or "bias".

    std::vector<Tensor> parts;
    for (const char* projection : {"q_proj", "k_proj", "v_proj"}) {
      const auto part = weights.extract(fmt::format("{}.{}.{}", prefix, projection, suffix));
      if (part && part.mapped().dim() > 0 && part.mapped().sizes() == query.sizes()) parts.push_back(part.mapped());
    }
    if (parts.size() == 3) weights[fmt::format("{}.in_proj_{}", prefix, suffix)] = at::cat(parts);
  }
}

}  // namespace

TensorMap Detr::translate(const TensorMap& weights) const {
  TensorMap renamed;
  for (const auto& [name, tensor] : weights) renamed[from_transformers(name)] = tensor;

  TensorMap body;
  for (const auto& [name, tensor] : renamed) {
    if (name.starts_with(kBody)) body[name.substr(kBody.size())] = tensor;
  }

  // If no name has the backbone's prefix, these are the weights of a backbone alone.
  const bool is_only_backbone = body.empty();
  std::erase_if(renamed, [&](const auto& entry) { return is_only_backbone || entry.first.starts_with(kBody); });
  stack_projections(renamed);

  for (const auto& [name, tensor] : backbone_->translate(is_only_backbone ? weights : body)) {
    renamed[std::string(kBody) + name] = tensor;
  }
  return renamed;
}

}  // namespace lockstep::detection
