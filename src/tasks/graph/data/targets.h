// What the targets are, and their values as numbers.
#pragma once

#include "tasks/graph/data/source.h"

namespace lockstep::graph {

enum class TargetType : uint8_t { kBinary, kMulticlass, kRegression };

/// Of 1 and 0 or -1, yes and no, true and false, active and inactive, positive and negative.
std::optional<bool> truth_of(const std::string& text);

/// Such as ">10", "(1.5)" or "1,234.5". A column of these is a target that needs cleaning, not text to pass over.
bool is_dressed_number(const std::string& cell);

/// Gives each record its class as its stratum, if there is one target and it may be a class.
void stratify(Source& source);

/// Settles `target_type` and `classes`, and refuses targets that do not fit them.
void settle_targets(DataOptions& options, const Source& source, bool legacy);

TargetType type_of(const DataOptions& options);

/// A record's targets: 0 or 1, the index of a class, or a value; NaN where missing. Throws the cause if one is none;
/// or with `bad_cells`, if others are known, makes it NaN and adds the cause there.
std::vector<double> target_values(const Labels& labels, const DataOptions& options, std::string* bad_cells = nullptr);

}  // namespace lockstep::graph
