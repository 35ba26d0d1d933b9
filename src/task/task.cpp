#include "task/task.h"

namespace lockstep {

TensorMap average_outputs(const std::vector<TensorMap>& members) {
  std::vector<Tensor> outputs(members.size());
  std::ranges::transform(members, outputs.begin(), [](const TensorMap& rows) { return rows.at("output"); });
  const auto [deviation, mean] = at::std_mean(at::stack(outputs), /*dim=*/0, /*unbiased=*/false);

  TensorMap rows = members[0];
  rows["output"] = mean;
  rows["spread"] = deviation;
  return rows;
}

}  // namespace lockstep
