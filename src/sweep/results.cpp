#include "sweep/results.h"

#include <ATen/ATen.h>

#include "core/console.h"
#include "core/text.h"

namespace lockstep::sweep {
namespace {

/// Turns a score into a key that sorts the best first, and a missing score last.
double sort_key(const Journal& journal, double score) {
  if (std::isnan(score)) return INFINITY;
  return journal.header().at("higher_is_better") ? -score : score;
}

/// Returns the numbers of each setting's trials, by the number of the setting.
std::map<int64_t, std::vector<int64_t>> trials_by_setting(const Journal& journal, const Space& space) {
  std::map<int64_t, std::vector<int64_t>> by_setting;
  for (const auto& [number, trial] : journal.trials()) {
    if (trial.status != "repeat") by_setting[number / space.replicates()].push_back(number);
  }
  return by_setting;
}

Setting summarise_setting(const Journal& journal, const Space& space, const std::vector<int64_t>& numbers) {
  Setting setting{.trials = numbers};
  setting.status = std::ssize(numbers) < space.replicates() ? "running" : "finished";

  std::vector<double> scores;
  for (const int64_t number : numbers) {
    const Trial& trial = journal.trials().at(number);

    // A pruned replicate outweighs finished ones, and any other status outweighs both.
    const bool outweighs = trial.status == "pruned" ? setting.status == "finished" : trial.status != "finished";
    if (outweighs) setting.status = trial.status;

    if (!std::isnan(trial.best)) scores.push_back(trial.best);
    for (const auto& [key, value] : trial.values.items()) {
      if (!space.replicates_over(key)) setting.values[key] = value;
    }
  }

  const at::Tensor all = at::tensor(scores, at::kDouble);
  setting.mean = all.mean().item<double>();
  if (scores.size() > 1) setting.deviation = all.std().item<double>();
  return setting;
}

}  // namespace

std::vector<Setting> rank_settings(const Journal& journal, const Space& space) {
  std::vector<Setting> settings;
  for (const auto& [number, trials] : trials_by_setting(journal, space)) {
    settings.push_back(summarise_setting(journal, space, trials));
  }

  std::ranges::stable_sort(settings, {}, [&](const Setting& setting) {
    return std::pair(!setting.has_result(), sort_key(journal, setting.mean));
  });
  return settings;
}

std::string describe_trial(const Journal& journal, int64_t number) {
  const Trial& trial = journal.trials().at(number);
  std::string text = fmt::format("trial {:<4} {:<9}", number, trial.status);
  if (!std::isnan(trial.best)) {
    const std::string metric = text_of(journal.header().at("metric"));
    text += fmt::format(" {} {:#.4g} in {:<3}", metric, trial.best, trial.scores.size());
  }

  if (!trial.cause.empty()) return text + " " + trial.cause.substr(0, trial.cause.find('\n'));

  for (const auto& [key, value] : trial.values.items()) text += fmt::format(" {}={}", key, text_of(value));
  return text;
}

std::string live_table(const Journal& journal, int64_t size) {
  constexpr size_t kRows = 12;

  // The running trials come first, and within each group the best.
  std::vector<int64_t> numbers(journal.trials().size());
  std::ranges::copy(journal.trials() | std::views::keys, numbers.begin());
  std::ranges::stable_sort(numbers, {}, [&](int64_t number) {
    const Trial& trial = journal.trials().at(number);
    return std::pair(trial.has_ended(), sort_key(journal, trial.best));
  });

  const auto ended = std::ranges::count_if(journal.trials() | std::views::values, &Trial::has_ended);
  std::string text = fmt::format("\n{} of {} trials have ended", ended, size);
  for (const int64_t number : numbers | std::views::take(kRows)) {
    text += "\n" + describe_trial(journal, number).substr(0, std::max(1, console::width()) - 1);
  }
  return text;
}

}  // namespace lockstep::sweep
