#pragma once

#include <vector>

#include "data/data_config.h"
#include "data/dataset.h"

namespace lockstep {

/// Notes split options that contradict each other.
void check_split_options(const DataConfig& config);

/// Chooses `data.split` and `data.test_fraction` for the splits that the data has.
void settle_split_options(DataConfig& config, const std::vector<Sample>& samples, const Splits& given,
                          double usual_test_fraction);

/// The splits that `config` asks for, from those that the data `given` has. Each is in ascending order.
Splits make_splits(const DataConfig& config, const std::vector<Sample>& samples, Splits given);

/// The first `limit` of `ids`. If they are sorted by stratum, the first of each in turn, so that all are present.
SampleIds first_samples(const std::vector<Sample>& samples, SampleIds ids, int64_t limit);

}  // namespace lockstep
