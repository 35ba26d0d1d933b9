// `convert`: turns another trainer's config into one for lockstep, and checks the result.
#include "commands/commands.h"
#include "convert/formats.h"
#include "job/run_config.h"

namespace lockstep {

Json convert_config(const Context& context, const fs::path& path, std::optional<int64_t> gpus) {
  const Conversion conversion = convert_foreign_config(path, gpus);
  const RunConfig checked(Scope(to_value(conversion.config, "converting " + path.string())), context.tasks);
  return {{"config", conversion.config}, {"notes", conversion.notes}};
}

}  // namespace lockstep
