// The reference of all options, for people: what `lockstep options` prints, and the page docs/options.md.
#pragma once

#include <string>
#include <vector>

#include "core/config/scope.h"

namespace lockstep {

/// The task that an option belongs to; empty if every task has it.
std::string task_of(const Declaration& option);

std::string options_as_text(const std::vector<Declaration>& options);

/// First the options that every task has, and then each task's own.
std::string options_as_markdown(const std::vector<Declaration>& options);

}  // namespace lockstep
