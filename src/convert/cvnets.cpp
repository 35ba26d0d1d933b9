// Converts the YAML of Apple's CVNets, as AFFNet's main_train.py reads it.
#include "convert/formats.h"
#include "core/text.h"

namespace lockstep::cvnets_format {
namespace {

/// Takes a key whose value must be one of the foreign `names`, and returns lockstep's name for it.
std::string translated(Converter& file, const std::string& key, const std::string& fallback,
                       const std::map<std::string, std::string>& names) {
  const std::string name = file.text(key, fallback);
  if (names.contains(name)) return names.at(name);
  throw InputError("{}: '{}' is not one of {}", key, name, fmt::join(names | std::views::keys, ", "));
}

/// Takes a key only to check that it has the one value that lockstep supports, if it is there at all.
void require_value(Converter& file, const std::string& key, const std::string& value) {
  translated(file, key, value, {{value, value}});
}

/// Takes the least and the greatest "height" or "width" of the variable batch sampler's crops.
Json crop_range(Converter& file, const std::string& axis) {
  const int64_t least = file.whole_number("sampler.vbs.min_crop_size_" + axis, 160);
  const int64_t greatest = file.whole_number("sampler.vbs.max_crop_size_" + axis, 320);
  return {least, greatest};
}

/// Returns the shorter side of the training crops.
int64_t convert_sampler(Converter& file) {
  const std::string kind =
      translated(file, "sampler.name", "batch_sampler", {{"batch_sampler", "bs"}, {"variable_batch_sampler", "vbs"}});
  const std::string prefix = "sampler." + kind + ".";

  const int64_t height = file.whole_number(prefix + "crop_size_height", 256);
  const int64_t width = file.whole_number(prefix + "crop_size_width", 256);
  file.set("/data/image_size", height);
  if (width != height) file.set("/data/image_width", width);

  if (kind == "vbs") {
    file.set("/data/multi_scale/range", crop_range(file, "height"));
    file.set("/data/multi_scale/width_range", crop_range(file, "width"));
    file.move(prefix + "max_n_scales", "/data/multi_scale/count");
    file.move(prefix + "check_scale", "/data/multi_scale/multiple");
  }

  file.drop(kind == "vbs" ? "sampler.bs" : "sampler.vbs", "it is for the other sampler");
  return std::min(height, width);
}

void convert_cvnets_data(Converter& file) {
  file.set("/data/path", file.text("dataset.root_train"));
  if (const std::string val = file.text("dataset.root_val"); !val.empty()) file.set("/data/val", val);

  // The images are left unnormalised, as in that trainer.
  file.set("/data/mean", 0);
  file.set("/data/std", 1);

  const double workers = file.number("dataset.workers", 0);
  if (workers > 0) file.set("/data/workers", std::llround(workers));
  file.move("dataset.val_batch_size0", "/eval/batch_size");

  file.drop("dataset.eval_batch_size0", "eval.batch_size serves validation and `lockstep eval` alike");
  file.drop("dataset.name", "the layout is recognised from the files");
  for (const std::string key : {"prefetch_factor", "persistent_workers", "pin_memory"}) {
    file.drop("dataset." + key, "the loader's threads always persist, load ahead and pin memory");
  }

  require_value(file, "dataset.category", "classification");
  require_value(file, "loss.category", "classification");
}

void convert_cvnets_augmentation(Converter& file) {
  struct Step {
    const char* theirs;
    const char* ours;
    std::map<std::string, const char*> keys;  ///< Maps their names of the step's options to ours.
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
      const Json value = file.take(fmt::format("{}.{}", section, their_key));
      if (!value.is_null()) step[our_key] = value;
    }
    steps.push_back(step);
    if (section.ends_with("auto_augment")) file.note(section + ".enable", "rand_augment takes its place");
  }
  file.set("/augment", steps);

