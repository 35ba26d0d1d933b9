// Converts the hyperparameter JSON of the Ray script that trains DETR on borehole logs.
#include "convert/formats.h"

namespace lockstep::detr_format {
namespace {

/// Takes a value that must be one of two. If the key is absent, it is the first.
std::string either(Converter& file, const std::string& key, const std::string& first, const std::string& second) {
  std::string value = file.text(key, first);
  if (value != first && value != second) throw InputError("{}: '{}' is not {} or {}", key, value, first, second);
  return value;
}

void convert_network(Converter& file) {
  static const std::map<std::string, std::string> kModelKeys{
      {"enc_layers", "encoder_layers"}, {"dec_layers", "decoder_layers"},
      {"hidden_dim", "width"},          {"nheads", "heads"},
      {"dim_feedforward", "ffn_width"}, {"dropout", "dropout"},
      {"num_queries", "queries"},       {"pre_norm", "pre_norm"},
      {"frozen_weights", "pretrained"}};

  file.set("/model", {{"name", "detr"}, {"backbone", {{"name", file.text("backbone", "resnet18")}}}});
  file.move("dilation", "/model/backbone/dilation");
  file.set("/model/positions", either(file, "position_embedding", "learned", "sine"));
  for (const auto& [theirs, ours] : kModelKeys) file.move(theirs, "/model/" + ours);
  file.drop("num_classes", "the classes are those of the data");
}

void convert_set_loss(Converter& file) {
  static const std::map<std::string, std::string> kLossKeys{
      {"loss_bbox_type", "distance"},        {"aux_loss", "auxiliary"},           {"eos_coef", "no_object_weight"},
      {"set_cost_class", "costs/class"},     {"set_cost_bbox", "costs/distance"}, {"ce_loss_coef", "weights/class"},
      {"bbox_loss_coef", "weights/distance"}};

  const bool is_focal = either(file, "loss_ce_type", "ce", "focal") == "focal";
  file.set("/loss/name", is_focal ? "focal" : "cross_entropy");
  for (const auto& [theirs, ours] : kLossKeys) file.move(theirs, "/loss/" + ours);
}

void convert_detr_training(Converter& file) {
  file.move("lr", "/optimizer/lr");
  file.move("weight_decay", "/optimizer/weight_decay");
  file.set("/optimizer/backbone_lr_factor", 1);

  constexpr double kNoClipping = 1e30;
  const double limit = file.number("clip_max_norm", 0.1);
  file.set("/train/clip_norm", limit > 0 ? limit : kNoClipping);

  file.move_span("epochs", "/train/duration", "epochs", /*fallback=*/100);
  // The script has its batch size in its code, and not in the file.
  file.move_batch("batch_size", /*accumulation=*/1, /*fallback=*/128);
  file.set("/train/precision", "fp32");
}

void convert_detr_schedule(Converter& file) {
  const std::string curve = either(file, "lr_scheduler_type", "step", "cosine");
  file.set("/schedule/name", curve);
  if (curve == "step") file.move_span("lr_drop", "/schedule/every", "epochs", /*fallback=*/5);
  file.drop("lr_drop", "the cosine spans the whole run, and does not climb back");

  if (file.flag("lr_warmup")) {
    file.move_span("lr_warmup_epoch", "/schedule/warmup", "epochs");
    file.note("lr_warmup", "the rate rises at every step, from above 0");
  }
  file.drop("lr_warmup_epoch", "lr_warmup is off");
}

}  // namespace

void convert(Converter& file) {
  file.set("/task", "detection");
  file.set("/seed", file.whole_number("seed", 42));
  file.set("/data/path", file.text("root", "logs"));
  file.note("root", "it must hold logs and a table of picks, as docs/detection.md describes");

  convert_network(file);
  convert_set_loss(file);
  convert_detr_training(file);
  convert_detr_schedule(file);

  file.set("/eval", {{"metric", "class_error"}, {"save_predictions", "all"}});
  if (file.flag("log_wandb")) file.set("/track/wandb", true);
  file.drop("output_dir", "give the folder with --out");
  file.drop("eval", "`lockstep eval` scores a model");
}

}  // namespace lockstep::detr_format
