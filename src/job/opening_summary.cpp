#include "job/opening_summary.h"

#include "core/console.h"
#include "core/text.h"
#include "core/threads.h"
#include "kernels/cpu/choice.h"
#include "kernels/cpu/workers.h"
#include "kernels/kernels.h"

namespace lockstep {
namespace {

std::string describe_kernels(const Device& device) {
  if (device.is_cuda()) return kernels::built() ? "" : ", built without fused kernels";
  return cpu::enabled() ? fmt::format(", {} kernels", cpu::instruction_set()->name) : ", LibTorch's kernels";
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

void say_device(const Job& job) {
  const TrainConfig& train = job.config.train;
  const bool torch_has_fewer = cpu::worker_count() > *train.threads;
  say("device  {}: {}, {} each{}, {}, {}{}", job.device.name(), counted(job.placement.ranks, "rank"),
      counted(cpu::worker_count(), "thread"), torch_has_fewer ? fmt::format(" ({} for LibTorch)", *train.threads) : "",
      *train.precision, *train.deterministic ? "deterministic" : "fast sum", describe_kernels(job.device));
}

void say_steps(const Job& job) {
  const BatchPlan& plan = job.plan;
  std::string size = std::to_string(plan.size_of(/*number=*/0, /*variant=*/0));
  if (plan.variants() > 1)
    size = fmt::format("{}, scaled to {} image sizes in turn", job.micro_batch_size, plan.variants());

  const Clock end = job.clock().at(job.clock().steps_until(job.config.train.duration));
  say("steps   {} ({:.1f} epochs), each of {} in {} of {}", fmt::group_digits(end.step), end.epoch(),
      counted(job.config.train.batch_size, "sample"), counted(plan.micro_batches(), "micro-batch", "micro-batches"),
      size);
}

void say_what_is_idle(const Job& job) {
  const int64_t idle_ranks = job.placement.ranks - job.plan.micro_batches();
  const int64_t busy_cores = cpu::worker_count() * job.placement.core_sharers;
  if (idle_ranks > 0) {
    say("note    {} will have no micro-batch to train on", counted(idle_ranks, "rank"));
  } else if (!job.device.is_cuda() && 2 * busy_cores <= usable_cores()) {
    say("note    this uses {} of {} cores; more --ranks or train.threads would use the rest", busy_cores,
        usable_cores());
  }
}

}  // namespace

void say_data_and_model(const Job& job) {
  const auto size = [&](Split split) { return fmt::group_digits(job.samples(split).size()); };
  say("data    {} train, {} val, {} test; {}", size(Split::kTrain), size(Split::kVal), size(Split::kTest),
      job.dataset->summary());
  say("split   {}", describe_split(job.catalog->report()));

  // A kind that has a key of its own name, as `timm: vit_small_patch16_224` has, is better known by that.
  const Json& network = job.config.resolved().at("model");
  const std::string kind = network.at("name");
  say("model   {}, {}", network.value(kind, kind), counted(job.parameter_count(), "parameter"));
  if (job.loaded) job.loaded->say();
}

void say_device_and_steps(const Job& job) {
  say_device(job);
  say_steps(job);
  say_what_is_idle(job);
}

}  // namespace lockstep
