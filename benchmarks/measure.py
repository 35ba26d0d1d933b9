"""What is measured of each contender, and the parts of that which they share."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

WARM_UPS = 2  # Timings that are not counted. The heap of a CPU process grows for a few steps.
TIMINGS = 5
PROFILED_STEPS = 5

# PyTorch's best settings for the CPU. By default malloc gives large tensors back to the system, and each step then pays
# for their page faults. With these it keeps them, in huge pages.
TUNED_MALLOC = {"GLIBC_TUNABLES": f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**40}"}


@dataclass
class Figures:
    steps: list[float]  # Seconds a step, in each timing.
    first_step: float | None  # Seconds from the start of the process to the end of its first step, if it ran alone.
    kernels: float | None  # Seconds of GPU kernels in a step.
    peak_bytes: float | None  # What was reserved on the GPU; without one, the resident memory of the process.


def pooled(turns: Sequence[Figures]) -> Figures:
    """The timings of all turns, and the rest from the one that started soonest: for torch.compile, from its cache."""
    soonest = min(turns, key=lambda turn: turn.first_step or 0)
    return replace(soonest, steps=[seconds for turn in turns for seconds in turn.steps])


def kernel_seconds(trace: Path) -> float:
    events = json.loads(trace.read_text())["traceEvents"]
    return (
        float(sum(e["dur"] for e in events if e.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")))
        / 1e6
        / PROFILED_STEPS
    )


# Linux starts a process's peak at that of its parent. So a small process stands between, and prints its child's peak.
WITH_PEAK = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(f"\\n{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}")
sys.exit(status)
"""


def run_to_end(words: list[str], variables: dict[str, str] | None = None) -> tuple[str, int]:
    """All that it printed, and the most bytes that it had resident."""
    done = subprocess.run(
        [sys.executable, "-c", WITH_PEAK, *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | (variables or {}),
    )
    printed, _, kilobytes = done.stdout.rstrip().rpartition("\n")
    if done.returncode != 0:
        sys.exit(printed)
    return printed, 1024 * int(kilobytes)
