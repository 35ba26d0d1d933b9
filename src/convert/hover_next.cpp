// Converts the TOML files of HoVer-NeXt's own trainer. That knows two datasets, PanNuke and Lizard.
#include "convert/formats.h"
#include "core/text.h"

namespace lockstep::hover_next_format {
namespace {

/// The model has one output channel for the background and one per class. Lizard has six classes, or seven with
/// mitosis.
void convert_classes(Converter& file, bool pannuke) {
  const Json channels = file.take("out_channels_cls");
  if (pannuke || !channels.is_number_integer() || channels < 7 || channels > 8) {
    if (!channels.is_null()) file.note("out_channels_cls", "no effect; the classes are those of the data");
    return;
  }

  std::vector<std::string> classes{"neutrophil", "epithelial-cell",        "lymphocyte", "plasma-cell",
                                   "eosinophil", "connective-tissue-cell", "mitosis"};
  std::vector<int64_t> min_areas{30, 30, 20, 20, 30, 30, 15};
  classes.resize(channels.get<size_t>() - 1);
  min_areas.resize(classes.size());
  file.set("/data/classes", classes);
  file.set("/postprocess/min_area", min_areas);
}

void convert_data(Converter& file, bool pannuke) {
  Json paths = Json::array();
  for (const std::string key : {"data_path", "data_path_liz", "data_path_mit"}) {
    const bool is_for_pannuke = key == "data_path";
    if (is_for_pannuke != pannuke) file.drop(key, "it is for the other dataset");
    if (const Json path = file.take(key); !path.is_null()) paths.push_back(text_of(path));
  }
  file.set("/data/path", paths.empty() ? Json() : paths);
  if (paths.size() > 1) file.set("/data/mix", "alternate");
  file.move("fold", "/data/published_fold");

  convert_classes(file, pannuke);
  file.set("/data/class_zero", "background");
  file.set("/data/microns_per_pixel", pannuke ? 0.25 : 0.5);
  file.set("/postprocess/max_area", pannuke ? Json{20000, 20000, 20000, 3000, 10000} : Json(5000));

  const Json weighted = file.take("use_weighted_sampling");
  if (!weighted.is_null()) file.set("/data/sampling", weighted == true ? "balanced" : "shuffle");
  file.move("num_workers", "/data/workers");
  file.drop("test_as_val", "weights and thresholds are chosen on validation data, and the test split is scored once");
}

void convert_model(Converter& file, bool pannuke) {
  // The encoder is a timm name. Its part after the dot, if there is one, names the pretrained weights.
  const std::string encoder = text_of(file.take("encoder"));
  const size_t dot = encoder.find('.');
  file.set("/model", {{"name", "hover_next"}, {"backbone", encoder.substr(0, dot)}});

  const Json pretrained = file.take("pretrained");
  file.set("/model/pretrained", pretrained == true && dot != std::string::npos ? Json("timm/" + encoder) : pretrained);
  if (pretrained.is_string()) {
    file.note("pretrained", "the decoders are loaded too, and a head of another size is reset");
  }

  file.set("/data/mean", 0);
  file.set("/data/std", 1);
  file.move_span("warmup_steps", "/model/frozen_for");
  file.drop("inst_channels", "there are always five");

  const bool uses_ema_loss = file.take("use_ema_loss") == true;
  file.set("/loss", {{"name", uses_ema_loss ? "ema" : "focal"}, {"vectors", pannuke ? "smooth_l1" : "l2"}});
  file.move("fl_gamma", "/loss/gamma");
  file.move("loss_lambda", "/loss/instance_weight");
  file.move("label_smoothing", "/loss/label_smoothing");
}

void convert_augmentation(Converter& file, const Value& spatial) {
  static const std::map<std::string, const char*> kKeys{
      {"prob", "chance"},        {"prob_x", "horizontal"},  {"prob_y", "vertical"}, {"max_percent", "amount"},
      {"max_degree", "degrees"}, {"rot90", "right_angles"}, {"alpha", "alpha"},     {"sigma", "sigma"}};

  Json steps = Json::array();
  for (const std::string& name : spatial.keys) {
    const std::string prefix = "aug_params_fast." + name + ".";
    Json step = {{"name", name}};
    for (const auto& [theirs, ours] : kKeys) {
      if (const Json value = file.take(prefix + theirs); !value.is_null()) step[ours] = value;
    }

    const Json range{file.take(prefix + "min"), file.take(prefix + "max")};
    if (!range[0].is_null()) step["range"] = range;
    if (name == "zoom") {
      file.note(prefix + "min", "the range is honoured; HoVer-NeXt's own code takes that of scale in its place");
    }
    steps.push_back(step);
  }

  // The colour steps are fixed in HoVer-NeXt's code. Only their strength is in the file.
  const Json strength = file.take("color_scale");
  steps.push_back("hed");
  steps.push_back({{"name", "color_jitter"}, {"strength", strength.is_null() ? Json(0.4) : strength}});
  steps.push_back("noise");
  steps.push_back("blur");
  file.set("/augment", steps);
}

void convert_training(Converter& file) {
  file.move("seed", "/seed");
  file.set("/optimizer", {{"name", "adamw"}, {"eps", 1e-4}});
  file.move("learning_rate", "/optimizer/lr");
  file.move("weight_decay", "/optimizer/weight_decay");
  file.move("min_learning_rate", "/schedule/min_lr");

  file.move_span("training_steps", "/train/duration");
  file.move_batch("batch_size");
  file.move_mixed_precision("use_amp");

  file.move_span("checkpoint_step", "/checkpoint/every", "steps", /*fallback=*/10'000);
  file.set("/checkpoint/keep", "all");
  file.drop("experiment", "give the folder with --out");
  file.drop("checkpoint_path",
            "the same command resumes a run, and model.pretrained starts from a HoVer-NeXt checkpoint");
}

void move_metric(Converter& file, const std::string& key, const std::string& pointer) {
  static const std::map<std::string, const char*> kMetrics{
      {"lizard", "mpq_plus"}, {"pannuke", "class_mpq"}, {"f1", "f1"}};

  const Json value = file.take(key);
  if (value.is_null()) return;

  const std::string name = text_of(value);
  if (!kMetrics.contains(name)) throw InputError("{}: '{}' is not lizard, pannuke or f1", key, name);
  file.set(pointer, kMetrics.at(name));
}

void convert_scoring(Converter& file) {
  move_metric(file, "optim_metric", "/eval/metric");
  move_metric(file, "eval_optim_metric", "/postprocess/search");

  file.move_span("validation_step", "/eval/every", "steps", /*fallback=*/1000);
  file.move("validation_batch_size", "/eval/batch_size");
  file.move("tta", "/eval/views");
  file.move("f1_metric_ccrop", "/eval/f1_crop");
  file.move("match_euc_dist", "/eval/f1_radius");
  file.move("max_hole_size", "/postprocess/max_hole");

  file.drop("eval_criteria", "thresholds are searched for postprocess.search alone, and every metric is reported");
  file.drop("n_rounds", "the views are fixed, so a score repeats exactly");
  file.drop("save", "`lockstep eval RUN --split test --out DIR` writes predictions.npy");
}

}  // namespace

void convert(Converter& file) {
  const std::string dataset = text_of(file.take("dataset"));
  if (dataset != "lizard" && dataset != "pannuke") throw InputError("dataset: '{}' is not lizard or pannuke", dataset);
  const bool pannuke = dataset == "pannuke";

  file.set("/task", "nuclei");
  convert_data(file, pannuke);
  convert_model(file, pannuke);
  convert_augmentation(file, file.foreign().get("aug_params_fast"));
  convert_training(file);
  convert_scoring(file);
}

}  // namespace lockstep::hover_next_format
