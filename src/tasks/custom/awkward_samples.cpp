#include "tasks/custom/awkward_samples.h"

#include "core/error.h"

namespace lockstep::custom {

AwkwardSamples::AwkwardSamples(const std::vector<program::Input>& fields, int64_t samples) {
  for (const program::Input& field : fields) {
    if (at::isFloatingType(field.type)) gaps_[field.name] = at::zeros(samples, at::kBool);
    if (field.type == at::kLong) extremes_[field.name] = at::zeros({samples, 2}, at::kLong);
  }
}

void AwkwardSamples::note(const TensorMap& batch, int64_t first) {
  for (const auto& [name, values] : batch) {
    if (values.numel() == 0) continue;
    const Tensor rows = values.view({values.size(0), -1});
    if (gaps_.contains(name)) gaps_.at(name).narrow(0, first, rows.size(0)).copy_(~rows.isfinite().all(1));
    if (extremes_.contains(name))
      extremes_.at(name).narrow(0, first, rows.size(0)).copy_(at::stack({rows.amin(1), rows.amax(1)}, 1));
  }
}

std::map<int64_t, std::string> AwkwardSamples::find_problems(const TrySample& try_sample) const {
  Problems problems;
  try_gaps(try_sample, problems);
  for (const std::string& field : extremes_ | std::views::keys) {
    for (const bool greatest : {false, true}) try_extremes(field, greatest, try_sample, problems);
  }
  return problems;
}

/// Samples with gaps in the same fields share the fate of the first of them.
void AwkwardSamples::try_gaps(const TrySample& try_sample, Problems& problems) const {
  std::map<int64_t, std::vector<std::string>> fields_by_place;
  for (const auto& [field, has_gap] : gaps_) {
    const Tensor places = has_gap.nonzero();
    for (const int64_t place : std::span(places.const_data_ptr<int64_t>(), places.numel()))
      fields_by_place[place].push_back(field);
  }

  std::map<std::vector<std::string>, std::string> outcomes;
  for (const auto& [place, fields] : fields_by_place) {
    if (!outcomes.contains(fields)) outcomes[fields] = try_sample(place);
    if (!outcomes[fields].empty())
      problems[place] =
          fmt::format("it has NaN or infinity in {}, and {}", fmt::join(fields, " and "), outcomes[fields]);
  }
}

/// Goes inwards from the most extreme value, until a sample works.
void AwkwardSamples::try_extremes(const std::string& field, bool greatest, const TrySample& try_sample,
                                  Problems& problems) const {
  constexpr int kMostTries = 50;
  const auto [values, places] =
      extremes_.at(field).select(1, greatest ? 1 : 0).sort(/*stable=*/true, /*dim=*/0, /*descending=*/greatest);
  const auto value_at = values.accessor<int64_t, 1>();
  const auto place_at = places.accessor<int64_t, 1>();

  // A sample may fail for the sake of another field. So a value is blamed, and its further samples are not tried, only
  // when a few that have it have all failed.
  constexpr int kEnoughToBlame = 3;
  std::string outcome;
  for (int64_t i = 0, tries = 0, failures = 0; i < values.numel(); ++i) {
    if (i > 0 && value_at[i] != value_at[i - 1]) failures = 0;
    if (problems.contains(place_at[i])) continue;

    if (failures < kEnoughToBlame) {
      if (++tries > kMostTries) return;
      outcome = try_sample(place_at[i]);
      if (outcome.empty()) return;
      ++failures;
    }
    problems[place_at[i]] = outcome;
  }
}

}  // namespace lockstep::custom
