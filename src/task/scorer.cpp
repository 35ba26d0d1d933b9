#include "task/scorer.h"

namespace lockstep {

Rescorer rescore_drawn_rows(TensorMap rows, std::function<Json(const TensorMap&)> score) {
  return [rows = std::move(rows), score = std::move(score)](Draws draws) {
    std::vector<int64_t> drawn;
    for (int64_t sample = 0; sample < std::ssize(draws); ++sample) drawn.insert(drawn.end(), draws[sample], sample);

    const Tensor index = at::tensor(drawn);
    return score(
        map_tensors(rows, [&](const Tensor& all) { return all.size(0) == 0 ? all : all.index_select(0, index); }));
  };
}

Rescorer Scorer::rescorer(const TensorMap& rows) const {
  return rescore_drawn_rows(rows, [this](const TensorMap& drawn) { return score(drawn); });
}

}  // namespace lockstep
