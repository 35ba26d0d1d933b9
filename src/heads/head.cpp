#include "heads/head.h"

#include "task/task.h"

namespace lockstep {

TensorMap Head::combine(const std::vector<TensorMap>& members) const {
  TensorMap rows = average_outputs(members);
  rows.erase("loss");
  return rows;
}

}  // namespace lockstep
