// Works out from the labels whether the targets are binary, multiclass or regression, and converts labels to numbers.
#pragma once

#include "tasks/graph/data/source.h"

namespace lockstep::graph {

enum class TargetType : uint8_t { kBinary, kMulticlass, kRegression };

/// Reads a binary label: 1 and 0 or -1, yes and no, true and false, active and inactive, or positive and negative. The
/// result is empty for any other text.
std::optional<bool> truth_of(const std::string& text);

/// Whether a cell is a number with other marks, such as ">10", "(1.5)" or "1,234.5". A column of these is a target that
/// needs cleaning, not text to be ignored.
bool is_dressed_number(const std::string& cell);

/// Gives each record its class as its stratum, if there is one target and it looks like classes.
void stratify(Source& source);

/// Settles `target_type` and `classes`, and refuses targets that do not fit them.
void settle_targets(DataOptions& options, const Source& source, bool legacy);

TargetType type_of(const DataOptions& options);

/// A record's targets as numbers: 0 or 1, the index of a class, or a regression value. A missing one is NaN.
///
/// A cell that cannot be read is an InputError. But if `bad_cells` is given and the record has another target that is
/// known, the cell becomes NaN and `bad_cells` says why.
std::vector<double> target_values(const Labels& labels, const DataOptions& options, std::string* bad_cells = nullptr);

}  // namespace lockstep::graph
