"""Runs the installed program as a user would, and reads what it writes."""

import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load, load_file

PROGRAM = Path(sys.executable).with_name("lockstep")
REPOSITORY = Path(__file__).parents[2]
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


def run(*arguments, status=0, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=DEADLINE, **options)
    assert done.returncode == status, done.stderr
    return done


def result(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def refusal(*arguments, **options):
    return run(*arguments, status=2, **options).stderr


def train(out, *arguments):
    run("train", *arguments, "--out", out)
    return out


def split_sizes(*arguments):
    """How many samples `check` finds in each split."""
    return {name: totals["samples"] for name, totals in result("check", *arguments)["splits"].items()}


def first_batches(config, steps=1):
    """What the model is given in each step's first micro-batch."""
    words = [REPOSITORY / "build/cmake/tests/first_batches", str(steps), *command(config)[1:]]
    done = subprocess.run(words, capture_output=True, timeout=DEADLINE)
    assert done.returncode == 0, done.stderr.decode()
    tensors = load(done.stdout).items()
    return [{k.split("/")[1]: v for k, v in tensors if k.startswith(f"{step}/")} for step in range(steps)]


def start(*arguments, **options):
    return subprocess.Popen(command(*arguments), stderr=subprocess.PIPE, text=True, **options)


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


def relative_error(actual, expected):
    """L2, over all tensors of two dicts."""
    assert actual.keys() == expected.keys()
    found, wanted = (torch.cat([side[name].double().flatten() for name in expected]) for side in (actual, expected))
    return ((found - wanted).norm() / wanted.norm().clamp_min(1e-300)).item()
