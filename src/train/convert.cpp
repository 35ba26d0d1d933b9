// `convert`: another trainer's config, by the task that knows its format.
#include "train/commands.h"
#include "train/run_config.h"

namespace lockstep {

Json convert_config(const Context& context, const fs::path& path, int64_t gpus) {
  const Value foreign = read_config_file(path);
  for (const auto& [name, read] : context.tasks) {
    const auto converted = read(Scope::describe())->convert(foreign, gpus);
    if (!converted) continue;
    const RunConfig checked(Scope(to_value(converted->config, "converting " + path.string())), context.tasks);
    return {{"config", converted->config}, {"notes", converted->notes}};
  }
  throw InputError(
      "{} is not a config of HoVer-NeXt (with the keys 'dataset' and 'encoder'), of CVNets ('dataset' and "
      "'model.classification') or of the Horovod trainer ('data.type' and 'model.type'), or the JSON of the DETR "
      "script ('num_queries' and 'hidden_dim')",
      path.string());
}

}  // namespace lockstep
