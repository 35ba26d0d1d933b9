// Decides what the report of one training run shows.
#pragma once

#include "report/metrics_reader.h"

namespace lockstep {

/// Writes a run's report.html from the files in its folder. A page that is `live` reloads itself.
void write_run_page(const fs::path& folder, const MetricsReader& metrics, bool live);

}  // namespace lockstep