  for (const char* step : {"random_resized_crop", "resize"}) {
    file.drop(fmt::format("image_augmentation.{}.interpolation", step), "resizing is always antialiased and bilinear");
  }
}

/// CVNets resizes a validation image and then crops its centre. Here that is one number, the ratio of the two sizes.
void convert_validation_crop(Converter& file, int64_t training_side) {
  const auto size_if_enabled = [&](const std::string& step, int64_t fallback) {
    const int64_t size = file.whole_number("image_augmentation." + step + ".size", fallback);
    return file.flag("image_augmentation." + step + ".enable") ? size : fallback;
  };
  const int64_t crop = size_if_enabled("center_crop", training_side);
  const int64_t resized = std::max(crop, size_if_enabled("resize", crop));

  file.set("/data/crop_fraction", static_cast<double>(crop) / static_cast<double>(resized));
  if (crop != training_side) {
    file.note("image_augmentation.center_crop.size",
              "validation is at the sampler's size; only the share of the image is kept");
  }
}

void convert_affnet(Converter& file) {
  const std::string own = "model.classification.";
  file.set("/model/name", translated(file, own + "affnet.mode", "small",
                                     {{"xx_small", "affnet_et"}, {"x_small", "affnet_t"}, {"small", "affnet"}}));
  file.set("/model/filter_norm", translated(file, own + "affnet.attn_norm_layer", "layer_norm",
                                            {{"layer_norm", "pixel"}, {"layer_norm_2d", "image"}}));
  file.drop(own + "affnet", "AFFNet's own code ignores it too");

  const std::string general_activation = file.text("model.activation.name", "relu");
  file.set("/model/activation",
           translated(file, own + "activation.name", general_activation, {{"relu", "relu"}, {"swish", "swish"}}));
  file.move("model.activation.sparsity_threshold", "/model/threshold");
  file.move("model.normalization.momentum", "/model/norm_momentum");
}

void convert_resnet(Converter& file) {
  file.set("/model/name", "resnet" + file.text("model.classification.resnet.depth", "50"));
  for (const char* key : {"model.activation", "model.classification.activation", "model.normalization.momentum"}) {
    file.drop(key, "a ResNet has ReLU, and norms with a momentum of 0.1");
  }
}

/// Converts the initialisation of one `kind` of layer, which is "conv" or "linear".
void convert_weight_init(Converter& file, const std::string& kind) {
  const std::string key = "model.layer." + kind + "_init";
  const std::string method = file.text(key);
  if (method.empty()) return;

  file.set("/model/" + kind + "_init", method);
  file.note(key, "it now takes effect; AFFNet's own code ignored it, which is what 'usual' gives");

  if (method == "normal" || method == "trunc_normal") file.move(key + "_std_dev", "/model/" + kind + "_init_std");
  file.drop(key + "_std_dev", "it is for normal and trunc_normal");
}

void convert_cvnets_model(Converter& file) {
  const std::string own = "model.classification.";
  const std::string name = translated(file, own + "name", "", {{"affnet", "affnet"}, {"resnet", "resnet"}});
  if (name == "affnet") {
    convert_affnet(file);
  } else {
    convert_resnet(file);
  }
  for (const char* key : {"model.activation", "model.classification.activation"}) {
    file.drop(key, "it does not change the result");
  }

  file.move(own + "classifier_dropout", "/model/dropout");
  file.move(own + "gradient_checkpointing", "/model/recompute");
  file.move(own + "freeze_batch_norm", "/model/frozen_norms");

  const std::string weights = file.text(own + "pretrained", file.text("common.finetune_imagenet1k"));
  if (!weights.empty()) file.set("/model/pretrained", weights);
  for (const char* key : {"finetune_pretrained_model", "n_pretrained_classes", "n_classes"}) {
    file.drop(own + key, "the classes are the data's, and a pretrained head of another size is replaced");
  }

  const std::string norm =
      translated(file, "model.normalization.name", "batch_norm", {{"batch_norm", ""}, {"sync_batch_norm", "sync"}});
  if (norm == "sync") file.set("/train/sync_norm", true);

  require_value(file, "model.layer.global_pool", "mean");
  convert_weight_init(file, "conv");
  convert_weight_init(file, "linear");
}

void convert_cvnets_loss(Converter& file) {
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

/// Converts the shape of the learning rate's curve, and returns the peak rate.
double convert_cvnets_curve(Converter& file) {
  struct Curve {
    const char* ours;
    const char* peak_key;
    const char* end_key;
  };
  static const std::map<std::string, Curve> kCurves{{"cosine", {"cosine", "max_lr", "min_lr"}},
                                                    {"polynomial", {"polynomial", "start_lr", "end_lr"}},
                                                    {"multi_step", {"step", "lr", ""}},
                                                    {"fixed", {"constant", "lr", ""}}};

  const std::string name = file.text("scheduler.name", "cosine");
  if (!kCurves.contains(name)) {
    throw InputError("scheduler.name: '{}' is not cosine, polynomial, multi_step or fixed", name);
  }
  const Curve& curve = kCurves.at(name);
  const std::string own = "scheduler." + name + ".";

  const double peak = file.number(own + curve.peak_key, 0);
  if (peak <= 0) throw InputError("{}{} is missing", own, curve.peak_key);
  file.set("/optimizer/lr", peak);
  file.set("/schedule/name", curve.ours);
  file.move(own + curve.end_key, "/schedule/min_lr");
  for (const std::string key : {"power", "gamma"}) file.move(own + key, "/schedule/" + key);

  // With no milestones the rate never drops. A JSON pointer that ends in "-" appends to a list.
  if (name == "multi_step" && file.keys_under(own + "milestones").empty()) file.set("/schedule/gamma", 1);
  for (const Json& epoch : file.take(own + "milestones")) {
    file.set("/schedule/milestones/-", text_of(epoch) + " epochs");
  }

  for (const std::string& other : kCurves | std::views::keys) {
    file.drop("scheduler." + other, "it is not used by this schedule");
  }
  return peak;
}

void convert_cvnets_schedule(Converter& file) {
  const double peak = convert_cvnets_curve(file);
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
  for (const char* key : {"common.run_label", "common.results_loc", "taskname"}) {
    file.drop(key, "give the folder with --out");
  }
  for (const char* key : {"common.auto_resume", "common.resume"}) {
    file.drop(key, "the same command always resumes, and --from branches");
  }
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
  const int64_t training_side = convert_sampler(file);
  convert_cvnets_augmentation(file);
  convert_validation_crop(file, training_side);

  convert_cvnets_model(file);
  convert_cvnets_loss(file);

  convert_cvnets_optimizer(file);
  convert_cvnets_schedule(file);
  file.move_batch("dataset.train_batch_size0", /*accumulation=*/file.whole_number("common.accum_freq", 1));
  convert_cvnets_running(file);
}

}  // namespace lockstep::cvnets_format
