#include "job/recall.h"

#include "core/console.h"
#include "core/threads.h"
#include "data/catalog.h"
#include "job/run_config.h"
#include "storage/run_of_weights.h"

namespace lockstep {

RunIdentity with_recalled_samples(RunIdentity run, const fs::path& place, const TaskKinds& tasks) {
  if (!run.legacy || !run.known->empty()) return run;

  try {
    RunConfig config(Scope(to_value(run.config, "the stored config")), tasks);
    if (!fs::exists(config.data.path[0])) return run;
    say("data    reading {}, to learn what the weights were trained on", config.data.path[0].string());

    const EarlierSplit earlier = earlier_split(run, place, EarlierSplit::Use::kScore);
    const TaskData data = config.task->open_data({.config = config.data,
                                                  .device = at::kCPU,
                                                  .seed = config.seed,
                                                  .workers = usable_cores(),
                                                  .own = true,
                                                  .labelled = true,
                                                  .legacy = true});
    const Catalog catalog(*data.dataset, config.data, &earlier, usable_cores());

    // Other data may lie at that path by now.
    if (catalog.fingerprint().at("train") == run.data.at("train"))
      run.known = std::make_shared<KnownSamples>(catalog.known());
  } catch (const InputError& error) {
    say("data    that failed: {}", error.what());
  }
  return run;
}

}  // namespace lockstep
