#include "data/target_checks.h"

#include "core/error.h"
#include "core/text.h"

namespace lockstep {

std::vector<std::string> targets_without_values(const Tensor& values, const std::vector<std::string>& names) {
  const Tensor has_values = values.isfinite().any(0);
  std::vector<std::string> empty;
  for (int64_t target = 0; target < has_values.size(0); ++target) {
    if (!has_values[target].item<bool>()) empty.push_back(names.at(target));
  }
  return empty;
}

void require_learnable_targets(const Tensor& values, const std::vector<std::string>& names, bool legacy) {
  const std::vector<std::string> empty = targets_without_values(values, names);
  if (empty.size() == names.size()) throw InputError("no training sample has a value for {}", list_some(empty, 8));
  if (!empty.empty() && !legacy) {
    throw InputError("no training sample has a value for {}, so it cannot be learnt; name the others in data.targets",
                     list_some(empty, 8));
  }
}

void require_scorable_targets(const Tensor& values, const std::string& metric, Split split) {
  if (!values.isfinite().any().item<bool>()) throw InputError("the {} split has no labels", name_of(split));
  if (metric != "r2") return;

  const Tensor varies = values.nan_to_num(-INFINITY).amax(0) > values.nan_to_num(INFINITY).amin(0);
  if (!varies.any().item<bool>())
    throw InputError("no target varies within the {} split, so r2 is undefined; set eval.metric=rmse", name_of(split));
}

}  // namespace lockstep
