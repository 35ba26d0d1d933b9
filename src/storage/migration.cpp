#include "storage/migration.h"

#include <regex>

namespace lockstep {

Json migrated_config(Json config, int64_t format) {
  if (format > 1) return config;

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
  return config;
}

}  // namespace lockstep
