#include "convert/formats.h"
#include "core/text.h"

namespace lockstep::cvnets_format {
namespace {

/// The lockstep name that a foreign one stands for.
std::string translated(Converter& file, const std::string& key, const std::string& fallback,
                       const std::map<std::string, std::string>& names) {
  const std::string name = file.text(key, fallback);
  if (names.contains(name)) return names.at(name);
  throw InputError("{}: '{}' is not one of {}", key, name, fmt::join(names | std::views::keys, ", "));
}

/// Returns the side of the training crops.
int64_t convert_sampler(Converter& file) {
  const std::string kind =
      translated(file, "sampler.name", "batch_sampler", {{"batch_sampler", "bs"}, {"variable_batch_sampler", "vbs"}});
  const std::string prefix = "sampler." + kind + ".";
  const int64_t height = file.whole_number(prefix + "crop_size_height", 256),
                width = file.whole_number(prefix + "crop_size_width", 256);
  file.set("/data/image_size", height);
  if (width != height) file.set("/data/image_width", width);
  if (kind == "vbs") {
    for (const auto& [axis, key] : {std::pair("height", "range"), std::pair("width", "width_range")}) {
      file.set(std::string("/data/multi_scale/") + key, {file.whole_number(prefix + "min_crop_size_" + axis, 160),
                                                         file.whole_number(prefix + "max_crop_size_" + axis, 320)});
    }
    file.move(prefix + "max_n_scales", "/data/multi_scale/count");
    file.move(prefix + "check_scale", "/data/multi_scale/multiple");
  }
  file.drop(kind == "vbs" ? "sampler.bs" : "sampler.vbs", "it is for the other sampler");
  return std::min(height, width);
}

void convert_cvnets_data(Converter& file) {
  file.set("/data/path", file.text("dataset.root_train"));
  if (const std::string val = file.text("dataset.root_val"); !val.empty()) file.set("/data/val", val);
  file.set("/data/mean", 0);
  file.set("/data/std", 1);
  if (const double workers = file.number("dataset.workers", 0); workers > 0)
    file.set("/data/workers", std::llround(workers));
  file.move("dataset.val_batch_size0", "/eval/batch_size");
  file.drop("dataset.eval_batch_size0", "eval.batch_size serves validation and `lockstep eval` alike");
  file.drop("dataset.name", "the layout is recognised from the files");
  for (const std::string key : {"prefetch_factor", "persistent_workers", "pin_memory"})
    file.drop("dataset." + key, "the loader's threads always persist, load ahead and pin memory");
  for (const char* key : {"dataset.category", "loss.category"})
    translated(file, key, "classification", {{"classification", ""}});
}

void convert_cvnets_augmentation(Converter& file, int64_t side) {
  struct Step {
    const char *theirs, *ours;
    std::map<std::string, const char*> keys;
  };
  static const std::vector<Step> kSteps{
      {"random_resized_crop", "random_resized_crop", {{"scale", "scale"}, {"aspect_ratio", "ratio"}}},
      {"random_horizontal_flip", "flip", {{"p", "horizontal"}}},
      {"rand_augment", "rand_augment", {{"num_ops", "operations"}, {"magnitude", "magnitude"}}},
      {"auto_augment", "rand_augment", {}},
      {"random_erase", "random_erase", {{"p", "chance"}}},
      {"mixup", "mixup", {{"alpha", "alpha"}, {"p", "chance"}}},
      {"cutmix", "cutmix", {{"alpha", "alpha"}, {"p", "chance"}}}};
  Json steps = Json::array();
  for (const auto& [theirs, ours, keys] : kSteps) {
    const std::string section = std::string("image_augmentation.") + theirs;
    if (!file.flag(section + ".enable")) {
      file.drop(section, "the step is not enabled");
      continue;
    }
    Json step = {{"name", ours}};
    if (section.ends_with("erase")) step["chance"] = 0.5;
    for (const auto& [their_key, our_key] : keys) {
      if (const Json value = file.take(fmt::format("{}.{}", section, their_key)); !value.is_null())
        step[our_key] = value;
    }
    steps.push_back(step);
    if (section.ends_with("auto_augment")) file.note(section + ".enable", "rand_augment takes its place");
  }
  file.set("/augment", steps);
  for (const char* step : {"random_resized_crop", "resize"})
    file.drop(fmt::format("image_augmentation.{}.interpolation", step), "resizing is always antialiased and bilinear");
  const auto size_of = [&](const std::string& step, int64_t fallback) {
    const int64_t size = file.whole_number("image_augmentation." + step + ".size", fallback);
    return file.flag("image_augmentation." + step + ".enable") ? size : fallback;
  };
  const int64_t crop = size_of("center_crop", side), resized = std::max(crop, size_of("resize", crop));
  file.set("/data/crop_fraction", static_cast<double>(crop) / static_cast<double>(resized));
  if (crop != side)
    file.note("image_augmentation.center_crop.size",
              "validation is at the sampler's size; only the share of the image is kept");
}

void convert_affnet(Converter& file) {
  const std::string own = "model.classification.";
  file.set("/model/name", translated(file, own + "affnet.mode", "small",
                                     {{"xx_small", "affnet_et"}, {"x_small", "affnet_t"}, {"small", "affnet"}}));
  file.set("/model/filter_norm", translated(file, own + "affnet.attn_norm_layer", "layer_norm",
                                            {{"layer_norm", "pixel"}, {"layer_norm_2d", "image"}}));
  file.drop(own + "affnet", "AFFNet's own code ignores it too");
  file.set("/model/activation", translated(file, own + "activation.name", file.text("model.activation.name", "relu"),
                                           {{"relu", "relu"}, {"swish", "swish"}}));
  file.move("model.activation.sparsity_threshold", "/model/threshold");
  file.move("model.normalization.momentum", "/model/norm_momentum");
}

void convert_cvnets_model(Converter& file) {
  const std::string own = "model.classification.";
  if (translated(file, own + "name", "", {{"affnet", "affnet"}, {"resnet", "resnet"}}) == "affnet") {
    convert_affnet(file);
  } else {
    file.set("/model/name", "resnet" + file.text(own + "resnet.depth", "50"));
    for (const char* key : {"model.activation", "model.classification.activation", "model.normalization.momentum"})
      file.drop(key, "a ResNet has ReLU, and norms with a momentum of 0.1");
  }
  for (const char* key : {"model.activation", "model.classification.activation"})
    file.drop(key, "it does not change the result");
  file.move(own + "classifier_dropout", "/model/dropout");
  file.move(own + "gradient_checkpointing", "/model/recompute");
  file.move(own + "freeze_batch_norm", "/model/frozen_norms");
  if (const std::string weights = file.text(own + "pretrained", file.text("common.finetune_imagenet1k"));
      !weights.empty())
    file.set("/model/pretrained", weights);
  for (const char* key : {"finetune_pretrained_model", "n_pretrained_classes", "n_classes"})
    file.drop(own + key, "the classes are the data's, and a pretrained head of another size is replaced");
  if (translated(file, "model.normalization.name", "batch_norm", {{"batch_norm", ""}, {"sync_batch_norm", "sync"}}) ==
      "sync")
    file.set("/train/sync_norm", true);
  translated(file, "model.layer.global_pool", "mean", {{"mean", ""}});
  for (const std::string kind : {"conv", "linear"}) {
    const std::string key = "model.layer." + kind + "_init", way = file.text(key);
    if (way.empty()) continue;
    file.set("/model/" + kind + "_init", way);
    file.note(key, "it now takes effect; AFFNet's own code ignored it, which is what 'usual' gives");
    if (way == "normal" || way == "trunc_normal") file.move(key + "_std_dev", "/model/" + kind + "_init_std");
    file.drop(key + "_std_dev", "it is for normal and trunc_normal");
  }
  file.set("/loss/name", translated(file, "loss.classification.name", "cross_entropy",
                                    {{"cross_entropy", "cross_entropy"}, {"label_smoothing", "cross_entropy"}}));
  file.move("loss.classification.label_smoothing", "/loss/label_smoothing");
}

void convert_cvnets_optimizer(Converter& file) {
  const std::string rule =
      translated(file, "optim.name", "sgd", {{"sgd", "sgd"}, {"adam", "adam"}, {"adamw", "adamw"}});
  const std::string own = "optim." + rule + ".";
  file.set("/optimizer", {{"name", rule},
                          {"weight_decay", file.number("optim.weight_decay", 4e-5)},
                          {"decay_norms_and_biases", !file.flag("optim.no_decay_bn_filter_bias")}});
  if (rule == "sgd") {
    for (const std::string key : {"momentum", "nesterov"}) file.move(own + key, "/optimizer/" + key);
  } else {
    file.set("/optimizer/betas", {file.number(own + "beta1", 0.9), file.number(own + "beta2", 0.98)});
  }
  for (const std::string other : {"sgd", "adam", "adamw"}) {
    if (other != rule) file.drop("optim." + other, "it is for another optimizer");
  }
}

void convert_cvnets_schedule(Converter& file) {
  static const std::map<std::string, std::array<const char*, 3>> kCurves{
      // Ours, and the keys of the peak and the end.
      {"cosine", {"cosine", "max_lr", "min_lr"}},
      {"polynomial", {"polynomial", "start_lr", "end_lr"}},
      {"multi_step", {"step", "lr", ""}},
      {"fixed", {"constant", "lr", ""}}};
  const std::string name = file.text("scheduler.name", "cosine"), own = "scheduler." + name + ".";
  if (!kCurves.contains(name))
    throw InputError("scheduler.name: '{}' is not cosine, polynomial, multi_step or fixed", name);
  const auto [ours, peak_key, end_key] = kCurves.at(name);
  const double peak = file.number(own + peak_key, 0);
  if (peak <= 0) throw InputError("{}{} is missing", own, peak_key);
  file.set("/optimizer/lr", peak);
  file.set("/schedule/name", ours);
  file.move(own + end_key, "/schedule/min_lr");
  for (const std::string key : {"power", "gamma"}) file.move(own + key, "/schedule/" + key);
  if (name == "multi_step" && file.keys_under(own + "milestones").empty()) file.set("/schedule/gamma", 1);
  for (const Json& epoch : file.take(own + "milestones"))
    file.set("/schedule/milestones/-", text_of(epoch) + " epochs");
  for (const auto& [other, keys] : kCurves) file.drop("scheduler." + other, "it is not used by this schedule");

  file.move_span("scheduler.warmup_iterations", "/schedule/warmup");
  file.set("/schedule/warmup_from", std::min(1.0, file.number("scheduler.warmup_init_lr", 1e-7) / peak));
  const bool adjusted = file.flag("scheduler.adjust_period_for_epochs");
  if (file.flag("scheduler.is_iteration_based")) {
    const int64_t steps = file.whole_number("scheduler.max_iterations", 0);
    if (steps == 0) throw InputError("scheduler.max_iterations is missing");
    file.set("/train/duration", fmt::format("{} steps", steps));
    file.set("/schedule/duration", fmt::format("{} steps", steps + 1));
    file.drop("scheduler.max_epochs", "the run is counted in steps");
  } else {
    file.move_span("scheduler.max_epochs", "/train/duration", "epochs");
    file.set("/schedule/pace", adjusted ? "epoch_after_warmup" : "epoch");
    file.drop("scheduler.max_iterations", "the run is counted in epochs");
  }
}

void convert_cvnets_running(Converter& file) {
  file.move("common.seed", "/seed");
  file.move_span("common.log_freq", "/log/every");
  file.move("common.grad_clip", "/train/clip_norm");
  file.move("common.channels_last", "/train/channels_last");
  file.move_mixed_precision("common.mixed_precision");
  file.set("/checkpoint", {{"every", "1 epoch"}, {"keep_best", file.whole_number("common.k_best_checkpoints", 5)}});
  if (file.flag("common.save_all_checkpoints")) file.set("/checkpoint/keep", "all");
  for (const char* key : {"common.run_label", "common.results_loc", "taskname"})
    file.drop(key, "give the folder with --out");
  for (const char* key : {"common.auto_resume", "common.resume"})
    file.drop(key, "the same command always resumes, and --from branches");
  file.drop("common.tensorboard_logging", "every record is in metrics.jsonl");
  if (file.flag("ema.enable")) file.set("/train/ema_decay", 1 - file.number("ema.momentum", 0.0001));
  file.drop("ema.momentum", "the average is not enabled");
  file.drop("ema.copy_at_epoch", "the average is never copied back; model.pretrained can start a new run from it");
  file.set("/eval/metric", translated(file, "stats.checkpoint_metric", "loss",
                                      {{"loss", "loss"}, {"top1", "accuracy"}, {"top5", "top5_accuracy"}}));
  file.drop("stats.checkpoint_metric_max", "each metric knows whether higher is better");
  file.drop("stats", "the training loss and every validation metric are always recorded");
}

}  // namespace

void convert(Converter& file) {
  file.set("/task", "classification");
  convert_cvnets_data(file);
  convert_cvnets_augmentation(file, convert_sampler(file));
  convert_cvnets_model(file);
  convert_cvnets_optimizer(file);
  convert_cvnets_schedule(file);
  file.move_batch("dataset.train_batch_size0", file.whole_number("common.accum_freq", 1));
  convert_cvnets_running(file);
}

}  // namespace lockstep::cvnets_format
