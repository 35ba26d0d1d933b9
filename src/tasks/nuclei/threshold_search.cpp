#include "tasks/nuclei/threshold_search.h"

namespace lockstep::nuclei {
namespace {

using Threshold = std::vector<double> Recipe::*;

class ThresholdSearch {
 public:
  ThresholdSearch(const TileScorer::Setting& setting, const EvaluateValidation& evaluate_validation)
      : setting_(setting),
        evaluate_validation_(evaluate_validation),
        classes_(*setting.config.data.classes),
        metric_(setting.config.postprocess.search.value_or("mpq_plus")) {}

  /// `start` with the best of nine values of this threshold for each class; or with one value for all, if that is
  /// better.
  [[nodiscard]] Recipe improve(const Recipe& start, Threshold threshold) const {
    std::vector<Recipe> tried(9, start);
    for (size_t i = 0; i < tried.size(); ++i)
      (tried[i].*threshold).assign(classes_.size(), static_cast<double>(i + 1) / 10);
    const std::vector<Json> scores = score_each(tried);

    Recipe best = start;
    (best.*threshold).assign(classes_.size(), (start.*threshold)[0]);
    for (size_t k = 0; k < classes_.size(); ++k) {
      if (const auto winner = best_for_class(scores, classes_[k]))
        (best.*threshold)[k] = (tried[*winner].*threshold)[k];
    }

    // Classes compete for pixels, so what is best for each can be worse together than one value for all.
    double best_score = score_each({best})[0].at(metric_);
    for (size_t i = 0; i < tried.size(); ++i) {
      const double score = scores[i].at(metric_);
      if (score > best_score) {
        best_score = score;
        best = tried[i];
      }
    }
    return best;
  }

 private:
  /// The validation metrics of each recipe, from one pass of the network.
  [[nodiscard]] std::vector<Json> score_each(const std::vector<Recipe>& recipes) const {
    const TileScorer scorer(setting_, recipes);
    const TensorMap rows = evaluate_validation_(scorer);

    std::vector<Json> scores(recipes.size());
    for (int64_t i = 0; i < std::ssize(recipes); ++i) scores[i] = scorer.score_recipe(rows, i);
    return scores;
  }

  /// The first of the `scores` that is best for this class; none if all are 0. Where the metric is not measured by
  /// class, the overall one counts.
  [[nodiscard]] std::optional<size_t> best_for_class(const std::vector<Json>& scores, const std::string& name) const {
    std::optional<size_t> winner;
    double best = 0;
    for (size_t i = 0; i < scores.size(); ++i) {
      const double score = scores[i].at("by_class").at(name).value(metric_, scores[i].at(metric_).get<double>());
      if (score > best) {
        best = score;
        winner = i;
      }
    }
    return winner;
  }

  const TileScorer::Setting& setting_;
  const EvaluateValidation& evaluate_validation_;
  const std::vector<std::string>& classes_;
  std::string metric_;
};

}  // namespace

Tuned search_thresholds(const TileScorer::Setting& setting, const EvaluateValidation& evaluate_validation) {
  const PostprocessConfig& given = setting.config.postprocess;
  const ThresholdSearch search(setting, evaluate_validation);
  Recipe recipe = given.recipe();
  Json chosen;

  if (!given.foreground) {
    recipe = search.improve(recipe, &Recipe::foreground);
    chosen["foreground"] = recipe.foreground;
  }
  if (!given.marker) {
    recipe = search.improve(recipe, &Recipe::marker);
    chosen["marker"] = recipe.marker;
  }
  return {.config = {{"postprocess", chosen}}, .scorer = std::make_shared<TileScorer>(setting, std::vector{recipe})};
}

}  // namespace lockstep::nuclei
