// Slurm's notations, and asking it to run a job again.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lockstep::slurm {

/// Of a list such as "rack[0-1]_n[08-10,15],other".
std::string first_host(std::string_view list);

/// From packed counts such as "2(x3),1".
int64_t tasks_on_node(std::string_view counts, int64_t node);

/// Refuses outside a job. If Slurm says when the job's time is up, asks for a stop shortly before.
void prepare_to_requeue();

/// Puts this job back in the queue. Slurm then ends it.
void requeue();

}  // namespace lockstep::slurm
