// The scaffold split of MoleculeNet and OGB: the commonest ring systems are trained on, and the rarest are tested on.
#pragma once

#include "data/data_config.h"
#include "data/dataset.h"

namespace lockstep {

bool have_scaffolds(const std::vector<Sample>& samples, const SampleIds& ids);

/// Moves `data.val_fraction` and `test_fraction` of the training split into the other two. `groups` are its
/// `tied_sets`.
void cut_by_scaffold(const DataConfig& config, const std::vector<Sample>& samples, const std::vector<SampleIds>& groups,
                     double test_fraction, Splits& splits);

}  // namespace lockstep
