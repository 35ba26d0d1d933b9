// `crossval`: trains one ordinary run for each fold, one after another on all ranks. A fold is its run's test split, so
// it has no part in the choice of the weights or of any threshold. Each run resumes by itself, and so the whole does.
#include "commands/fold_results.h"
#include "commands/given_config.h"
#include "commands/train.h"
#include "core/console.h"
#include "core/signals.h"
#include "job/job.h"

namespace lockstep {
namespace {

/// The config of the first fold. It is read once, so that an edit of the file cannot make the later folds differ.
Value config_of_folds(const CrossValidationRequest& request) {
  constexpr int64_t kDefaultFolds = 5;
  TrainRequest first = request.train;
  first.out.reset();  // A fold's stored config has statistics of its own training samples, which no other fold may get.

  const auto set = [&](const std::string& key, const auto& value) {
    std::erase_if(first.overrides, [&](const std::string& other) { return other.starts_with(key + "="); });
    first.overrides.push_back(fmt::format("{}={}", key, value));
  };
  const bool has_folds = has_any_key(assemble_config(first, /*origin=*/{}), {"data.folds"});
  if (request.folds || !has_folds) set("data.folds", request.folds.value_or(kDefaultFolds));
  set("data.fold", 0);
  set("data.test_on_fold", true);
  return assemble_config(first, /*origin=*/{});
}

Value config_of_fold(Value first, int64_t fold) {
  apply_overrides(first, {fmt::format("data.fold={}", fold)});
  return first;
}

/// Refuses a later fold that cannot be trained or scored, before hours are spent on the first.
void check_later_folds(const Context& context, const Device& device, const Group& group, const Value& given,
                       int64_t folds) {
  const auto check = [&](int64_t fold) {
    RunConfig config(Scope(config_of_fold(given, fold)), context.tasks);
    Job(config, device, group.placement()).check_trainable();
  };

  for (int64_t fold = 1; fold < folds; ++fold) {
    try {
      check(fold);
    } catch (const InputError& error) {
      check(0);  // If this fails too, the fault is not that fold's.
      throw InputError("in fold {}, {}. Try fewer folds, a larger data.val_fraction or another data.split_seed", fold,
                       error.what());
    }
  }
}

Json train_fold(const Context& context, const Device& device, Group& group, const FoldsFolder& folder, int64_t fold,
                RunOrder order) {
  console::forget_warnings();
  order.out = folder.run_of(fold);
  if (fold > 0) order.request.overwrite = group.any(group.is_first() && folder.is_outdated(fold));

  order.on_begin = [&](bool overwritten) {
    if (!group.is_first()) return;
    if (fold == 0 && overwritten) folder.outdate_all_but_the_first_fold();
    folder.mark_as_current(fold);
  };
  return train_in_group(context, device, group, std::move(order));
}

/// Whether stored results were made with these options.
bool has_intervals_of(const Json& summary, const BootstrapOptions& options) {
  if (!summary.contains("bootstrap")) return options.resamples == 0;
  const Json& stored = summary.at("bootstrap");
  return stored.at("resamples") == options.resamples && stored.at("confidence") == options.confidence;
}

}  // namespace

Json cross_validate(const Context& context, const CrossValidationRequest& request) {
  const Value given = config_of_folds(request);
  const RunConfig asked(Scope(given), context.tasks);
  const int64_t folds = asked.data.folds.value_or(0);

  const std::string name = request.train.config ? request.train.config->stem().string() : asked.task_name;
  const FoldsFolder folder(request.train.out.value_or(fs::path("runs") / (name + "-crossval")));
  folder.refuse_foreign_contents();
  if (request.train.overwrite) folder.refuse_changed_results();

  const Device device(context.device, context.gpu);
  Group group(context.placement, device.get());
  const bool is_new = request.train.overwrite || !folder.count_folds();
  if (is_new) check_later_folds(context, device, group, given, folds);

  for (int64_t fold = 0; fold < folds; ++fold) {
    say("{}fold    {}, of the folds 0 to {}", fold > 0 ? "\n" : "", fold, folds - 1);
    const Json run = train_fold(context, device, group, folder, fold,
                                {.request = request.train, .given = config_of_fold(given, fold)});

    // Between the runs there is nothing to save. A signal that came during a run's last moments is obeyed here.
    exit_on_stop_signals();
    if (run.at("status") == "finished" && !group.any(stop_signal() != 0)) continue;
    return {{"status", "stopped"},
            {"folder", folder.path().string()},
            {"fold", fold},
            {"stopped_by", run.at("status") == "finished" ? Json("a signal") : run.at("stopped_by")}};
  }

  lift_time_limit();
  console::forget_warnings();
  Json summary = folder.summary();
  if (group.any(summary.is_null() || !has_intervals_of(summary, request.bootstrap)))
    summary = score_folds(context, device, group, folder, request.bootstrap);
  summary["folder"] = folder.path().string();
  return summary;
}

}  // namespace lockstep
