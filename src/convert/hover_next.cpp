// The TOML files of HoVer-NeXt's own trainer.
#include "convert/formats.h"
#include "core/text.h"

namespace lockstep::hover_next_format {
namespace {

void convert_data(Converter& file, bool pannuke) {
  Json paths = Json::array();
  for (const std::string key : {"data_path", "data_path_liz", "data_path_mit"}) {
    if (pannuke != (key == "data_path")) file.drop(key, "it is for the other dataset");
    if (const Json path = file.take(key); !path.is_null()) paths.push_back(text_of(path));
  }
  file.set("/data/path", paths.empty() ? Json() : paths);
  if (paths.size() > 1) file.set("/data/mix", "alternate");
  file.move("fold", "/data/published_fold");
  const Json channels = file.take("out_channels_cls");
  std::vector<std::string> classes{"neutrophil", "epithelial-cell",        "lymphocyte", "plasma-cell",
                                   "eosinophil", "connective-tissue-cell", "mitosis"};
  std::vector<int64_t> least{30, 30, 20, 20, 30, 30, 15};
  if (pannuke || !channels.is_number_integer() || channels < 7 || channels > 8) {
    if (!channels.is_null()) file.note("out_channels_cls", "no effect; the classes are those of the data");
  } else {
    classes.resize(channels.get<size_t>() - 1);
    least.resize(classes.size());
    file.set("/data/classes", classes);
    file.set("/postprocess/min_area", least);
  }
  file.set("/data/class_zero", "background");
  file.set("/data/microns_per_pixel", pannuke ? 0.25 : 0.5);
  file.set("/postprocess/max_area", pannuke ? Json{20000, 20000, 20000, 3000, 10000} : Json(5000));
  if (const Json weighted = file.take("use_weighted_sampling"); !weighted.is_null())
    file.set("/data/sampling", weighted == true ? "balanced" : "shuffle");
  file.move("num_workers", "/data/workers");
  file.drop("test_as_val", "weights and thresholds are chosen on validation data, and the test split is scored once");
}

void convert_model(Converter& file, bool pannuke) {
  const std::string encoder = text_of(file.take("encoder"));
  file.set("/model", {{"name", "hover_next"}, {"backbone", encoder.substr(0, encoder.find('.'))}});
  const Json pretrained = file.take("pretrained");
  file.set("/model/pretrained",
           pretrained == true && encoder.find('.') != std::string::npos ? Json("timm/" + encoder) : pretrained);
  if (pretrained.is_string())
    file.note("pretrained", "the decoders are loaded too, and a head of another size is reset");
  file.set("/data/mean", 0);
  file.set("/data/std", 1);
  file.move_span("warmup_steps", "/model/frozen_for");
  file.drop("inst_channels", "there are always five");
  file.set("/loss",
           {{"name", file.take("use_ema_loss") == true ? "ema" : "focal"}, {"vectors", pannuke ? "smooth_l1" : "l2"}});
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
    if (const Json range{file.take(prefix + "min"), file.take(prefix + "max")}; !range[0].is_null())
      step["range"] = range;
    if (name == "zoom")
      file.note(prefix + "min", "the range is honoured; HoVer-NeXt's own code takes that of scale in its place");
    steps.push_back(step);
  }
  const Json strength = file.take("color_scale");
  steps.insert(
      steps.end(),
      {"hed", {{"name", "color_jitter"}, {"strength", strength.is_null() ? Json(0.4) : strength}}, "noise", "blur"});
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
  file.move_span("checkpoint_step", "/checkpoint/every", "steps", 10'000);
  file.set("/checkpoint/keep", "all");
  file.drop("experiment", "give the folder with --out");
  file.drop("checkpoint_path",
            "the same command resumes a run, and model.pretrained starts from a HoVer-NeXt checkpoint");
}

void convert_scoring(Converter& file) {
  static const std::map<std::string, const char*> kMetrics{
      {"lizard", "mpq_plus"}, {"pannuke", "class_mpq"}, {"f1", "f1"}};
  for (const auto& [key, pointer] :
       {std::pair("optim_metric", "/eval/metric"), std::pair("eval_optim_metric", "/postprocess/search")}) {
    const Json name = file.take(key);
    if (!name.is_null() && !kMetrics.contains(text_of(name)))
      throw InputError("{}: '{}' is not lizard, pannuke or f1", key, text_of(name));
    if (!name.is_null()) file.set(pointer, kMetrics.at(name));
  }
  file.move_span("validation_step", "/eval/every", "steps", 1000);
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
  file.set("/task", "nuclei");
  convert_data(file, dataset == "pannuke");
  convert_model(file, dataset == "pannuke");
  convert_augmentation(file, file.foreign().get("aug_params_fast"));
  convert_training(file);
  convert_scoring(file);
}

}  // namespace lockstep::hover_next_format
