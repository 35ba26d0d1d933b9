// Finds the samples that belong together, such as the images of one patient, so that they all land in the same split.
#pragma once

#include "data/data_config.h"
#include "data/dataset.h"

namespace lockstep {

/// Sets the group of each sample in `ids` from its path, unless a table has already given it one. The group is what
/// the pattern in `data.group` matches. If that option is not set and `guess` is true, it is a part such as
/// `patient12`, provided that most paths have one.
///
/// Returns a description of what the samples are grouped by, or an empty string if their paths were not used.
std::string group_by_paths(const DataConfig& config, bool guess, const SampleIds& ids, std::vector<Sample>& samples);

/// Like `group_by_paths`, for data other than the config's. It is no error if the pattern matches nothing there.
void group_where_possible(const DataConfig& config, const SampleIds& ids, std::vector<Sample>& samples);

/// Returns the group that a table's cell names, so that 7, 7.0 and 007 are the same group.
std::string plain_group(const std::string& cell);

/// What ties samples together, in addition to a shared group or a shared source.
struct Ties {
  bool copies = true;
  bool scaffolds = false;
};

/// Partitions `pool` into the smallest sets that keep all tied samples together.
///
/// With `ties.scaffolds` the largest set comes first, and among equal ones the one whose first sample is later.
/// Otherwise the sets are ordered by the name of their group or source, and then by their first sample.
std::vector<SampleIds> tied_sets(const std::vector<Sample>& samples, const SampleIds& pool, Ties ties);

}  // namespace lockstep
