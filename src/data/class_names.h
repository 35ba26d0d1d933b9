// Checks that every task with named classes makes.
#pragma once

#include <string>
#include <vector>

#include "core/config/section.h"

namespace lockstep {

/// Complains of a given `classes` option unless it has at least `least` names, each once.
void check_class_names(const Scope& place, const Auto<std::vector<std::string>>& classes, size_t least);

/// `name` without case, spaces, hyphens and underscores.
std::string plain_spelling(const std::string& name);

/// Warns of classes that differ only in spelling, and of those whose count in the training split is 0.
void warn_of_odd_classes(const std::vector<std::string>& classes, const std::vector<int64_t>& counts);

}  // namespace lockstep
