// `train`: makes a job from the config, checks it against the run folder and the other ranks, and hands it to the
// trainer. Whatever is refused is refused before anything is written.
#include "commands/train.h"

#include "commands/given_config.h"
#include "commands/resume_rules.h"
#include "commands/starting_point.h"
#include "core/console.h"
#include "core/hash.h"
#include "core/signals.h"
#include "core/text.h"
#include "device/out_of_memory.h"
#include "distributed/slurm.h"
#include "job/opening_summary.h"
#include "kernels/cpu/choice.h"
#include "run/agreement.h"
#include "run/device_check.h"
#include "run/trainer.h"
#include "step/memory_fit.h"
#include "storage/folds_folder.h"

namespace lockstep {
namespace {

fs::path default_folder(const TrainRequest& request, const RunConfig& config) {
  const std::string name = request.config ? request.config->stem().string() : config.task_name;
  return fs::path("runs") / (config.data.folds ? fmt::format("{}-fold{}", name, config.data.fold) : name);
}

/// The whole path of `--from`; empty without it.
std::string full_origin(const TrainRequest& request, const fs::path& out) {
  if (!request.from) return {};
  std::string from = fs::weakly_canonical(fs::absolute(*request.from)).string();
  if ((from + "/").starts_with((fs::weakly_canonical(fs::absolute(out)) / "").string()))
    throw InputError("--from continues in a new folder; give an --out other than {}", out.string());
  return from;
}

/// Whether the run in `out` was last launched with one of these marks, so that this launch is a launcher's restart of
/// it.
bool has_mark(const fs::path& out, const std::vector<std::string>& marks) {
  const auto record = marks.empty() ? std::nullopt : RunRecord::read(out);
  return record && std::ranges::find_first_of(record->launch, marks) != record->launch.end();
}

std::vector<std::string> marks_of_all_ranks(Group& group, const std::vector<std::string>& mine) {
  std::set<std::string> all;
  for (const std::string& marks : group.gather_bytes(fmt::format("{}", fmt::join(mine, "\n"))))
    std::ranges::copy(split_words(marks, "\n"), std::inserter(all, all.end()));
  return {all.begin(), all.end()};
}

void requeue_if_due(Group& group, const Json& summary, int64_t first_step) {
  if (summary.at("stopped_by") != "SIGUSR1" && summary.at("stopped_by") != kTimeLimit) return;
  if (summary.at("step") == first_step) {
    warn("not requeueing, since this launch took no step; the job needs more time for one evaluation");
  } else if (group.is_first()) {
    slurm::requeue();
  }
  group.barrier();  // With `srun -K`, the first rank to leave would end the others.
}

Json finished_already(Json summary, const fs::path& out) {
  say("{} is already finished; {} continues it, and --overwrite starts it again", out.string(),
      summary.value("stopped_early", false) ? "it stopped early, so only --from with other settings"
                                            : "a longer train.duration");
  summary["run"] = out.string();
  return summary;
}

/// A network file system keeps the lock of a machine that has crashed for a minute or two.
std::chrono::seconds patience_for_lock(const TrainRequest& request, bool restarted) {
  return std::chrono::seconds(restarted || request.wait || std::getenv("PET_NNODES") != nullptr ? 180 : 0);
}

/// Each machine may have its own copy of the data, of a module or of pretrained weights.
void require_same_job(const Job& job, Group& group) {
  require_agreement(group, {{"the data", job.catalog->fingerprint()}});
  require_agreement(group, shared_facts(job.config));
  if (group.size() > 1)
    require_agreement(group, {{"the hash of the first weights", to_hex(hash_bytes(bytes_of(job.model.flat().cpu())))}});
}

MakeRecorder recorder_of_run(const Context& context, const Job& job, const std::optional<RunRecord>& before) {
  if (!job.config.train.capture) return {};
  if (context.make_recorder || !job.device.is_cuda()) return context.make_recorder;
  if (!before || !before->capture_failed) return cuda::make_recorder;
  say("note    the step runs uncaptured, since a graph failed its check earlier in this run");
  return {};
}

/// How this launch uses its device.
struct DevicePlan {
  std::vector<std::string> skipped_kernels;
  MakeRecorder make_recorder;  ///< Empty if the step is not captured.
};

/// Checks the kernels, places the data, and fits the batches to the device.
DevicePlan prepare_device(const Context& context, Job& job, Group& group, const std::optional<RunRecord>& before) {
  // A run never goes back to a kernel that it has skipped, since that would change its bits.
  std::vector<std::string> skipped = job.config.train.skip_kernels;
  if (before) std::ranges::copy(before->skipped_kernels, std::back_inserter(skipped));
  DevicePlan plan{.skipped_kernels = choose_kernels_of_run(job.device, group, skipped),
                  .make_recorder = recorder_of_run(context, job, before)};

  job.place_data();
  if (job.device.is_cuda() && !job.config.train.sync_norm) {
    fit_batches(job, group, plan.make_recorder);
    job.check_batches();
  }
  return plan;
}

RunRecord record_of_launch(const Job& job, const StartingPoint& start, const std::vector<std::string>& marks,
                           const DevicePlan& plan) {
  const std::optional<RunRecord>& before = start.earlier_launch();
  return {.run = job.identity(),
          .from = start.from(),
          .launch = marks,
          .cpu_kernels = job.device.is_cuda() ? "" : cpu::identity(),
          .id = before ? before->id : fresh_token(),
          .skipped_kernels = plan.skipped_kernels,
          .capture_failed = before && before->capture_failed};
}

/// Gives the trainer the state that it starts from, and says which that is.
void load_starting_point(Trainer& trainer, const Job& job, const StartingPoint& start, const RunRecord& record,
                         const fs::path& out) {
  if (start.resumed) {
    notice_other_kernels(start.earlier_launch(), record);
    say("run     {}, resumed at step {}", out.string(), start.resumed->progress.step);
    trainer.resume(*start.resumed);
  } else if (start.origin) {
    require_same_classes_and_more_steps(job, *start.origin);
    say("run     {}, from step {} of {}", out.string(), start.origin->progress.step, record.from);
    trainer.branch(*start.origin);
  } else {
    say("run     {}{}", out.string(), start.earlier_launch() ? ", started again because it has no checkpoint yet" : "");
  }
}

/// Trains a job that has passed its checks.
Json train_job(const Context& context, const RunOrder& order, Job& job, Group& group, RunFolder& folder,
               StartingPoint& start) {
  const TrainRequest& request = order.request;
  start.read_checkpoints();
  const int64_t first_step = start.resumed ? start.resumed->progress.step : 0;
  require_agreement(group, {{"the newest step that can be read", first_step}});

  const DevicePlan plan = prepare_device(context, job, group, start.earlier_launch());
  say_data_and_model(job);
  say_device_and_steps(job);

  const std::vector<std::string> marks = marks_of_all_ranks(group, LaunchMarks::from_environment().to_leave);
  const RunRecord record = record_of_launch(job, start, marks, plan);
  Trainer trainer =
      explaining_no_memory(kModelTooLarge, [&] { return Trainer(job, group, folder, record, plan.make_recorder); });
  load_starting_point(trainer, job, start, record, folder.path());

  group.barrier();  // Every rank has finished reading the folder, so the first may write to it.
  folder.begin(record, job.catalog->splits_table(), start.resumed ? &*start.resumed : nullptr, request.overwrite);
  order.on_begin(request.overwrite);
  if (job.loaded) folder.write("pretrained.json", to_text(job.loaded->to_json(), /*indent=*/2) + "\n");
  start.resumed.reset();
  start.origin.reset();

  Json result = trainer.run(request.profile);
  if (request.requeue) requeue_if_due(group, result, first_step);
  result["run"] = folder.path().string();
  return result;
}

}  // namespace

Json train_run(const Context& context, TrainRequest request) {
  if (request.requeue) slurm::prepare_to_requeue();

  // What is asked for. The config is read a first time here, to find mistakes before any rank waits for another.
  std::optional<Checkpoint> origin;
  if (request.from) origin = read_origin(*request.from);
  const Value given = assemble_config(request, origin);
  const RunConfig asked(Scope(given), context.tasks);
  const fs::path out = request.out.value_or(default_folder(request, asked));
  if (FoldsFolder(out).count_folds())
    throw InputError("{} holds a cross-validation; choose another --out", out.string());

  const Device device(context.device, context.gpu);
  Group group(context.placement, device.get());
  return train_in_group(context, device, group,
                        {.request = std::move(request), .given = given, .out = out, .origin = std::move(origin)});
}

Json train_in_group(const Context& context, const Device& device, Group& group, RunOrder order) {
  auto& [request, given, out, origin, on_begin] = order;
  const std::string from = full_origin(request, out);
  const RunConfig asked(Scope(given), context.tasks);
  require_agreement(group, shared_facts(asked));

  // What the folder holds. A launcher that restarts a job repeats its --overwrite, which must not erase the run again.
  const bool restarted = group.any(has_mark(out, LaunchMarks::from_environment().to_look_for));
  if (restarted) request.overwrite = false;
  RunFolder folder(out, /*owner=*/group.is_first(), patience_for_lock(request, restarted));
  group.barrier();  // The folder is now locked.
  StartingPoint start(request, out, std::move(origin), from);
  const std::optional<RunRecord>& before = start.earlier_launch();

  // The config is read again, and now its open options take the values that are stored.
  RunConfig config(Scope(given, to_value(start.stored_config(asked), "the stored config")), context.tasks);
  if (before) require_same_config(config, before->run, context.tasks, device, out);
  Json facts = start.facts();
  facts["--device"] = device.kind();
  require_agreement(group, facts);

  Job job(config, device, group.placement(), start.job_start(config));
  require_same_job(job, group);
  job.check_trainable();

  if (before) {
    require_same_data_and_length(job, before->run, out);
    const Json summary = folder.summary();
    if (start.is_finished(summary, config, group)) return finished_already(summary, out);
  }
  return train_job(context, order, job, group, folder, start);
}

}  // namespace lockstep
