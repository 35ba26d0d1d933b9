"""The CPU's own kernels as a user meets them: the option, the cores, and what a resumed run says."""

import os
import re
import shutil

import pytest
from images import save_arrays
from program import REPOSITORY, assert_same_run, records, run, train


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Wide enough for Winograd's method, in two micro-batches, and with no number of threads."""
    return {
        "task": "classification",
        "data": {"path": str(save_arrays(tmp_path_factory.mktemp("data"), 16, train=48)), "split": "none"},
        "model": {"name": "resnet10", "width": 16},
        "schedule": {"duration": "6 steps"},
        "train": {"batch_size": 16, "micro_batch_size": 8, "duration": "6 steps"},
        "log.every": "1 step",
    }


@pytest.fixture(scope="module")
def usual(tmp_path_factory, wide):
    return train(tmp_path_factory.mktemp("usual"), wide)


def on_cores(count):
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < count:
        pytest.skip(f"this needs {count} cores")
    return {"preexec_fn": lambda: os.sched_setaffinity(0, cores[:count])}


def test_one_rank_uses_every_core_and_gives_the_bits_of_two(tmp_path, wide):
    alone = run("train", wide, "--out", tmp_path / "alone", **on_cores(2)).stderr
    assert "1 rank, 2 threads each" in alone
    pair = run("train", wide, "--out", tmp_path / "pair", "--ranks", 2, **on_cores(2)).stderr
    assert "2 ranks, 1 thread each" in pair
    assert_same_run(tmp_path / "alone", tmp_path / "pair")


def test_a_number_of_threads_is_a_limit(wide):
    assert "1 rank, 1 thread each" in run("check", wide, "train.threads=1").stderr


def test_the_same_kernels_resume_exactly_and_in_silence(tmp_path, wide, usual):
    train(tmp_path, wide, {"train.duration": "2 steps"})
    assert "bits will differ" not in run("train", wide, "--out", tmp_path, "--ranks", 2).stderr
    assert_same_run(tmp_path, usual)


def test_the_option_turns_the_kernels_off(tmp_path, wide, usual):
    said = run("train", wide, "train.cpu_kernels=false", "--profile", "--out", tmp_path).stderr
    assert "LibTorch's kernels" in said
    assert not re.search(r"lockstep::\w+\"|Cpu[A-Z]", (tmp_path / "profile.json").read_text())
    assert records(tmp_path)[0]["loss"] == pytest.approx(records(usual)[0]["loss"], rel=5e-5)


def test_a_processor_without_vectors_trains_too_and_a_resume_names_the_change(tmp_path, wide, usual):
    plain = {"env": os.environ | {"ATEN_CPU_CAPABILITY": "default"}}
    assert "portable kernels" in run("train", wide, {"train.duration": "2 steps"}, "--out", tmp_path, **plain).stderr
    assert records(tmp_path)[0]["loss"] == pytest.approx(records(usual)[0]["loss"], rel=5e-5)
    said = run("train", wide, "--out", tmp_path).stderr
    assert ("for portable and are now" in said) == ("portable kernels" not in said)


def test_a_run_of_the_first_release_says_that_its_last_bits_change(tmp_path):
    stored = REPOSITORY / "tests/stored/classification-1"
    folder = shutil.copytree(stored / "run", tmp_path / "run")
    said = run("train", {"data.path": stored / "data.npz", "train.duration": "5 steps"}, "--out", folder).stderr
    assert "the CPU kernels were those of an earlier lockstep" in said
    assert "resumed at step 4" in said
