// The hyperparameter JSON of the Ray script for borehole logs.
#include "convert/formats.h"

namespace lockstep::detr_format {
namespace {

/// A value that must be one of two, and is the first unless the file says otherwise.
std::string either(Converter& file, const std::string& key, const std::string& first, const std::string& second) {
  std::string value = file.text(key, first);
  if (value != first && value != second) throw InputError("{}: '{}' is not {} or {}", key, value, first, second);
  return value;
}

void convert_network(Converter& file) {
  file.set("/model", {{"name", "detr"}, {"backbone", {{"name", file.text("backbone", "resnet18")}}}});
  file.move("dilation", "/model/backbone/dilation");
  file.set("/model/positions", either(file, "position_embedding", "learned", "sine"));
  for (const auto& [theirs, ours] : std::map<std::string, std::string>{{"enc_layers", "encoder_layers"},
                                                                       {"dec_layers", "decoder_layers"},
                                                                       {"hidden_dim", "width"},
                                                                       {"nheads", "heads"},
                                                                       {"dim_feedforward", "ffn_width"},
                                                                       {"dropout", "dropout"},
                                                                       {"num_queries", "queries"},
                                                                       {"pre_norm", "pre_norm"},
                                                                       {"frozen_weights", "pretrained"}})
    file.move(theirs, "/model/" + ours);
  file.drop("num_classes", "the classes are those of the data");
}

void convert_set_loss(Converter& file) {
  file.set("/loss/name", either(file, "loss_ce_type", "ce", "focal") == "focal" ? "focal" : "cross_entropy");
  for (const auto& [theirs, ours] : std::map<std::string, std::string>{{"loss_bbox_type", "distance"},
                                                                       {"aux_loss", "auxiliary"},
                                                                       {"eos_coef", "no_object_weight"},
                                                                       {"set_cost_class", "costs/class"},
                                                                       {"set_cost_bbox", "costs/distance"},
                                                                       {"ce_loss_coef", "weights/class"},
                                                                       {"bbox_loss_coef", "weights/distance"}})
    file.move(theirs, "/loss/" + ours);
}

void convert_rates(Converter& file) {
  file.move("lr", "/optimizer/lr");
  file.move("weight_decay", "/optimizer/weight_decay");
  file.set("/optimizer/backbone_lr_factor", 1);
  constexpr double kNoClipping = 1e30;
  const double limit = file.number("clip_max_norm", 0.1);
  file.set("/train/clip_norm", limit > 0 ? limit : kNoClipping);
  file.move_span("epochs", "/train/duration", "epochs", 100);
  file.move_batch("batch_size", 1, 128);  // The script has this in its code, and not in the file.
  file.set("/train/precision", "fp32");
  const std::string curve = either(file, "lr_scheduler_type", "step", "cosine");
  file.set("/schedule/name", curve);
  if (curve == "step") file.move_span("lr_drop", "/schedule/every", "epochs", 5);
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
  convert_rates(file);
  file.set("/eval", {{"metric", "class_error"}, {"save_predictions", "all"}});
  if (file.flag("log_wandb")) file.set("/track/wandb", true);
  file.drop("output_dir", "give the folder with --out");
  file.drop("eval", "`lockstep eval` scores a model");
}

}  // namespace lockstep::detr_format
