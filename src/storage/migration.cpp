#include "storage/migration.h"

#include <regex>

namespace lockstep {
namespace {

void migrate_format_1(Json& config) {
  // Format 1 wrote the length of the run into the schedule, also when the user had set none.
  Json& schedule = config.at("schedule");
  if (schedule.at("duration") == config.at("train").at("duration")) schedule["duration"] = "auto";

  Json& data = config.at("data");
  data["unscored"] = Json::array();
  if (data.contains("image_width") && data["image_width"].is_null()) data["image_width"] = data.at("image_size");
  if (config.at("task") == "graph") data["chirality"] = "atom_order";

  // An address may not hold a secret, which would be copied into every new file.
  if (Json& address = config.at("track").at("mlflow"); address.is_string())
    address = std::regex_replace(address.get<std::string>(), std::regex(R"((//).*@|\?.*)"), "$1");
}

/// Images with several labels were scored by the accuracy over all labels together, before there was a key for that. A
/// run goes on with the measure that its earlier scores have.
void spell_out_accuracy_average(Json& config) {
  const bool has_several_labels = config.value(pointer_to("data.multi_label"), Json()) == true;
  if (has_several_labels) config.at("eval").emplace("accuracy_average", "micro");
}

/// Every image was reduced to 8-bit grey or RGB, before there was a key for that.
void spell_out_scaling(Json& config) {
  Json& data = config.at("data");
  if (data.contains("white_level") || config.at("task") == "nuclei") data.emplace("scaling", "8-bit");
}

bool was_trained_on_dark_images(const Json& data) {
  constexpr double kDark = 0.25;
  const std::vector<double> mean = data.at("mean");
  return std::ranges::all_of(mean, [](double value) { return value > 0 && value < kDark; });
}

}  // namespace

Json migrated_config(Json config, int64_t format) {
  if (format == 1) migrate_format_1(config);
  spell_out_accuracy_average(config);
  spell_out_scaling(config);
  return config;
}

void reopen_for_other_data_in_format_1(Json& data) {
  // This level was recorded also for models that never met a 16-bit image.
  const Json white = data.value("white_level", Json());
  if ((white == UINT16_MAX || white == Json::array({UINT16_MAX})) && !was_trained_on_dark_images(data))
    data.erase("white_level");
}

std::vector<std::string> stale_keys_in_format_1(const Value& config, const Value& changes) {
  for (const char* always_written : {"version", "data.split_seed", "train.loss_scale_interval", "track.files"}) {
    if (value_at(config, always_written).kind == Value::Kind::kNull) return {};
  }

  std::vector<std::string> keys;
  if (value_at(config, "schedule.duration").text == value_at(config, "train.duration").text)
    keys.emplace_back("schedule.duration");
  if (has_any_key(changes, {"data.split"})) keys.emplace_back("data.test_fraction");
  if (has_any_key(changes, {"data.path", "data.targets", "data.split", "model.name", "model.pretrained"}))
    keys.insert(keys.end(), {"data.mean", "data.std", "data.target_mean", "data.target_std"});
  return keys;
}

}  // namespace lockstep
