"""A run is a function of its config: not of kills, stops, ranks or loader threads."""

import itertools
import os
import random
import signal
import time

import numpy as np
import pytest
import torch
from images import make_images, tiny
from program import (
    DEADLINE,
    all_tensors,
    assert_same_run,
    checkpoint_steps,
    children_of,
    first_batches,
    records,
    relative_error,
    run,
    start,
    summary,
    train,
    wait_for_checkpoint,
)
from safetensors.torch import load_file

EVERY_STEP = {"checkpoint.every": "1 step"}


@pytest.mark.quick
def test_the_fixture_learns_and_depends_on_each_random_part(tmp_path, full, unbroken):
    assert summary(unbroken)["best"]["value"] > 0.8
    losses = [record["loss"] for record in records(unbroken, "train")]
    for number, change in enumerate([{"seed": 1}, {"augment": []}, {"model.dropout": 0}]):
        assert records(train(tmp_path / str(number), full | change), "train")[0]["loss"] != losses[0]


@pytest.mark.parametrize("ranks", [2, 3, 4, 5])
def test_any_number_of_ranks_gives_the_same_bits(tmp_path, full, unbroken, ranks):
    assert_same_run(train(tmp_path, full, "--ranks", ranks, afresh=ranks == 2), unbroken)


def test_loading_does_not_change_the_bits(tmp_path, full, unbroken):
    assert_same_run(train(tmp_path, full, {"data.resident": False, "data.workers": 4, "train.run_ahead": 3}), unbroken)


@pytest.mark.quick
def test_killed_again_and_again_on_changing_ranks(tmp_path, full, unbroken):
    pauses = random.Random(0)
    for step, ranks in [(1, 2), (6, 1), (10, 3), (13, 1), (19, 2)]:
        job = start("train", full, EVERY_STEP, "--out", tmp_path, "--ranks", ranks, start_new_session=True)
        wait_for_checkpoint(job, tmp_path, step)
        time.sleep(pauses.uniform(0, 0.02))
        os.killpg(job.pid, signal.SIGKILL)
        job.communicate()
    assert summary(tmp_path)["status"] == "running"
    assert "resumed at step" in run("train", full, "--out", tmp_path, "--ranks", 4).stderr
    assert_same_run(tmp_path, unbroken)


def test_killed_twenty_times_while_saving_every_step(tmp_path, full, unbroken):
    pauses = random.Random(1)
    for step in range(1, 21):
        job = start("train", full, EVERY_STEP, "--out", tmp_path)
        wait_for_checkpoint(job, tmp_path, step)
        time.sleep(pauses.uniform(0, 0.005))
        job.kill()
        assert "damaged" not in job.communicate()[1]
    assert_same_run(train(tmp_path, full), unbroken)


def test_crops_differ_by_sample_and_by_epoch(tmp_path):
    np.save(tmp_path / "images.npy", make_images(1, 40)[0].repeat(16, 0))
    np.save(tmp_path / "labels.npy", np.arange(16) % 2)
    config = tiny(tmp_path) | {"augment": ["random_resized_crop"], "data.split": "none", "train.batch_size": 16}
    assert len(torch.cat([batch["images"] for batch in first_batches(config, 2)]).unique(dim=0)) == 32


@pytest.mark.quick
@pytest.mark.parametrize(("number", "target"), [(signal.SIGTERM, "launcher"), (signal.SIGUSR1, "rank 1")])
def test_a_signal_saves_and_the_same_command_continues(tmp_path, full, unbroken, number, target):
    arguments = ("train", full, EVERY_STEP, {"train.run_ahead": 2}, "--out", tmp_path, "--ranks", 2)
    job = start(*arguments)
    wait_for_checkpoint(job, tmp_path, 3)
    os.kill(job.pid if target == "launcher" else children_of(job)[1], number)
    assert "the same command continues" in job.communicate(timeout=DEADLINE)[1]
    assert job.returncode == 75
    assert (summary(tmp_path)["status"], summary(tmp_path)["step"]) == ("stopped", checkpoint_steps(tmp_path)[-1])
    run(*arguments)
    assert_same_run(tmp_path, unbroken)


def test_a_run_made_longer_equals_one_that_long_from_the_start(tmp_path, full, unbroken):
    for steps in (0, 1, 10, 13, 29, 30):
        train(tmp_path, full | {"train.duration": f"{steps} steps"}, "--ranks", 2)
    assert_same_run(tmp_path, unbroken)


def test_the_loss_scale_and_its_counter_return(tmp_path, full):
    config = full | {
        "train.precision": "fp16",
        "train.loss_scale": 2**18,
        "train.loss_scale_interval": 4,
        "train.duration": "16 steps",
        "log.every": "1 step",
    }
    whole = train(tmp_path / "whole", config)
    scales = [record["loss_scale"] for record in records(whole, "train")]
    assert {after / before for before, after in itertools.pairwise(scales)} == {0.5, 1, 2}
    assert summary(whole)["skipped_steps"] == 0  # Finding the scale does not count towards the limit.
    train(tmp_path / "parts", config | {"train.duration": "7 steps"})
    assert_same_run(train(tmp_path / "parts", config), whole)


def test_early_stopping_returns_and_all_ranks_stop_together(tmp_path, full):
    config = full | {"eval.patience": 2, "eval.every": "2 steps", "optimizer.lr": 0}
    whole = train(tmp_path / "whole", config)
    assert summary(whole)["stopped_early"]
    assert summary(whole)["step"] == summary(whole)["best"]["step"] + 3 * 2
    train(tmp_path / "parts", config | {"train.duration": "5 steps"})
    assert_same_run(train(tmp_path / "parts", config, "--ranks", 2), whole)


@pytest.fixture(scope="module")
def one_step(tmp_path_factory, full):
    config = full | {"train.duration": "1 step", "schedule": "constant"}
    return config, train(tmp_path_factory.mktemp("one-step"), config)


def velocity(folder):
    """After one step, the gradient."""
    return {name: tensor for name, tensor in all_tensors(folder).items() if "momentum_buffer" in name}


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_one_fast_step_agrees_within_1e_6(tmp_path, one_step, ranks):
    config, exact = one_step
    train(
        tmp_path,
        config,
        {"train.deterministic": False, "train.slice_size": 300, "model.recompute": ranks == 3},
        "--ranks",
        ranks,
    )
    assert relative_error(load_file(tmp_path / "last.safetensors"), load_file(exact / "last.safetensors")) < 1e-6
    assert relative_error(velocity(tmp_path), velocity(exact)) < 1e-6


@pytest.mark.parametrize(("wire", "spacing"), [("fp16", 2**-10), ("bf16", 2**-7)])
def test_compression_rounds_the_gradient_and_nothing_else(tmp_path, one_step, wire, spacing):
    config, exact = one_step
    train(
        tmp_path,
        config,
        {"train.deterministic": False, "train.compression": wire, "train.slice_size": 300},
        "--ranks",
        2,
    )
    assert spacing / 30 < relative_error(velocity(tmp_path), velocity(exact)) < spacing
    assert records(tmp_path, "train")[0]["loss"] == records(exact, "train")[0]["loss"]
