// Works out what `train` is asked for (a new run, a resumed one or a branch), and refuses before anything is written.
#include "commands/commands.h"
#include "commands/resume_rules.h"
#include "core/console.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/signals.h"
#include "core/text.h"
#include "device/out_of_memory.h"
#include "distributed/slurm.h"
#include "job/recall.h"
#include "job/settled_keys.h"
#include "kernels/cpu/choice.h"
#include "run/agreement.h"
#include "run/device_check.h"
#include "run/trainer.h"
#include "step/memory_fit.h"
#include "storage/own_modules.h"
#include "storage/run_of_weights.h"

namespace lockstep {
namespace {

/// `--from`: a checkpoint, or a run's newest.
Checkpoint read_origin(const fs::path& path) {
  auto origin = fs::exists(path / kManifestName) ? Checkpoint::read(path) : read_newest_checkpoint(path);
  if (!origin) throw InputError("--from {}: this is neither a checkpoint folder nor a run that has one", path.string());
  complete_from_run_folder(origin->run, path);
  return std::move(*origin);
}

/// The config file; without one, the config of `--from` or of the run in `--out`. Then the overrides.
Value assemble_config(const TrainRequest& request, const std::optional<Checkpoint>& origin) {
  Value changes;
  apply_overrides(changes, request.overrides);
  Value config;
  if (request.config) {
    config = read_config_file(*request.config);
  } else if (changes.get("task").kind == Value::Kind::kNull) {
    const auto record = request.out && !origin ? RunRecord::read(*request.out) : std::nullopt;
    Json base = origin ? origin->run.config : Json();
    if (record) base = with_kept_modules(record->run.config, *request.out);
    if (base.is_null()) return changes;
    base["schedule"].erase("duration");
    for (const char* section : {"optimizer", "schedule"}) {  // Another kind has other keys and defaults.
      const Value name = changes.get(section).get("name");
      if (name.kind == Value::Kind::kScalar && base[section]["name"] != name.text) base.erase(section);
    }
    if (const Value split = changes.get("data").get("split");
        split.kind == Value::Kind::kScalar && base["data"]["split"] != split.text)
      base["data"].erase("test_fraction");
    config = to_value(base, "the stored config");
  }
  reopen_settled_keys(config, changes);
  apply_overrides(config, request.overrides);
  return config;
}

fs::path default_folder(const TrainRequest& request, const RunConfig& config) {
  const std::string name = request.config ? request.config->stem().string() : config.task_name;
  return fs::path("runs") / (config.data.folds ? fmt::format("{}-fold{}", name, config.data.fold) : name);
}

/// The automatic values that a branch inherits. With a new length, its schedule follows that.
Json inherited_config(const Checkpoint& origin, const RunConfig& asked) {
  Json config = origin.run.config;
  if (config["train"]["duration"] != asked.train.duration.text()) config["schedule"].erase("duration");
  if (asked.data.split && config["data"]["split"] != *asked.data.split) config["data"].erase("test_fraction");

  return config;
}

void require_same_classes_and_more_steps(const Job& job, const Checkpoint& origin) {
  Json described = job.dataset->describe();
  for (const auto& [key, value] : described.items()) {
    if (origin.run.config["data"].value(key, value) != value) {
      throw InputError("--from: data.{} differs from the checkpoint's {}", key,
                       to_text(origin.run.config["data"][key]));
    }
  }
  const std::string change = describe_data_change(origin.run.data, job.catalog.fingerprint());
  if (!change.empty() && job.earlier && job.earlier->known.empty() && job.earlier->table.empty())
    warn("the checkpoint has no record of its training samples, so some of them may now be scored:{}", change);
  Clock clock = job.clock();
  clock.step = origin.progress.step;
  clock.position = origin.progress.position;
  if (clock.steps_until(job.config.train.duration) <= clock.step) {
    throw InputError(
        "--from: the checkpoint is at step {} (epoch {:.1f}), so train.duration, which counts from step 0, must be "
        "over {}",
        clock.step, clock.epoch(), job.config.train.duration.text());
  }
}

/// The whole path of `--from`; empty without it.
std::string full_origin(const TrainRequest& request, const fs::path& out) {
  if (!request.from) return {};
  std::string from = fs::weakly_canonical(fs::absolute(*request.from)).string();
  if ((from + "/").starts_with((fs::weakly_canonical(fs::absolute(out)) / "").string()))
    throw InputError("--from continues in a new folder; give an --out other than {}", out.string());
  return from;
}

bool has_mark(const fs::path& out, const std::vector<std::string>& marks) {
  const auto record = marks.empty() ? std::nullopt : RunRecord::read(out);
  return record && std::ranges::find_first_of(record->launch, marks) != record->launch.end();
}

std::vector<std::string> marks_of_all(Group& group, const std::vector<std::string>& mine) {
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

std::optional<RunRecord> run_to_continue(const TrainRequest& request, const fs::path& out, const std::string& from) {
  auto record = RunRecord::read(out);
  if (request.overwrite) record.reset();
  if (record && request.from && record->from != from)
    throw InputError("{} holds a run that did not start from {}; choose another --out, or pass --overwrite",
                     out.string(), from);
  return record;
}

Start start_of(const std::optional<RunRecord>& record, const fs::path& out) {
  return record && (!record->from.empty() || !checkpoint_steps(out).empty()) ? Start::kStored : Start::kFresh;
}

/// The split of the run that is resumed, or of the one that this branches from.
std::optional<EarlierSplit> stored_split(const TrainRequest& request, const RunConfig& config, const fs::path& out,
                                         std::optional<RunRecord> record, const std::optional<Checkpoint>& origin) {
  if (record) {
    complete_from_run_folder(record->run, out);
    return earlier_split(record->run, out, EarlierSplit::Use::kResume);
  }
  if (!origin || !request.from) return std::nullopt;
  return inherited_split(with_recalled_samples(origin->run, *request.from, config.tasks), *request.from,
                         config.resolved());
}

/// If they are not, the end of the run is done again from its last checkpoint.
bool results_are_sound(const fs::path& out) try {
  for (const char* name : {"best.safetensors", "last.safetensors"}) WeightsFile::read(out / name);
  return true;
} catch (const InputError& damage) {
  if (!checkpoint_steps(out).empty()) warn("{}; writing it again from the last checkpoint", damage.what());
  return false;
}

/// Whether `summary` is that of a run with nothing left to do.
bool is_finished(const Json& summary, const RunConfig& config, const RunRecord& record) {
  return summary.is_object() && summary.value("status", "") == "finished" &&
         (summary.value("stopped_early", false) ||
          record.run.config["train"]["duration"] == config.train.duration.text());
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

/// Each machine may have its own file of a module or of pretrained weights.
void require_same_first_weights(const Job& job, Group& group) {
  if (group.size() > 1)
    require_agreement(group, {{"the hash of the first weights", to_hex(hash_bytes(bytes_of(job.model.flat().cpu())))}});
}

void place_on_device(Job& job, Group& group, const MakeRecorder& make_recorder) {
  job.place_data();
  if (!job.device.is_cuda() || job.config.train.sync_norm) return;
  fit_batches(job, group, make_recorder);
  job.check_batches();
}

/// A run never goes back to a kernel that it has skipped, since that would change its bits.
std::vector<std::string> choose_kernels_of_run(const Job& job, Group& group, const std::optional<RunRecord>& before) {
  std::vector<std::string> skipped = job.config.train.skip_kernels;
  if (before) std::ranges::copy(before->skipped_kernels, std::back_inserter(skipped));
  if (!skipped.empty() && job.device.is_cuda())
    say("note    plain operators stand in for the kernels {}",
        fmt::join(std::set(skipped.begin(), skipped.end()), ", "));
  return choose_kernels(job.device, group, skipped);
}

MakeRecorder recorder_of_run(const Context& context, const Job& job, const std::optional<RunRecord>& before) {
  if (!job.config.train.capture) return {};
  if (context.make_recorder || !job.device.is_cuda()) return context.make_recorder;
  if (!before || !before->capture_failed) return cuda::make_recorder;
  say("note    the step runs uncaptured, since a graph failed its check earlier in this run");
  return {};
}

RunRecord record_of_launch(const Job& job, const std::optional<RunRecord>& before, const std::string& from,
                           const std::vector<std::string>& marks, const std::vector<std::string>& skipped_kernels) {
  return {.run = job.identity(),
          .from = before ? before->from : from,
          .launch = marks,
          .cpu_kernels = job.device.is_cuda() ? "" : cpu::identity(),
          .id = before ? before->id : fresh_token(),
          .skipped_kernels = skipped_kernels,
          .capture_failed = before && before->capture_failed};
}

/// The checkpoint that an unfinished run goes on from; none if it was cut short before its first.
std::optional<Checkpoint> read_own_checkpoint(const fs::path& out) {
  auto checkpoint = read_newest_checkpoint(out);
  if (!checkpoint && fs::exists(out / "last.safetensors")) {
    throw InputError("{} has no checkpoints left to continue from; --overwrite starts it again", out.string());
  }
  return checkpoint;
}

/// The host's part of making the first rank's micro-batches, with no model to wait for.
Json time_loader(Job& job, int64_t batches) {
  job.place_data();
  int64_t samples = 0, left = batches;
  const Stopwatch loading;
  Loader loader(*job.dataset, job.device, job.workers, [&, plan = job.plan.from(job.stream(), job.clock())] {
    auto pick = left-- > 0 ? plan() : std::nullopt;
    if (pick) samples += std::ssize(pick->ids);
    return pick;
  });
  for (int64_t i = 0; i < batches; ++i) loader.next();
  const double rate = static_cast<double>(samples) / loading.seconds();
  say("loader  {:.0f} samples/s on {}", rate, counted(job.workers, "thread"));
  return {{"samples_per_second", rate}, {"workers", job.workers}};
}

/// What `check` reports.
Json findings_of(Job& job, std::optional<int64_t> timed_batches) {
  Json result = job.dataset->describe();
  for (const Split split : kSplits) {
    const SampleIds& ids = job.catalog.splits()[split];
    if (ids.empty()) continue;
    Json& totals = result["splits"][name_of(split)] = {{"samples", ids.size()}};
    totals.update(job.dataset->totals(ids));
  }
  result["split"] = job.catalog.report();
  result["fingerprint"] = job.catalog.fingerprint();
  result["metric"] = {{"name", *job.config.eval.metric},
                      {"higher_is_better", job.config.metric(*job.config.eval.metric).higher_is_better}};
  result["parameters"] = job.parameter_count();
  if (job.loaded) result["pretrained"] = job.loaded->to_json();
  if (timed_batches) result["loader"] = time_loader(job, *timed_batches);
  result["unreadable"] = job.catalog.skipped();
  result["warnings"] = console::warnings();
  return result;
}

}  // namespace

Json train_run(const Context& context, TrainRequest request) {
  if (request.requeue) slurm::prepare_to_requeue();
  std::optional<Checkpoint> origin;
  if (request.from) origin = read_origin(*request.from);
  const Value given = assemble_config(request, origin);
  const RunConfig asked(Scope(given), context.tasks);
  const fs::path out = request.out.value_or(default_folder(request, asked));
  const std::string from = full_origin(request, out);

  const Device device(context.device, context.gpu);
  Group group(context.placement, device.get());
  require_agreement(group, shared_facts(asked.resolved()));
  const LaunchMarks marks = LaunchMarks::from_environment();
  const bool restarted = group.any(has_mark(out, marks.to_look_for));
  request.overwrite = request.overwrite && !restarted;
  RunFolder folder(out, group.is_first(), patience_for_lock(request, restarted));
  group.barrier();  // From here to the next barrier the folder is locked, and all ranks only read it.
  const auto record = run_to_continue(request, out, from);
  Json stored = origin ? inherited_config(*origin, asked) : Json();
  if (record) stored = with_kept_modules(record->run.config, out);
  RunConfig config(Scope(given, to_value(stored, "the stored config")), context.tasks);
  if (record) require_same_config(config, record->run, context.tasks, device, out);

  require_agreement(group,
                    {{"the run folder", {{"holds a run", record.has_value()}, {"checkpoints", checkpoint_steps(out)}}},
                     {"--overwrite", request.overwrite},
                     {"--from", origin ? Json(origin->progress.step) : Json()},
                     {"--device", device.kind()}});

  Job job(config, device, group.placement(), origin ? Start::kStored : start_of(record, out), {},
          stored_split(request, config, out, record, origin));
  require_agreement(group, {{"the data", job.catalog.fingerprint()}});
  require_agreement(group, shared_facts(config.resolved()));
  require_same_first_weights(job, group);
  job.check_trainable();
  const Json summary = record ? folder.summary() : Json();
  std::optional<Checkpoint> resumed;
  if (record) {
    require_same_data_and_length(job, record->run, out);
    if (is_finished(summary, config, *record) && !group.any(!results_are_sound(out)))
      return finished_already(summary, out);
    resumed = read_own_checkpoint(out);
    if (!resumed && !origin && !record->from.empty()) origin = read_origin(record->from);
  }
  const int64_t first_step = resumed ? resumed->progress.step : 0;
  require_agreement(group, {{"the newest step that can be read", first_step}});
  const std::vector<std::string> skipped_kernels = choose_kernels_of_run(job, group, record);
  const MakeRecorder make_recorder = recorder_of_run(context, job, record);
  place_on_device(job, group, make_recorder);
  job.introduce();
  job.announce_steps();

  const RunRecord now = record_of_launch(job, record, from, marks_of_all(group, marks.to_leave), skipped_kernels);
  Trainer trainer =
      explaining_no_memory(kModelTooLarge, [&] { return Trainer(job, group, folder, now, make_recorder); });
  if (resumed) {
    notice_other_kernels(record, now);
    say("run     {}, resumed at step {}", out.string(), resumed->progress.step);
    trainer.resume(*resumed);
  } else if (origin) {
    require_same_classes_and_more_steps(job, *origin);
    say("run     {}, from step {} of {}", out.string(), origin->progress.step, now.from);
    trainer.branch(*origin);
  } else {
    say("run     {}{}", out.string(), record ? ", started again because it has no checkpoint yet" : "");
  }
  group.barrier();
  folder.begin(now, job.catalog.splits_table(), resumed ? &*resumed : nullptr, request.overwrite);
  if (job.loaded) folder.write("pretrained.json", to_text(job.loaded->to_json(), 2) + "\n");
  resumed.reset();
  origin.reset();

  Json result = trainer.run(request.profile);
  if (request.requeue) requeue_if_due(group, result, first_step);
  result["run"] = out.string();
  return result;
}

Json check_run(const Context& context, const TrainRequest& request, std::optional<int64_t> timed_batches) {
  RunConfig config(Scope(assemble_config(request, {})), context.tasks);
  const Device device(context.device, 0);
  Job job(config, device, context.placement);
  job.check_trainable();
  Group alone({}, device.get());
  choose_kernels_of_run(job, alone, {});
  job.introduce();
  job.announce_steps();
  return findings_of(job, timed_batches);
}

Json check_trial(const TaskKinds& tasks, const TrainRequest& request) {
  RunConfig config(Scope(assemble_config(request, {})), tasks);
  const Device device("cpu", 0);
  const Placement alone;
  Job job(config, device, alone);
  job.check_trainable();
  job.introduce();
  return findings_of(job, std::nullopt);
}

}  // namespace lockstep
