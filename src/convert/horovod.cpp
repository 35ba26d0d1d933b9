// Converts the YAML of the Horovod trainer of "large-scale-pretraining-transfer", which trains BiT on ImageNet and on
// chest X-rays.
#include "convert/formats.h"
#include "core/text.h"
#include "models/backbone.h"

namespace lockstep::horovod_format {
namespace {

/// Takes the paths under a key, which holds either one path or a path for each dataset. Only those of `sets` count.
Json folders_under(Converter& file, const std::string& key, const std::vector<std::string>& sets) {
  Json folders = Json::array();
  for (const std::string& found : file.keys_under(key)) {
    if (found == key || std::ranges::count(sets, found.substr(key.size() + 1)) > 0) folders.push_back(file.text(found));
  }
  file.drop(key, "that set is not among those that data.type and data.types name");
  return folders;
}

/// Returns the names of the X-ray datasets that the value of data.type stands for.
std::vector<std::string> xray_sets(Converter& file, const std::string& type) {
  static const std::set<std::string> kKnown{"chexpert", "mimic", "nih", "padchest"};

  std::vector<std::string> sets = split_words(type == "merge" ? file.text("data.types") : type, ", _");
  for (const std::string& set : sets) {
    if (!kKnown.contains(set)) throw InputError("data.type: '{}' is not a format or an X-ray set of that trainer", set);
  }
  return sets;
}

/// Returns whether the images are X-rays.
bool convert_horovod_data(Converter& file) {
  static const std::map<std::string, const char*> kFormats{
      {"lmdb", "lmdb"}, {"tfrecords", "tfrecords"}, {"image_folder", "folders"}};

  const std::string type = file.text("data.type");
  const bool xray = !kFormats.contains(type) && !type.starts_with("cifar");
  const std::vector<std::string> sets = xray ? xray_sets(file, type) : std::vector{type};
  file.drop("data.types", "it is for the type merge");

  const Json train = folders_under(file, "data.train_dir", sets);
  if (train.empty()) throw InputError("data.train_dir is missing");
  file.set("/data/path", train);

  if (xray) {
    file.drop("data.val_dir", "each folder's own valid.csv is its validation split");
    if (sets != std::vector<std::string>{"chexpert"}) {
      file.note("data.type", "only CheXpert is read as it comes; give each other set a train.csv and a valid.csv");
    }
    file.move("data.views", "/data/views");
    file.set("/data/crop_fraction", 1);
  } else {
    if (kFormats.contains(type)) file.set("/data/format", kFormats.at(type));
    const Json val = folders_under(file, "data.val_dir", sets);
    if (!val.empty() && val[0] != train[0]) file.set("/data/val", val[0]);
    file.drop("data.views", "it is for X-ray sets");

    // These are ImageNet's statistics.
    file.set("/data/mean", {0.485, 0.456, 0.406});
    file.set("/data/std", {0.229, 0.224, 0.225});
  }

  for (const std::string key : {"mean", "std", "image_size"}) file.move("data." + key, "/data/" + key);
  if (const int64_t workers = file.whole_number("data.workers", 0); workers > 0) file.set("/data/workers", workers);

  file.drop("data.nb_classes", "the classes are those of the data");
  file.drop("data.backend", "there is one loader");
  return xray;
}

void convert_horovod_augmentation(Converter& file, bool xray) {
  const std::string type = file.text("data.augmentation.type", xray ? "chexpert" : "random_resized_crop");
  const std::string step = file.text("data.augmentation.aug");
  if (type != "random_resized_crop" && type != "chexpert") {
    throw InputError("data.augmentation.type: '{}' is not random_resized_crop or chexpert", type);
  }

  Json steps = Json::array();
  if (type == "random_resized_crop") steps = {"random_resized_crop", "flip"};
  if (type == "chexpert" && !step.empty()) steps = {"flip", "random_affine"};
  if (!step.empty() && step != "cohen_chexpert_aug") {
    file.note("data.augmentation.aug", "it is taken for cohen_chexpert_aug");
  }

  if (!file.keys_under("data.augmentation.rand_augment").empty()) {
    steps.push_back({{"name", "rand_augment"},
                     {"operations", file.whole_number("data.augmentation.rand_augment.N", 2)},
                     {"magnitude", file.number("data.augmentation.rand_augment.M", 9)}});
    file.note("data.augmentation.rand_augment", "it now has torchvision's 14 operations, and follows the crop");
  }
  file.set("/augment", steps);
}

void convert_horovod_model(Converter& file) {
  // A name such as BiT-M-R50x1 becomes bit_r50x1.
  const std::string given = file.text("model.type");
  const std::vector<std::string> words = split_words(lowercase(given), "-");
  const std::string name = words.size() == 3 && words[0] == "bit" ? "bit_" + words[2] : given;

  if (std::ranges::count(names_of(backbones()), name) > 0) {
    file.set("/model/name", name);
  } else if (name.starts_with("bit_")) {
    throw InputError("model.type: lockstep has no '{}'; {}", given, suggest(name, names_of(backbones())));
  } else {
    file.set("/model/timm", given);
    file.note("model.type", "it is taken from the timm package, as in that trainer");
  }
}

void convert_horovod_optimizer(Converter& file) {
  const std::string rule = file.text("optim.type", "SGD");
  if (rule != "SGD" && rule != "SGD_AGC") throw InputError("optim.type: '{}' is not SGD or SGD_AGC", rule);

  const double momentum = file.number("optim.momentum", 0.9);
  file.set("/optimizer", {{"name", "sgd"},
                          {"momentum", momentum},
                          {"nesterov", momentum > 0},
                          {"weight_decay", file.number("optim.weight_decay", 0)}});
  if (rule == "SGD_AGC") file.set("/optimizer/adaptive_clip", 0.01);
  file.move("optim.base_lr", "/optimizer/lr");
  file.move("optim.base_batch_size", "/optimizer/lr_batch_size");

  file.move_batch("optim.train_local_batch_size", /*accumulation=*/file.whole_number("optim.gradient_accumulate", 1));
  file.move("optim.val_local_batch_size", "/eval/batch_size");
  file.move_span("optim.epochs", "/train/duration", "epochs");
}

void convert_horovod_schedule(Converter& file) {
  const std::string curve = file.text("optim.lr_scheduler.type", "step");
  file.set("/schedule", {{"name", curve}, {"pace", "step_end"}, {"warmup_from", 1 / static_cast<double>(file.gpus())}});
  file.move_span("optim.warmup_epochs", "/schedule/warmup", "epochs");

  if (curve == "step") file.set("/schedule/milestones", {"30 epochs", "60 epochs", "80 epochs"});
  for (const char* key : {"optim.min_lr", "optim.lr_scheduler.min_lr"}) {
    if (curve == "cosine") file.move(key, "/schedule/min_lr");
    file.drop(key, "it is for the cosine schedule");
  }
}

void convert_horovod_running(Converter& file) {
  file.move_mixed_precision("mixed_precision.enabled");
  file.drop("mixed_precision.backend", "there is one");

  if (file.flag("horovod.fp16_allreduce")) {
    file.set("/train/compression", "fp16");
    file.set("/train/deterministic", false);
  }

  file.set("/eval/metric", "loss");
  if (!file.flag("logging.validate", true)) file.set("/eval/every", "never");
  file.set("/checkpoint/every", file.flag("logging.save_checkpoint", true) ? "1 epoch" : "never");
  file.set("/checkpoint/keep", "all");
}

}  // namespace

void convert(Converter& file) {
  file.set("/task", "classification");
  file.move("seed", "/seed");

  const bool xray = convert_horovod_data(file);
  convert_horovod_augmentation(file, xray);
  convert_horovod_model(file);
  convert_horovod_optimizer(file);
  convert_horovod_schedule(file);
  convert_horovod_running(file);
}

}  // namespace lockstep::horovod_format
