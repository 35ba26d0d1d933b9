"""Runs the installed program as a user would, and reads what it writes."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from fork_server import ForkedProcess
from lockstep import native
from safetensors.torch import load, load_file

UNPACKED = os.environ.get("LOCKSTEP_UNPACKED")  # The program, where scripts/gpu-check has only a wheel and no build.
PROGRAM = Path(UNPACKED or Path(sys.executable).with_name("lockstep"))
REPOSITORY = Path(__file__).parents[2]
TOOLS = REPOSITORY / "build/cmake/tests"
SHARED = REPOSITORY.parent / "shared"
DEADLINE = 300
UNTRAINED = {"train.duration": "0 steps"}

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is not there")


def command(*arguments):
    """A dict stands for KEY=VALUE overrides."""
    words = [str(PROGRAM)]
    for argument in arguments:
        if isinstance(argument, dict):
            words += [f"{k}={v if isinstance(v, str | Path) else json.dumps(v)}" for k, v in argument.items()]
        else:
            words.append(str(argument))
    return words


def start(*arguments, afresh=False, env=None, **options):
    """Starts the program, with the options of `subprocess.Popen`. Its `communicate` returns what it printed.

    Usually the native program comes from a fork server, with the environment that the `lockstep` command would give it.
    With `afresh`, or with a limit that must hold from the start, the command itself runs, and so do its ranks.
    """
    words = command(*arguments)
    if afresh or UNPACKED or "preexec_fn" in options:
        return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=env, **options)
    environment = {"LOCKSTEP_PYTHON": sys.executable} | dict(env or os.environ)
    return ForkedProcess([native.PROGRAM, *words[1:]], env=environment, **options)


def completed(process):
    """Waits for a process, and ends it if it takes too long."""
    try:
        stdout, stderr = process.communicate(timeout=DEADLINE)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(*arguments, status=0, **options):
    done = completed(start(*arguments, **options))
    assert done.returncode == status, done.stderr
    return done


def run_tool(name, *arguments, given=b""):
    """Runs one of the test programs that CMake builds on these bytes, and returns the tensors that it writes."""
    done = completed(ForkedProcess([TOOLS / name, *command(*arguments)[1:]], env=os.environ, given=given, text=False))
    assert done.returncode == 0, done.stderr.decode()
    return load(done.stdout)


def result(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def refusal(*arguments, **options):
    return run(*arguments, status=2, **options).stderr


def train(out, *arguments, **options):
    run("train", *arguments, "--out", out, **options)
    return out


def split_sizes(*arguments):
    """How many samples `check` finds in each split."""
    return {name: totals["samples"] for name, totals in result("check", *arguments, "--quick")["splits"].items()}


def first_batches(config, steps=1):
    """What the model is given in each step's first micro-batch."""
    batches = [{} for _ in range(steps)]
    for key, tensor in run_tool("first_batches", steps, config).items():
        step, name = key.split("/")[:2]
        batches[int(step)][name] = tensor
    return batches


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def wait_for_checkpoint(job, folder, step=0):
    wait_until(lambda: job.poll() is not None or max(checkpoint_steps(folder), default=-1) >= step)
    assert job.poll() is None, job.communicate()[1]


def children_of(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


def checkpoint_steps(folder):
    return sorted(int(path.name[5:]) for path in folder.glob("checkpoints/step-*") if not path.suffix)


def records(folder, split=None):
    """metrics.jsonl, without timings."""
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return [
        {key: value for key, value in line.items() if key not in ("samples_per_second", "data_wait")}
        for line in lines
        if split in (None, line["split"])
    ]


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def all_tensors(folder):
    """The result files and the whole last checkpoint."""
    last = folder / f"checkpoints/step-{checkpoint_steps(folder)[-1]}"
    files = [*folder.glob("*.safetensors"), *folder.glob("k-best/*"), *last.rglob("*.safetensors")]
    return {f"{file.relative_to(folder)}:{name}": tensor for file in files for name, tensor in load_file(file).items()}


def assert_same_run(actual, expected):
    """Bit for bit: all weights and state, every record once, the best step and the test score."""
    found, wanted = all_tensors(actual), all_tensors(expected)
    assert wanted and found.keys() == wanted.keys()
    assert [name for name in wanted if found[name].numpy().tobytes() != wanted[name].numpy().tobytes()] == []
    assert records(actual) == records(expected)
    for key in ("status", "step", "best", "test", "samples", "averages"):
        assert summary(actual)[key] == summary(expected)[key]


def nearly(value, rel=1e-6):
    """`pytest.approx` for nested results."""
    if isinstance(value, dict):
        return {key: nearly(item, rel) for key, item in value.items()}
    if isinstance(value, list):
        return [nearly(item, rel) for item in value]
    return pytest.approx(value, rel=rel) if isinstance(value, float) else value


def relative_error(actual, expected):
    """L2, over all tensors of two dicts."""
    assert actual.keys() == expected.keys()
    found, wanted = (torch.cat([side[name].double().flatten() for name in expected]) for side in (actual, expected))
    return ((found - wanted).norm() / wanted.norm().clamp_min(1e-300)).item()
