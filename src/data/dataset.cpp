#include "data/dataset.h"

namespace lockstep {

const char* name_of(Split split) { return std::array{"train", "val", "test"}.at(static_cast<size_t>(split)); }

SampleIds Splits::all() const {
  SampleIds result;
  for (const SampleIds& part : ids) result.insert(result.end(), part.begin(), part.end());
  return result;
}

}  // namespace lockstep
