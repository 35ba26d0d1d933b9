#include "commands/starting_point.h"

#include "core/console.h"
#include "job/recall.h"
#include "storage/own_modules.h"
#include "storage/run_of_weights.h"

namespace lockstep {
namespace {

/// The automatic values that a branch inherits. With a new length, its schedule follows that.
Json inherited_config(const Checkpoint& origin, const RunConfig& asked) {
  Json config = origin.run.config;
  if (config["train"]["duration"] != asked.train.duration.text()) config["schedule"].erase("duration");
  if (asked.data.split && config["data"]["split"] != *asked.data.split) config["data"].erase("test_fraction");
  return config;
}

/// Whether the weights files of a finished run can be read. If not, the end of the run is done again from its last
/// checkpoint.
bool results_are_sound(const fs::path& out) try {
  for (const char* name : {"best.safetensors", "last.safetensors"}) WeightsFile::read(out / name);
  return true;
} catch (const InputError& damage) {
  if (!checkpoint_steps(out).empty()) warn("{}; writing it again from the last checkpoint", damage.what());
  return false;
}

}  // namespace

Checkpoint read_origin(const fs::path& path) {
  auto origin = fs::exists(path / kManifestName) ? Checkpoint::read(path) : read_newest_checkpoint(path);
  if (!origin) throw InputError("--from {}: this is neither a checkpoint folder nor a run that has one", path.string());
  complete_from_run_folder(origin->run, path);
  return std::move(*origin);
}

StartingPoint::StartingPoint(const TrainRequest& request, fs::path out, std::optional<Checkpoint> origin,
                             std::string from)
    : origin(std::move(origin)),
      out_(std::move(out)),
      given_from_(request.from),
      from_(std::move(from)),
      overwrite_(request.overwrite),
      record_(RunRecord::read(out_)) {
  if (overwrite_) record_.reset();
  if (record_ && given_from_ && record_->from != from_) {
    throw InputError("{} holds a run that did not start from {}; choose another --out, or pass --overwrite",
                     out_.string(), from_);
  }
}

Json StartingPoint::facts() const {
  return {{"the run folder", {{"holds a run", record_.has_value()}, {"checkpoints", checkpoint_steps(out_)}}},
          {"--overwrite", overwrite_},
          {"--from", origin ? Json(origin->progress.step) : Json()}};
}

Json StartingPoint::stored_config(const RunConfig& asked) const {
  if (record_) return with_kept_modules(record_->run.config, out_);
  if (origin) return inherited_config(*origin, asked);
  return {};
}

JobStart StartingPoint::job_start(const RunConfig& config) const {
  if (record_) {
    RunIdentity run = record_->run;
    complete_from_run_folder(run, out_);
    return {.has_stored_weights = !record_->from.empty() || !checkpoint_steps(out_).empty(),
            .stored_split = earlier_split(run, out_, EarlierSplit::Use::kResume)};
  }

  if (origin && given_from_) {
    const RunIdentity run = with_recalled_samples(origin->run, *given_from_, config.tasks);
    return {.has_stored_weights = true, .stored_split = inherited_split(run, *given_from_, config.resolved())};
  }
  return {};
}

bool StartingPoint::is_finished(const Json& summary, const RunConfig& config, Group& group) const {
  if (!record_ || !summary.is_object() || summary.value("status", "") != "finished") return false;

  const bool is_made_longer = record_->run.config["train"]["duration"] != config.train.duration.text();
  if (is_made_longer && !summary.value("stopped_early", false)) return false;
  return !group.any(!results_are_sound(out_));
}

void StartingPoint::read_checkpoints() {
  if (!record_) return;

  resumed = read_newest_checkpoint(out_);
  if (resumed) return;
  if (fs::exists(out_ / "last.safetensors"))
    throw InputError("{} has no checkpoints left to continue from; --overwrite starts it again", out_.string());
  if (!origin && !record_->from.empty()) origin = read_origin(record_->from);
}

}  // namespace lockstep
