// Parses Slurm's lists of nodes and tasks, and asks Slurm to run a job again.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lockstep::slurm {

/// Returns the first host of a node list. That of "rack[0-1]_n[08-10,15],other" is "rack0_n08".
std::string first_host(std::string_view list);

/// Returns one node's entry in packed counts. "2(x3),1" means two tasks on nodes 0 to 2, and one on node 3.
int64_t tasks_on_node(std::string_view counts, int64_t node);

/// Throws outside a Slurm job. If Slurm says when the job's time is up, this requests a stop shortly before then.
void prepare_to_requeue();

/// Puts this job back in the queue. Slurm then ends it.
void requeue();

}  // namespace lockstep::slurm
