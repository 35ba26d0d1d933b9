#include "run/final_results.h"

#include "core/console.h"
#include "report/or_warn.h"
#include "run/illustration.h"

namespace lockstep {

void FinalResults::average_best_weights(const KBest& k_best, const Progress& progress) {
  if (progress.k_best.empty()) return;
  group_.barrier();  // The first rank has written the files.

  for (const std::string kind : {"raw", "ema"}) {
    const std::optional<WeightsFile> mean = k_best.average(progress, kind);
    if (!mean) continue;
    const Json metrics = validator_.score(*job_.task.scorer, Split::kVal, mean->tensors);

    Json steps;
    for (const KeptWeights& kept : progress.k_best) {
      if (kept.weights == kind) steps.push_back(kept.step);
    }
    averages[mean->kind] = {{"steps", steps}, {"val", metrics}};

    say("mean    of the {} best{}: val {} {:.4g}", steps.size(), kind == "ema" ? " ema" : "", *job_.config.eval.metric,
        main_metric(metrics));
    folder_.write((mean->kind + ".safetensors").c_str(), mean->encode());
  }
}

void FinalResults::tune(WeightsFile& best) {
  if (!job_.task.tuner || job_.samples(Split::kVal).empty()) return;

  const Tuned chosen = job_.task.tuner(
      [&](const Scorer& scorer) { return validator_.rows_of(scorer, Split::kVal, best.tensors, RowsFor::kScores); });
  scorer_ = chosen.scorer;
  best.run.config.merge_patch(chosen.config);

  const Json metrics = validator_.score(*scorer_, Split::kVal, best.tensors);
  tuned = {{"config", chosen.config}, {"val", metrics}};
  say("tuned   {}\n        val {} {:.4g}, on the samples that these were chosen on", to_text(chosen.config),
      *job_.config.eval.metric, main_metric(metrics));
}

void FinalResults::save_validation_predictions(const WeightsFile& best) {
  if (job_.config.eval.save_predictions == "none" || job_.samples(Split::kVal).empty()) return;
  validator_.score(*scorer_, Split::kVal, best.tensors, /*save_as=*/"best");
}

void FinalResults::list_suspect_labels(const LabelAudit& audit, const WeightsFile& best) {
  if (!job_.task.label_judge) return;

  copy_tensors(best.tensors, job_.model.weights(), "the best weights");
  const std::optional<std::vector<Suspect>> suspects = audit.rank_suspects();
  if (!suspects) throw EvaluationStopped();
  if (!group_.is_first()) return;

  folder_.write(kSuspectsTable, suspects_table(job_, *suspects));
  or_warn("the report shows no suspect labels",
          [&] { illustrate_suspects(job_, *suspects).write(folder_.path() / "figures", "labels"); });
}

void FinalResults::score_test_split(const WeightsFile& best) {
  if (!job_.samples(Split::kTest).empty()) test = validator_.score(*scorer_, Split::kTest, best.tensors);
}

void FinalResults::write(const WeightsFile& best, const WeightsFile& last) {
  folder_.wait_for_pending_save();
  folder_.write("best.safetensors", best.encode());
  folder_.write("last.safetensors", last.encode());
  if (!group_.is_first()) return;

  copy_tensors(best.tensors, job_.model.weights(), "the best weights");
  or_warn("the report has no figures of the results", [&] {
    const ReportFigures figures = illustrate_results(job_, *scorer_);
    if (folder_.is_ours()) figures.write(folder_.path() / "figures", "results");
  });
}

}  // namespace lockstep
