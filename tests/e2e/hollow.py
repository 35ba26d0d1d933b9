"""Runs the installed program on the hollow GPU of tests/hollow_gpu, and reads its log."""

import functools
import itertools
import os
import tempfile
from pathlib import Path

import pytest
from program import TOOLS, run

LIBRARY = TOOLS / "libhollow_gpu.so"

needs_hollow_gpu = pytest.mark.skipif(not LIBRARY.exists(), reason="this torch has no CUDA")


def on_gpu(*arguments, status=0, afresh=False, **settings):
    """Each setting becomes a variable HOLLOW_GPU_*. The result has the lines of the log as `log`."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.touch()
        variables = {f"HOLLOW_GPU_{name.upper()}": str(value) for name, value in (settings | {"log": log}).items()}
        variables |= {"LD_PRELOAD": str(LIBRARY), "TMPDIR": folder, "LD_LIBRARY_PATH": ""}
        if "fault" in settings:  # A broken GPU is another GPU than the one whose pass is cached.
            variables["LOCKSTEP_CACHE"] = folder
        inherited = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
        done = run(*arguments, status=status, afresh=afresh, env=inherited | variables)
        done.log = log.read_text().splitlines()
    assert lines(done.log, "illegal") == []
    return done


def without_computing(*arguments, **settings):
    """For steps of any size. No kernel could pass its check here, so a pass is cached first."""
    cache_a_pass()
    return on_gpu(*arguments, computes=0, **settings)


@functools.cache
def cache_a_pass():
    on_gpu("doctor")


def lines(log, kind):
    """What follows the first word, in the lines that begin with `kind`."""
    return [rest for first, _, rest in (line.partition(" ") for line in log) if first == kind]


def steps_of(log):
    """The log, cut after each update. A replay does not name its kernels, but an update's graph is the smallest."""
    smallest = f"replay {min(map(int, lines(log, 'replay')))}"
    ends = [place for place, line in enumerate(log) if line == smallest]
    return [log[first + 1 : last + 1] for first, last in itertools.pairwise(ends)]


def warnings_of(done):
    return [line for line in done.stderr.splitlines() if line.startswith("warning:")]
