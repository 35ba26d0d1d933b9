#include "job/job.h"

#include <ATen/CPUGeneratorImpl.h>

#include "core/console.h"
#include "core/random.h"
#include "core/text.h"
#include "core/threads.h"
#include "device/out_of_memory.h"
#include "job/recall.h"
#include "job/settled_keys.h"
#include "kernels/cpu/choice.h"
#include "kernels/cpu/workers.h"
#include "kernels/kernels.h"
#include "optim/plateau.h"
#include "storage/own_modules.h"
#include "storage/run_of_weights.h"

namespace lockstep {
namespace {

constexpr int64_t kMostDefaultWorkers = 16;

int64_t cores_each(int64_t sharers) { return std::max<int64_t>(1, usable_cores() / sharers); }

/// Threads that far outnumber the cores spend their time waiting for each other. A stored run keeps its number, since
/// its bits depend on it.
void refuse_too_many_threads(const TrainConfig& train) {
  const int64_t most = std::max<int64_t>(64, 2 * usable_cores());
  const Value asked = train.scope()["threads"].given();
  if (parse_number<int64_t>(asked.text) > most && asked.origin.place != "the stored config")
    train.threads.refuse(
        fmt::format("this machine has {}, and takes at most {} threads", counted(usable_cores(), "core"), most));
}

/// Settles the options that depend on the machine, and sets the process up for them.
/// Returns the number of loader threads.
int64_t settle_machine(RunConfig& config, const Device& device, const Placement& placement) {
  TrainConfig& train = config.train;
  config.schedule->follow(train.duration);
  refuse_too_many_threads(train);
  const int64_t sharers = train.sync_norm ? 1 : placement.ranks;
  const int64_t micro = train.micro_batch_size.settle((train.batch_size + sharers - 1) / sharers);
  const char* mixed = device.has_fast_bf16() ? "bf16" : "fp16";
  train.precision.settle(device.is_cuda() ? mixed : "fp32");
  if (device.is_cuda() && !device.has_fast_bf16() && *train.precision == "bf16")
    warn("{} has no bfloat16 arithmetic, so this will be slow; train.precision=fp16 suits it", device.name());
  const bool deterministic = train.deterministic.settle(!device.is_cuda() || train.compression == "none");
  if (deterministic && train.compression != "none") {
    train.scope()["compression"].refuse("the deterministic sum is never compressed; set train.deterministic=false");
  }
  // The bits of a CPU pass depend on its thread count, so to be deterministic that may not depend on the ranks.
  const int64_t threads =
      cores_each(deterministic && !train.sync_norm ? (train.batch_size + micro - 1) / micro : placement.core_sharers);
  device.configure(train.threads.settle(device.is_cuda() ? 1 : threads), deterministic);
  // The bits of our own kernels do not, so they take all of this rank's cores unless the user has set a number.
  const bool own_kernels = train.cpu_kernels && !device.is_cuda() && *train.precision != "fp64";
  cpu::use_instruction_set(own_kernels ? cpu::instruction_sets().data() : nullptr);
  const Value asked = train.scope()["threads"].given();
  const bool limited = !own_kernels || (asked.kind != Value::Kind::kNull && asked.text != "auto");
  cpu::use_workers(limited ? *train.threads : cores_each(placement.core_sharers));
  const int64_t workers =
      config.data.workers.value_or(std::min(kMostDefaultWorkers, cores_each(placement.core_sharers)));
  return std::min(workers, std::max(kMostDefaultWorkers, 2 * usable_cores()));
}

std::string describe_kernels(const Device& device) {
  if (device.is_cuda()) return kernels::built() ? "" : ", built without fused kernels";
  return cpu::enabled() ? fmt::format(", {} kernels", cpu::instruction_set()->name) : ", LibTorch's kernels";
}

BatchPlan plan_batches(const RunConfig& config, const Placement& placement, const Dataset& dataset) {
  const TrainConfig& train = config.train;
  return {{train.batch_size, *train.micro_batch_size, placement.rank, placement.ranks, config.seed, train.sync_norm},
          dataset};
}

/// Refuses weights that would load, and then give other outputs than they were trained for.
void refuse_unsuitable_weights(const RunConfig& config, const Pretrained& weights) {
  const Scope option = config.model.scope()["pretrained"];
  const Value data = config.scope().given().get("data");
  if (weights.lacks_config &&
      (data.get("mean").kind == Value::Kind::kNull || data.get("std").kind == Value::Kind::kNull)) {
    option.refuse(fmt::format(
        "the cache has the weights of {}, but not the config.json that says how their pixels are normalised, and the "
        "hub cannot be reached. Run `lockstep check` once where it can, or set data.mean and data.std",
        weights.name));
  }

  const bool is_built_in = without_module_paths(config.resolved()) == config.resolved();
  const Json architecture = weights.description.value("architecture", Json());
  const bool from_tensorflow = (architecture.is_string() && architecture.get<std::string>().starts_with("tf_")) ||
                               weights.name.starts_with("timm/tf_");
  if (from_tensorflow && is_built_in && !weights.may_be_partial) {
    option.refuse(
        fmt::format("{} comes from TensorFlow, and needs other padding and norms than the built-in network has. Name "
                    "the timm model in model.timm, or take weights whose name does not begin with tf_",
                    weights.name));
  }
}

std::optional<Pretrained> adopt_pretrained(RunConfig& config) {
  if (config.model.pretrained.kind == WeightsSource::Kind::kNone) return std::nullopt;
  Pretrained weights = Pretrained::read(config.model, config.task->usual_weights());
  refuse_unsuitable_weights(config, weights);

  Pretrained under_both_names = weights;
  under_both_names.tensors.merge(weights.unwrapped());
  config.task->adopt(under_both_names);
  return weights;
}

/// Of the tensors as they are named, or without a wrapper's name if more of them then find their place.
Translation translate_pretrained(const Task& task, const Pretrained& weights, const TensorMap& model) {
  const auto placed = [&](const Translation& translation) {
    return std::ranges::count_if(translation.tensors, [&](const auto& entry) { return model.contains(entry.first); });
  };
  const Translation plain = task.translate(weights.tensors), unwrapped = task.translate(weights.unwrapped());
  return placed(unwrapped) > placed(plain) ? unwrapped : plain;
}

std::optional<EarlierSplit> split_of_pretrained(const RunConfig& config, const std::optional<Pretrained>& weights) {
  if (!weights || !weights->run) return std::nullopt;
  return inherited_split(with_recalled_samples(*weights->run, weights->file, config.tasks), weights->file,
                         config.resolved());
}

Catalog read_catalog(Dataset& dataset, RunConfig& config, const std::optional<OtherData>& other,
                     const std::optional<EarlierSplit>& earlier, int64_t workers) {
  const EarlierSplit* stored = earlier ? &*earlier : nullptr;
  return explaining_no_memory(
      "the machine ran out of memory while it read the data, so a smaller batch would not help", [&] {
        return other ? Catalog(dataset, config.data, other->roots, other->labelled ? stored : nullptr, workers)
                     : Catalog(dataset, config.data, stored, workers);
      });
}

/// Names are stored as JSON. One that is not UTF-8 would come back changed, and the run could not be resumed.
void refuse_names_that_are_not_text(const Json& value, const std::string& key) {
  if (value.is_string() && !value.get<std::string>().starts_with('/') && !is_utf8(value))
    throw InputError("{}: the name {} is not UTF-8 text; rename it, or save its file as UTF-8", key, to_text(value));
  if (!value.is_structured()) return;
  for (const auto& [name, item] : value.items())
    refuse_names_that_are_not_text(item,
                                   value.is_array() ? key : fmt::format("{}{}{}", key, key.empty() ? "" : ".", name));
}

std::unique_ptr<Task> make_seeded_task(RunConfig& config, const Device& device, Start start) {
  refuse_names_that_are_not_text(config.resolved(), "");
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  generator.set_current_seed(Random(config.seed, Purpose::kWeights).bits());
  auto task = explaining_no_memory(kModelTooLarge, [&] { return config.task->make_task(); });

  // Training holds at least the weights, a gradient, the sum of the gradients and the optimizer's state.
  double bytes = 0;
  for (const Tensor& parameter : task->model().parameters()) bytes += static_cast<double>(parameter.nbytes());
  bytes *= static_cast<double>(3 + config.optimizer->state_names().size());
  if (const auto memory = static_cast<double>(device.memory_bytes()); start == Start::kFresh && bytes > memory)
    throw InputError("{}. Training it takes {:.1f} GB, and there are {:.1f}", kModelTooLarge, bytes / 1e9,
                     memory / 1e9);
  return task;
}

std::string describe_split(const Json& report) {
  static const std::map<std::string, std::string> kKinds{{"given", "the data's own"},
                                                         {"none", "none"},
                                                         {"scaffold", "cut by scaffold"},
                                                         {"stratified", "cut at random, stratified"},
                                                         {"random", "cut at random"}};
  std::string text = kKinds.at(report.at("kind"));
  if (report.at("groups") > 0)
    text += fmt::format("; {} by {}, each on one side", counted(report.at("groups"), "group"),
                        report.at("grouped_by").get<std::string>());
  return text;
}

void settle_metrics(RunConfig& config, bool has_validation) {
  std::vector<std::string> names;
  for (const Metric& metric : config.task->metrics()) names.push_back(metric.name);
  const auto settle = [&](Auto<std::string>& option, const std::string& usual) {
    if (std::ranges::count(names, option.settle(usual)) == 0)
      option.refuse(fmt::format("'{}' is not a metric here; {}", *option, suggest(*option, names)));
  };
  settle(config.eval.metric, names[0]);
  if (auto* plateau = dynamic_cast<PlateauSchedule*>(config.schedule.get())) {
    if (!has_validation) names.clear();
    names.emplace_back(PlateauSchedule::kTrainingLoss);
    settle(plateau->monitor, has_validation ? *config.eval.metric : names[0]);
    if (config.eval.every == Span{}) config.eval.scope()["every"].refuse("the plateau schedule needs evaluations");
  }
}

}  // namespace

Job::Job(RunConfig& config, const Device& device, const Placement& placement, Start start,
         const std::optional<OtherData>& other, std::optional<EarlierSplit> stored_split)
    : config(config),
      device(device),
      placement(placement),
      micro_batch_is_open(!config.train.micro_batch_size),
      workers(settle_machine(config, device, placement)),
      pretrained(start == Start::kFresh ? adopt_pretrained(config) : std::nullopt),
      earlier(stored_split ? std::move(stored_split) : split_of_pretrained(config, pretrained)),
      dataset(config.task->make_dataset({.config = config.data,
                                         .device = device.get(),
                                         .seed = config.seed,
                                         .workers = workers,
                                         .own = !other,
                                         .labelled = !other || other->labelled,
                                         .legacy = !other && earlier && earlier->reads_as_legacy()})),
      catalog(read_catalog(*dataset, config, other, earlier, workers)),
      plan(plan_batches(config, placement, *dataset)),
      task(make_seeded_task(config, device, start)),
      model(explaining_no_memory(kModelTooLarge, [&] { return ModelState(*task, config, device.get()); })) {
  if (!other) settle_metrics(config, !catalog.splits()[Split::kVal].empty());

  if (pretrained) {
    const TensorMap weights = model.weights();
    loaded = load_pretrained(*pretrained, translate_pretrained(*task, *pretrained, weights), weights,
                             config.task->backbone_prefix());
  }
  pretrained.reset();
  for (const auto& entry : task->model().named_parameters()) {
    if (!loaded || entry.value().requires_grad() || std::ranges::count(loaded->reset, entry.key()) == 0) continue;
    config.model.scope()["pretrained"].refuse(fmt::format(
        "{} has nothing that fits {}, which is frozen and so would stay random", loaded->source, entry.key()));
  }
}

void Job::set_micro_batch(int64_t size) {
  config.train.micro_batch_size.replace(size);
  plan = plan_batches(config, placement, *dataset);
}

void Job::check_batches() const {
  const bool shared = config.train.sync_norm;
  if (shared && !task->can_share_norms())
    config.train.scope()["sync_norm"].refuse("this task's norms cannot be shared");
  if (plan.smallest() == 0) {
    config.train.scope()["sync_norm"].refuse(
        fmt::format("a micro-batch would have fewer samples than the {} ranks that share it", placement.ranks));
  }
  if (plan.variants() > 1 && config.data.mix != "join")
    config.data.scope()["mix"].refuse("batches of several sizes are always drawn from the joined sets");
  task->check_micro_batch(plan.smallest() * (shared ? placement.ranks : 1));
}

void Job::check_trainable() const {
  check_batches();
  if (config.checkpoint.keep_best > 0 && catalog.splits()[Split::kVal].empty())
    config.checkpoint.scope()["keep_best"].refuse("ranking the weights needs a validation split");
  if (config.eval.patience && catalog.splits()[Split::kVal].empty()) {
    config.eval.scope()["patience"].refuse("early stopping needs a validation split");
  }
  for (const Split split : {Split::kVal, Split::kTest}) {
    if (!catalog.splits()[split].empty()) dataset->check_scorable(*config.eval.metric, split, catalog.splits()[split]);
  }
  if (config.schedule->stop_below > model.groups()[0].lr) {
    config.schedule->scope()["stop_below"].refuse("the rate starts below this, so no step would be taken");
  }
  const int64_t steps = clock().steps_until(config.schedule->end()),
                ramp = clock().steps_until(config.schedule->warmup);

  if (const double left = config.schedule->rate(1, clock().at(steps / 2)); left < 1e-3 && ramp < steps / 2)
    warn("half-way through the schedule only {:.0e} of the rate is left, so the rest will change little", left);
  if (ramp > steps && steps > 0)
    warn("schedule.warmup lasts {}, longer than the schedule's {}", counted(ramp, "step"), steps);
}

void Job::place_data() {
  const int64_t on_host = describe_cpu().memory_bytes / 4 / placement.local_ranks;
  dataset->place(catalog.splits().all(), {device.is_cuda() ? device.memory_bytes() / 4 : on_host, on_host}, workers);
}

int64_t Job::parameter_count() const {
  int64_t count = 0;
  for (const Tensor& parameter : task->model().parameters()) count += parameter.numel();
  return count;
}

RunIdentity Job::identity() const {
  // Format 1 did not mark its settled keys, and marks on only some would make the others look chosen.
  const bool legacy = earlier && earlier->reads_as_legacy();
  return {legacy ? config.resolved() : with_settled_keys(config), catalog.fingerprint(), device.kind(), legacy,
          std::make_shared<KnownSamples>(catalog.known())};
}

void Job::introduce() const {
  const auto size = [&](Split split) { return fmt::group_digits(catalog.splits()[split].size()); };
  say("data    {} train, {} val, {} test; {}", size(Split::kTrain), size(Split::kVal), size(Split::kTest),
      dataset->summary());
  say("split   {}", describe_split(catalog.report()));
  const Json& network = config.resolved().at("model");
  say("model   {}, {}", network.value("timm", network.at("name")).get<std::string>(),
      counted(parameter_count(), "parameter"));
  if (loaded) loaded->say();
}

void Job::announce_steps() const {
  const TrainConfig& train = config.train;
  const bool more_workers = cpu::worker_count() > *train.threads;
  say("device  {}: {}, {} each{}, {}, {}{}", device.name(), counted(placement.ranks, "rank"),
      counted(cpu::worker_count(), "thread"), more_workers ? fmt::format(" ({} for LibTorch)", *train.threads) : "",
      *train.precision, *train.deterministic ? "deterministic" : "fast sum", describe_kernels(device));
  const Clock end = clock().at(clock().steps_until(train.duration));
  say("steps   {} ({:.1f} epochs), each of {} in {} of {}{}", fmt::group_digits(end.step), end.epoch(),
      counted(train.batch_size, "sample"), counted(plan.micro_batches(), "micro-batch", "micro-batches"),
      plan.variants() > 1 ? *train.micro_batch_size : plan.size_of(0, 0),
      plan.variants() > 1 ? fmt::format(", scaled to {} image sizes in turn", plan.variants()) : "");
  if (plan.micro_batches() < placement.ranks) {
    say("note    {} will have no micro-batch to train on", counted(placement.ranks - plan.micro_batches(), "rank"));
  } else if (const int64_t busy = cpu::worker_count() * placement.core_sharers;
             !device.is_cuda() && 2 * busy <= usable_cores()) {
    say("note    this uses {} of {} cores; more --ranks or train.threads would use the rest", busy, usable_cores());
  }
}

}  // namespace lockstep
