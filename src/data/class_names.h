// Checks on the names of classes, shared by all tasks that have them. They catch typos before training starts.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/config/section.h"

namespace lockstep {

/// If the `classes` option is set, reports an error at `place` unless it has at least `least` names and no repeats.
void check_class_names(const Scope& place, const Auto<std::vector<std::string>>& classes, size_t least);

/// Returns `name` in lower case, without spaces, hyphens and underscores.
std::string plain_spelling(const std::string& name);

/// Warns of the classes whose count in the training split is 0.
void warn_of_absent_classes(const std::vector<std::string>& classes, const std::vector<int64_t>& counts);

/// Throws if two of the classes that were found in the data have the same `plain_spelling`.
void refuse_misspelt_classes(const std::vector<std::string>& classes);

/// How often a table's column has one value, and the first place that has it.
struct ClassTally {
  int64_t count = 0;
  std::string first_place;
};

/// Throws if a few values occur in only one row each and all the others are common, since those are most likely typos.
void refuse_stray_classes(const std::map<std::string, ClassTally>& tallies);

}  // namespace lockstep
