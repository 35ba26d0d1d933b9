// Checks that every task with named classes makes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/config/section.h"

namespace lockstep {

/// Complains of a given `classes` option unless it has at least `least` names, each once.
void check_class_names(const Scope& place, const Auto<std::vector<std::string>>& classes, size_t least);

/// `name` without case, spaces, hyphens and underscores.
std::string plain_spelling(const std::string& name);

/// Warns of the classes whose count in the training split is 0.
void warn_of_absent_classes(const std::vector<std::string>& classes, const std::vector<int64_t>& counts);

/// For classes that were found in the data: refuses two that differ only in spelling.
void refuse_misspelt_classes(const std::vector<std::string>& classes);

/// How often a table's column has one value, and the first place that has it.
struct ClassTally {
  int64_t count = 0;
  std::string first_place;
};

/// Refuses a value that only one row has when all the others are common, since it is most likely a slip.
void refuse_stray_classes(const std::map<std::string, ClassTally>& tallies);

}  // namespace lockstep
