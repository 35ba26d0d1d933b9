// The checks that a sweep's trials can be ranked: they must be scored on the same samples and labels, and they must
// differ in something that can change a score.
#include <set>
#include <span>

#include "commands/resume_rules.h"
#include "core/text.h"
#include "sweep/sweep.h"

namespace lockstep::sweep {
namespace {

/// Whether `key` is `section` itself, or a key inside it.
bool lies_under(const std::string& key, const std::string& section) { return (key + ".").starts_with(section + "."); }

/// Returns the KEY of a KEY=VALUE argument.
std::string key_of(const std::string& argument) { return argument.substr(0, argument.find('=')); }

/// Whether any task has `key` in this list of its keys.
bool is_listed(const std::string& key, std::vector<std::string> DataKeys::* list, const TaskKinds& tasks) {
  const auto is_it = [&](const std::string& name) { return "data." + name == key; };
  return std::ranges::any_of(tasks,
                             [&](const TaskKind& task) { return std::ranges::any_of(task.data_keys.*list, is_it); });
}

bool decides_the_splits(const std::string& key, const TaskKinds& tasks) {
  static const std::set<std::string> kKeys{
      "data.split", "data.split_seed", "data.split_column", "data.val_fraction", "data.test_fraction", "data.folds",
      "data.fold",  "data.group",      "data.limit",        "data.path",         "data.val",           "data.test"};
  return kKeys.contains(key) || is_listed(key, &DataKeys::of_split, tasks);
}

/// Returns the arguments that override the config. If there is no config file, those up to the last one that defines
/// the search space stand for the file, and are left out.
std::span<const std::string> overrides_of_the_config(const TrainRequest& request) {
  const std::span<const std::string> arguments(request.overrides);
  if (request.config) return arguments;

  size_t first = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string key = key_of(arguments[i]);
    if (key == "sweep" || lies_under(key, "sweep.space")) first = i + 1;
  }
  return arguments.subspan(first);
}

}  // namespace

/// Refuses a key of the space that would change what the score means, cannot change the score, or is also overridden.
void Sweep::refuse_futile_keys() const {
  const std::span<const std::string> overrides = overrides_of_the_config(request_.train);

  for (const std::string& key : space_.keys()) {
    if (key == "eval.metric" || is_listed(key, &DataKeys::of_targets, context_.tasks))
      config_.space.refuse("all trials must be judged by one " + key);

    for (const char* section : {"log", "track", "checkpoint", "predict", "data.workers", "eval.batch_size"}) {
      if (lies_under(key, section)) {
        config_.space.refuse(key + " does not change a trial's score, so all trials would be the same");
      }
    }

    for (const std::string& argument : overrides) {
      if (!lies_under(key_of(argument), key)) continue;
      throw InputError("command line: {} would have no effect, since sweep.space varies {}; remove one of them",
                       key_of(argument), key);
    }
  }
}

/// Tries a few values of each key that decides the splits, and refuses a key that changes nothing or that changes the
/// validation samples. `found` is the result of `check_a_trial`, whose values the other keys keep.
void Sweep::check_split_keys(const Json& found) const {
  for (const std::string& key : space_.keys()) {
    if (!decides_the_splits(key, context_.tasks)) continue;

    std::set<std::string> fingerprints;
    std::set<std::string> val_samples;
    size_t tried = 0;
    for (const Json& value : space_.some_values(key)) {
      Json values = found.at("values");
      values[key] = value;
      try {
        const Json other = values == found.at("values") ? found : check_trial(context_.tasks, request_for(values));
        fingerprints.insert(to_text(other.at("fingerprint")));
        val_samples.insert(to_text(other.at("split").at("val_samples")));
        ++tried;
      } catch (const InputError&) {
        continue;  // A trial with this value will be reported as invalid when its turn comes.
      }
    }

    if (tried > 1 && fingerprints.size() == 1) {
      config_.space.refuse(fmt::format("{} has no effect on this data's {} split, so the trials would be the same", key,
                                       found.at("split").at("kind").get<std::string>()));
    }
    if (val_samples.size() > 1 && !space_.replicates_over(key)) {
      config_.space.refuse(
          fmt::format("{} changes the validation samples, and scores on different samples cannot be ranked together. "
                      "Run a sweep for each value, or fix the samples with data.val. A grid over data.fold or "
                      "data.split_seed averages over splits",
                      key));
    }
  }
}

/// Refuses to continue a sweep whose data has changed since it began.
void Sweep::require_same_data(const Json& found) const {
  Json before = journal_.header().value("data", Json());

  // A journal of format 1 has no fingerprint, but the run of the trial that was checked has.
  for (const auto& [number, trial] : journal_.trials()) {
    if (!before.is_null() || trial.values != found.at("values")) continue;
    if (const auto record = RunRecord::read(trial_folder(folder_, number))) before = record->run.data;
  }

  const bool only_resumes = journal_.header().at("format") == 1 && std::ssize(journal_.trials()) >= size();
  if (before.is_null() || only_resumes) return;  // Each trial checks its own data when it resumes.

  if (const std::string change = describe_data_change(before, found.at("fingerprint")); !change.empty()) {
    throw InputError(
        "{} holds a sweep on other data, whose scores cannot be ranked with new ones:{}\nChoose another --out.",
        folder_.string(), change);
  }
}

/// Says why a trial cannot be ranked with the other trials of its replicate. Returns "" if it can.
std::string Sweep::why_not_comparable(int64_t number, const std::string& val_samples) const {
  for (const auto& [other, trial] : journal_.trials()) {
    const bool is_same_replicate = other % space_.replicates() == number % space_.replicates();
    if (!is_same_replicate || trial.status == "invalid") continue;
    if (trial.val_samples.empty() || val_samples.empty()) continue;

    return trial.val_samples == val_samples ? "" : fmt::format("it was scored on other samples than trial {}", other);
  }
  return {};
}

}  // namespace lockstep::sweep
