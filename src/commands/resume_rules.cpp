#include "commands/resume_rules.h"

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "storage/own_modules.h"

namespace lockstep {
namespace {

[[noreturn]] void refuse_resume(const fs::path& folder, const std::string& differences) {
  throw InputError(
      "{} holds a different run:{}\nChoose another --out, or pass --overwrite to replace it. In another --out, "
      "`train --from {}` goes on from its last checkpoint.",
      folder.string(), differences, folder.string());
}

Json entry_at(const Json& config, const std::string& key) { return config.value(pointer_to(key), Json()); }

}  // namespace

void require_same_config(const RunConfig& config, const RunIdentity& stored, const TaskKinds& tasks,
                         const Device& device, const fs::path& folder) {
  const RunConfig earlier(Scope(to_value(stored.config, "the stored config")), tasks);
  const Json old_keys = without_module_paths(earlier.resolved());
  const Json new_keys = without_module_paths(config.resolved());

  std::string refused;
  std::vector<std::string> noticed;
  for (const Declaration& option : config.scope().ledger().declarations) {
    if (option.on_resume == OnResume::kAllow || option.key.find("[]") != std::string::npos)
      continue;  // Lists compare whole.
    const Json before = entry_at(old_keys, option.key);
    const Json now = entry_at(new_keys, option.key);
    if (to_text(before) == to_text(now)) continue;
    if (option.key == "schedule.duration" && before == "auto" && now == entry_at(old_keys, "train.duration")) continue;

    const std::string change = fmt::format("{} was {} and is now {}", option.key, to_text(before), to_text(now));
    if (option.on_resume == OnResume::kNotice) {
      noticed.push_back(change);
    } else {
      refused += "\n  " + change;
    }
  }
  if (!refused.empty()) refuse_resume(folder, refused);

  if (stored.device != device.kind())
    noticed.push_back(fmt::format("the device was {} and is now {}", stored.device, device.kind()));
  for (const std::string& change : noticed) warn("{}, so the bits will differ from those of an unbroken run", change);
}

void notice_other_kernels(const std::optional<RunRecord>& before, const RunRecord& now) {
  if (!before || before->run.device != now.run.device) return;
  if (before->skipped_kernels != now.skipped_kernels)
    say("note    more kernels are skipped than before, so the last bits will differ from those of an unbroken run");

  if (before->cpu_kernels == now.cpu_kernels) return;
  warn("the CPU kernels were {} and are now {}, so the last bits will differ from those of an unbroken run",
       before->cpu_kernels.empty() ? "those of an earlier lockstep" : before->cpu_kernels, now.cpu_kernels);
}

std::string describe_data_change(const Json& before, const Json& now) {
  std::string text;
  for (const auto& [split, was] : before.items()) {
    const Json& is = now.at(split);
    if (was == is) continue;
    text += was.at("samples") == is.at("samples")
                ? fmt::format("\n  the data changed: the {} split has other samples or labels", split)
                : fmt::format("\n  the data changed: the {} split had {} and now has {}", split,
                              counted(was.at("samples"), "sample"), is.at("samples").get<int64_t>());
  }
  return text;
}

void require_same_data_and_length(const Job& job, const RunIdentity& stored, const fs::path& folder) {
  std::string refused = describe_data_change(stored.data, job.catalog->fingerprint());
  const std::string before = stored.config.at("train").at("duration");
  const int64_t steps_before = job.clock().steps_until(Span::parse(before).value_or(Span{}));
  const int64_t steps = job.clock().steps_until(job.config.train.duration);
  if (steps < steps_before) {
    refused += fmt::format("\n  train.duration was {} and is now {}; it may only grow", before,
                           job.config.train.duration.text());
  }
  if (!refused.empty()) refuse_resume(folder, refused);

  const Span& schedule = job.config.schedule->end();
  const bool has_an_end = !job.config.schedule->plateau && job.config.resolved()["schedule"]["name"] != "constant";
  if (has_an_end && steps > steps_before && steps > job.clock().steps_until(schedule)) {
    warn(
        "schedule.duration is {}, so the last steps have the rate {:.2g}; to stretch it, "
        "use --from with a new --out",
        schedule.text(), job.config.schedule->rate(job.model.groups()[0].lr, job.clock().at(steps - 1)));
  }
}

void require_same_classes_and_more_steps(const Job& job, const Checkpoint& origin) {
  Json described = job.dataset->describe();
  for (const auto& [key, value] : described.items()) {
    if (origin.run.config["data"].value(key, value) != value) {
      throw InputError("--from: data.{} differs from the checkpoint's {}", key,
                       to_text(origin.run.config["data"][key]));
    }
  }

  const std::string change = describe_data_change(origin.run.data, job.catalog->fingerprint());
  if (!change.empty() && job.earlier_split && job.earlier_split->known.empty() && job.earlier_split->table.empty())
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

}  // namespace lockstep
