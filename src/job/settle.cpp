#include "job/settle.h"

#include <ATen/CPUGeneratorImpl.h>

#include "core/random.h"
#include "core/text.h"
#include "device/out_of_memory.h"
#include "job/machine.h"
#include "job/recall.h"
#include "storage/own_modules.h"
#include "storage/run_of_weights.h"

namespace lockstep {
namespace {

/// These weights would load into a built-in network, and then give other outputs than they were trained for.
void refuse_weights_from_tensorflow(const RunConfig& config, const Pretrained& weights) {
  const bool is_built_in = without_module_paths(config.resolved()) == config.resolved();
  const Json architecture = weights.description.value("architecture", Json());
  const bool from_tensorflow = (architecture.is_string() && architecture.get<std::string>().starts_with("tf_")) ||
                               weights.name.starts_with("timm/tf_");
  if (!from_tensorflow || !is_built_in || weights.may_be_partial) return;

  config.model.scope()["pretrained"].refuse(
      fmt::format("{} comes from TensorFlow, and needs other padding and norms than the built-in network has. Name "
                  "the timm model in model.timm, or take weights whose name does not begin with tf_",
                  weights.name));
}

Pretrained read_and_adopt_pretrained(RunConfig& config) {
  Pretrained weights = Pretrained::read(config.model, config.task->default_weights());
  refuse_weights_from_tensorflow(config, weights);

  Pretrained under_both_names = weights;
  under_both_names.tensors.merge(weights.unwrapped());
  config.task->adopt(under_both_names);
  return weights;
}

std::optional<EarlierSplit> split_of_pretrained(const RunConfig& config, const std::optional<Pretrained>& weights) {
  if (!weights || !weights->run) return std::nullopt;
  return inherited_split(with_recalled_samples(*weights->run, weights->file, config.tasks), weights->file,
                         config.resolved());
}

std::unique_ptr<const Catalog> read_catalog(DataConfig& config, const Settled& settled,
                                            const std::optional<OtherData>& other) {
  const EarlierSplit* earlier = settled.earlier_split ? &*settled.earlier_split : nullptr;
  const auto read = [&] {
    if (!other) return std::make_unique<Catalog>(*settled.dataset, config, earlier, settled.workers);
    return std::make_unique<Catalog>(*settled.dataset, config, other->roots, other->labelled ? earlier : nullptr,
                                     settled.workers);
  };
  return explaining_no_memory("the machine ran out of memory while it read the data, so a smaller batch would not help",
                              read);
}

/// Names are stored as JSON. One that is not UTF-8 would come back changed, and the run could not be resumed.
void refuse_names_that_are_not_text(const Json& value, const std::string& key) {
  if (value.is_string() && !value.get<std::string>().starts_with('/') && !is_utf8(value))
    throw InputError("{}: the name {} is not UTF-8 text; rename it, or save its file as UTF-8", key, to_text(value));
  if (!value.is_structured()) return;

  for (const auto& [name, item] : value.items()) {
    const std::string child = fmt::format("{}{}{}", key, key.empty() ? "" : ".", name);
    refuse_names_that_are_not_text(item, value.is_array() ? key : child);
  }
}

Task make_seeded_task(const TaskData& data, int64_t seed) {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  generator.set_current_seed(Random(seed, Purpose::kWeights).bits());
  return explaining_no_memory(kModelTooLarge, data.make_task);
}

/// Training holds at least the weights, a gradient, the sum of the gradients and the optimizer's state.
void refuse_too_large_a_model(const Model& model, const Optimizer& optimizer, const Device& device) {
  double bytes = 0;
  for (const Tensor& parameter : model.module->parameters()) bytes += static_cast<double>(parameter.nbytes());
  bytes *= static_cast<double>(3 + optimizer.state_names().size());

  const auto memory = static_cast<double>(device.memory_bytes());
  if (bytes > memory)
    throw InputError("{}. Training it takes {:.1f} GB, and there are {:.1f}", kModelTooLarge, bytes / 1e9,
                     memory / 1e9);
}

void settle_metric(Auto<std::string>& option, const std::string& default_name, const std::vector<std::string>& names) {
  if (std::ranges::count(names, option.settle(default_name)) == 0)
    option.refuse(fmt::format("'{}' is not a metric here; {}", *option, suggest(*option, names)));
}

void settle_metrics(RunConfig& config, const Scorer& scorer, bool has_validation) {
  std::vector<std::string> names = names_of(scorer.metrics());
  settle_metric(config.eval.metric, names[0], names);

  std::optional<PlateauRule>& plateau = config.schedule->plateau;
  if (!plateau) return;
  if (!has_validation) names.clear();
  names.emplace_back(PlateauRule::kTrainingLoss);
  settle_metric(plateau->monitor, has_validation ? *config.eval.metric : PlateauRule::kTrainingLoss, names);
  if (config.eval.every == Span{}) config.eval.scope()["every"].refuse("the plateau schedule needs evaluations");
}

}  // namespace

// An option takes the first value that it is offered. So the user's value wins, then that of the run being resumed, and
// then these sources in their order: pretrained weights say how to normalise pixels before the data is measured for it.
Settled settle(RunConfig& config, const Device& device, const Placement& placement, JobStart start) {
  const std::optional<OtherData>& other = start.other_data;
  Settled settled;

  // 1. The machine: the precision, the threads, and whether the run is deterministic.
  const MachineShare machine = settle_machine(config, device, placement);
  settled.workers = machine.workers;
  config.schedule->follow(config.train.duration);

  // 2. The pretrained weights: the normalisation, and details of the network that must suit them.
  if (!start.has_stored_weights && config.model.pretrained.kind != WeightsSource::Kind::kNone)
    settled.pretrained = read_and_adopt_pretrained(config);
  settled.earlier_split =
      start.stored_split ? std::move(start.stored_split) : split_of_pretrained(config, settled.pretrained);

  // 3. The data: the split, the classes, the input size and the statistics of the training samples.
  const TaskData data =
      config.task->open_data({.config = config.data,
                              .device = device.get(),
                              .seed = config.seed,
                              .workers = machine.workers,
                              .budget = machine.budget,
                              .own = !other,
                              .labelled = !other || other->labelled,
                              .legacy = !other && settled.earlier_split && settled.earlier_split->reads_as_legacy()});
  settled.dataset = data.dataset;
  settled.catalog = read_catalog(config.data, settled, other);
  refuse_names_that_are_not_text(config.resolved(), /*key=*/"");

  // 4. The parts of the task: the loss that fits the targets, and details of the network that follow from the input.
  settled.task = make_seeded_task(data, config.seed);
  if (!start.has_stored_weights) refuse_too_large_a_model(settled.task.model, *config.optimizer, device);

  // 5. The metrics that choose the best weights and that the schedule watches.
  if (!other)
    settle_metrics(config, *settled.task.scorer, /*has_validation=*/!settled.catalog->splits()[Split::kVal].empty());

  config.scope().ledger().frozen = true;
  return settled;
}

}  // namespace lockstep
