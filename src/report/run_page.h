#pragma once

#include "report/metrics_reader.h"

namespace lockstep {

/// Writes a run's report.html from the files in its folder.
void write_run_page(const fs::path& folder, const MetricsReader& metrics, bool live);

}  // namespace lockstep
