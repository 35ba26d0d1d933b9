// The scaffold split of MoleculeNet and OGB: the commonest ring systems are trained on, and the rarest are tested on.
#pragma once

#include "data/data_config.h"
#include "data/dataset.h"

namespace lockstep {

/// Whether all of these samples are molecules with a known scaffold.
bool have_scaffolds(const std::vector<Sample>& samples, const SampleIds& ids);

/// Moves `data.val_fraction` and `test_fraction` of the training split into the other two splits. `groups` are the
/// `tied_sets` of the training split, largest first.
void cut_by_scaffold(const DataConfig& config, const std::vector<Sample>& samples, const std::vector<SampleIds>& groups,
                     double test_fraction, Splits& splits);

}  // namespace lockstep
