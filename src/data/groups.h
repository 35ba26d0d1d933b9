// Which samples belong together, and so must lie on one side of every cut.
#pragma once

#include "data/data_config.h"
#include "data/dataset.h"

namespace lockstep {

/// Gives the samples in `ids` their groups from their paths, unless a table has given them: by the pattern in
/// `data.group`, or with `guess` by a part such as `patient12` that most paths have. Returns what they are grouped by,
/// or nothing if that is not their paths.
std::string group_by_paths(const DataConfig& config, bool guess, const SampleIds& ids, std::vector<Sample>& samples);

/// The same for other data than the config's, in which the pattern may find nothing.
void group_where_possible(const DataConfig& config, const SampleIds& ids, std::vector<Sample>& samples);

/// The group that a table's cell names. One program writes 7 where another writes 7.0 or 007.
std::string plain_group(const std::string& cell);

/// What ties samples together, beside their groups and their sources.
struct Ties {
  bool copies = true;
  bool scaffolds = false;
};

/// The sets into which `pool` falls when all that is tied stays together. With scaffolds the largest comes first, and
/// among equals the one that starts later. Otherwise they are in the order of their groups' names, or of their samples.
std::vector<SampleIds> tied_sets(const std::vector<Sample>& samples, const SampleIds& pool, Ties ties);

}  // namespace lockstep
