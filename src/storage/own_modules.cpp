#include "storage/own_modules.h"

#include "core/config/types.h"

namespace lockstep {
namespace {

/// The entries of `config` that hold the path of a module. The keys are the names of the modules' copies in a run
/// folder, such as "backbone.pt".
std::map<std::string, Json::json_pointer> module_entries(const Json& config) {
  std::map<std::string, Json::json_pointer> found;
  for (const char* section : {"/model", "/model/backbone", "/loss"}) {
    const Json::json_pointer at(section);
    const Json name = config.contains(at / "name") ? config.at(at / "name") : Json("");
    const std::string copy_name = at.back() + ".pt";
    if (name == "timm") {
      found[copy_name] = at / "file";
    } else if (names_a_module(name.get<std::string>())) {
      found[copy_name] = at / "name";
    }
  }
  return found;
}

}  // namespace

std::map<std::string, std::string> read_modules(const Json& config) {
  std::map<std::string, std::string> files;
  for (const auto& [name, entry] : module_entries(config)) files[name] = read_file(config.at(entry).get<std::string>());
  return files;
}

Json with_kept_modules(Json config, const fs::path& place) {
  constexpr int kDeepest = 4;  // As in RUN/checkpoints/step-N/k-best/FILE.
  fs::path run = fs::weakly_canonical(fs::absolute(place));
  for (int up = 0; up < kDeepest && !fs::exists(run / kRecordName); ++up) run = run.parent_path();

  for (const auto& [name, entry] : module_entries(config)) {
    const fs::path copy = run / kModulesFolder / name;
    if (fs::exists(run / kRecordName) && fs::exists(copy)) config[entry] = copy.string();
  }
  return config;
}

Json without_module_paths(Json config) {
  for (const auto& [name, entry] : module_entries(config)) config[entry] = kModuleChoice;
  return config;
}

}  // namespace lockstep
