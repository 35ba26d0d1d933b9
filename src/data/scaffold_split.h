// The scaffold split of MoleculeNet and OGB: the commonest ring systems are trained on, and the rarest are tested on.
#pragma once

#include "data/data_config.h"
#include "data/dataset.h"

namespace lockstep {

bool have_scaffolds(const std::vector<Sample>& samples, const SampleIds& ids);

/// The samples of each scaffold: the largest group first, and among equals the one that starts later.
std::vector<SampleIds> scaffold_groups(const std::vector<Sample>& samples, const SampleIds& pool);

/// Moves `data.val_fraction` and `test_fraction` of the training split into the other two.
void cut_by_scaffold(const DataConfig& config, const std::vector<Sample>& samples, double test_fraction,
                     Splits& splits);

}  // namespace lockstep
