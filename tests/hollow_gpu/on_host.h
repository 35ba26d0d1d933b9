#pragma once

#include "support/aten_call.h"

namespace hollow {

/// What a GPU's operator would return, worked out on the CPU. The arguments are on the host already.
aten_call::Values call_on_host(const c10::OperatorHandle& op, aten_call::Values arguments);

}  // namespace hollow
