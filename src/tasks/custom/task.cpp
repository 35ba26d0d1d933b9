#include "tasks/custom/task.h"

#include "core/text.h"
#include "tasks/custom/array_set.h"
#include "tasks/custom/objective.h"
#include "tasks/custom/results.h"

namespace lockstep::custom {
namespace {

struct ProgramConfig : Section {
  using Section::Section;

  std::string name = required<std::string>(
      "name", one_of({kModuleChoice}), "The model with its loss and metrics, from lockstep.fit or lockstep.save_task.");
  ModuleFile file{scope()};
  TiedWeights weights{scope()};
};

struct DirectionsConfig : Section {
  using Section::Section;

  std::vector<std::string> maximize =
      option("maximize", std::vector<std::string>{}, {}, "Those of your metrics for which higher is better.");
  std::vector<std::string> minimize =
      option("minimize", std::vector<std::string>{}, {}, "Those of your metrics for which lower is better.");
};

struct Config : TaskConfig {
  using TaskConfig::TaskConfig;

  TaskData open_data(const DataRequest& request) override;

  ProgramConfig model{scope()["model"]};
  DirectionsConfig directions{scope()["eval"]};
};

/// Only the user knows which way a metric is better. A wrong guess would keep the worst weights.
void require_directions(const Config& config, const std::vector<std::string>& metrics) {
  const auto& [maximize, minimize] = std::tie(config.directions.maximize, config.directions.minimize);
  for (const auto& [key, names] : {std::pair("maximize", maximize), std::pair("minimize", minimize)}) {
    for (const std::string& name : names) {
      const Scope place = config.directions.scope()[key];
      if (std::ranges::count(metrics, name) == 0)
        place.refuse(fmt::format("'{}' is not among your metrics, which are: {}", name, list_some(metrics, 12)));
      if (std::ranges::count(maximize, name) > 0 && std::ranges::count(minimize, name) > 0)
        place.refuse(fmt::format("'{}' is in both eval.maximize and eval.minimize", name));
    }
  }

  for (const char* key : {"eval.metric", "schedule.monitor"}) {
    const std::string name = text_of(config.scope().ledger().resolved.value(pointer_to(key), Json()));
    if (std::ranges::count(metrics, name) > 0 &&
        std::ranges::count(maximize, name) + std::ranges::count(minimize, name) == 0)
      throw InputError("{0} is {1}, so say which way that is better: eval.maximize={1} or eval.minimize={1}", key,
                       name);
  }
}

/// A loss that compares the samples of a batch, for one, means something else on a part of the batch.
void require_whole_batches(const Config& config, const TaskProgram& program, int64_t samples) {
  const Json& train = config.scope().ledger().resolved.at("train");
  const bool is_cut = samples < train.at("batch_size").get<int64_t>();
  if (!is_cut || train.at("micro_batch_size") != "auto" || !program.needs_whole_batches) return;

  throw InputError(
      "this loss is not a plain mean over the samples, so it would change if the batch were cut for the ranks or to "
      "fit "
      "the memory. Return a value for each sample, or a pair of values and a count that depends only on the batch. Or "
      "set "
      "train.micro_batch_size to the number of samples that the loss is to see at once");
}

Model make_model(const Config& config, const std::shared_ptr<const TaskProgram>& program) {
  const auto module = std::make_shared<torch::nn::Module>();
  program->module().lend_state(*module);

  const auto check_micro_batch = [&config, program](int64_t samples) {
    require_whole_batches(config, *program, samples);
    if (const std::string misfit = program->misfit(/*training=*/true, samples); !misfit.empty()) {
      throw InputError(
          "a micro-batch would hold {}, but {}; change train.batch_size, train.micro_batch_size or --ranks",
          counted(samples, "sample"), misfit);
    }
  };

  const Json& facts = program->module().facts();
  return {.module = module,
          .forward = [program](const TensorMap& batch) { return program->run({.training = true}, batch); },
          .role_of = [program](const std::string& name) { return program->module().role_of(name); },
          .can_share_norms = facts.at("norms").empty() && !program->needs_whole_batches,
          .takes_channels_last = facts.at("channels_last").get<bool>() && program->convolves_images(),
          .takes_float64 = true,
          .check_micro_batch = check_micro_batch};
}

TaskData Config::open_data(const DataRequest& request) {
  const auto program = std::make_shared<const TaskProgram>(model.file.open({"task"}));
  model.weights.record(program->module());
  require_directions(*this, names_of(program->metrics));

  const auto make_task = [this, program, seed = request.seed] {
    return Task{.model = make_model(*this, program),
                .objective = make_objective(program),
                .scorer = make_scorer(program, directions.maximize, seed),
                .writer = make_writer(program->predictions),
                .combine = average_predictions};
  };
  return {std::make_shared<ArraySet>(program, request), make_task};
}

}  // namespace

TaskKind task_kind() {
  return {.name = "custom", .read = read_task_config<Config>, .defaults = {{"optimizer", {{"name", "adamw"}}}}};
}

}  // namespace lockstep::custom
