"""Damage, a full disk, dead processes and divergence."""

import os
import resource
import shutil
import signal
import time

import pytest
from launchers import LONG, finish, free_port, is_gone, start_ranks, variables
from program import (
    DEADLINE,
    assert_same_run,
    checkpoint_steps,
    children_of,
    records,
    refusal,
    run,
    start,
    summary,
    table,
    train,
    wait_for_checkpoint,
    wait_until,
)


@pytest.fixture(scope="module")
def begun(tmp_path_factory, full):
    config = full | {"train.duration": "13 steps", "checkpoint.every": "1 step"}
    return train(tmp_path_factory.mktemp("begun"), config)


@pytest.fixture
def folder(tmp_path, begun):
    return shutil.copytree(begun, tmp_path / "run")


@pytest.fixture
def job(tmp_path, full):
    """Two ranks in the middle of a long run."""
    process = start("train", full | {"train.duration": "9999 epochs"}, "--out", tmp_path, "--ranks", 2)
    wait_for_checkpoint(process, tmp_path)
    yield process
    process.kill()
    process.communicate(timeout=DEADLINE)


def test_damaged_checkpoints_are_passed_over(full, folder, unbroken):
    cut, flipped = folder / "checkpoints/step-13/model.safetensors", folder / "checkpoints/step-12/state.safetensors"
    os.truncate(cut, cut.stat().st_size // 2)
    data = flipped.read_bytes()
    flipped.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    message = run("train", full, "--out", folder).stderr
    assert f"{cut} is damaged" in message
    assert f"{flipped} is damaged" in message
    assert "resumed at step 11" in message
    assert_same_run(folder, unbroken)


def test_with_all_damaged_it_does_not_start_over(full, folder):
    for manifest in folder.glob("checkpoints/*/manifest.json"):
        manifest.write_text("")
    before = records(folder)
    assert "every checkpoint" in refusal("train", full, "--out", folder)
    assert records(folder) == before


def test_a_full_disk_keeps_the_last_checkpoint(full, folder, unbroken):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16384, 16384))

    config = full | {"checkpoint": {"every": "1 step", "keep": 1}}
    message = run("train", config, "--out", folder, "--ranks", 2, status=1, preexec_fn=limit_files).stderr
    assert str(folder) in message.splitlines()[-1]
    assert "File too large" in message.splitlines()[-1]
    assert checkpoint_steps(folder)[-1] == 13
    assert_same_run(train(folder, config), unbroken)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_dead_rank_ends_the_job_and_is_named(job, rank):
    ranks = children_of(job)
    os.kill(ranks[rank], signal.SIGKILL)
    assert f"rank {rank} was ended by signal 9" in job.communicate(timeout=10)[1].splitlines()[-1]
    assert job.returncode == 1
    assert all(map(is_gone, ranks))


@pytest.mark.parametrize("victim", [0, 1])
def test_with_no_launcher_of_ours_the_other_ranks_end_and_name_it(tmp_path, full, victim):
    ranks = start_ranks("slurm", *[("train", full | LONG, "--out", tmp_path)] * 3)
    wait_for_checkpoint(ranks[0], tmp_path, 10)
    ranks[victim].kill()
    statuses, printed = finish(ranks, 10)
    assert sorted(statuses) == [-9, 1, 1]
    [error] = [line for text in printed for line in text.splitlines() if line.startswith("error")]
    assert error.startswith(f"error: rank {victim} died ")


def test_the_cause_on_one_rank_is_all_that_is_printed(full, folder):
    arguments = ("train", full, "checkpoint.every=1 step", "--out", folder)
    port = free_port()
    ranks = [start(*arguments, env=variables("slurm", 0, 3, port))]
    resource.prlimit(ranks[0].pid, resource.RLIMIT_FSIZE, (16384, 16384))  # It is still waiting for the others.
    ranks += [start(*arguments, env=variables("slurm", rank, 3, port)) for rank in (1, 2)]
    statuses, printed = finish(ranks)
    errors = [line for text in printed for line in text.splitlines() if line.startswith("error")]
    assert statuses == [1, 1, 1]
    assert errors and all("File too large" in error for error in errors)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_frozen_rank_ends_the_job_and_is_named_with_its_last_step(tmp_path, full, rank):
    job = start("train", full | LONG, "--out", tmp_path, "--ranks", 2, "--timeout", 2)
    wait_for_checkpoint(job, tmp_path)
    time.sleep(1)  # The ranks tell each other their steps four times a second.
    ranks = children_of(job)
    os.kill(ranks[rank], signal.SIGSTOP)
    [status], [printed] = finish([job])
    assert status == 1 and f"error: rank {rank} has been silent for 2 seconds, after step" in printed.splitlines()[-1]
    assert all(map(is_gone, ranks))


def test_a_job_that_is_suspended_as_a_whole_goes_on(tmp_path, full, unbroken):
    job = start(
        "train",
        full,
        "checkpoint.every=1 step",
        "--out",
        tmp_path,
        "--ranks",
        2,
        "--timeout",
        2,
        start_new_session=True,
    )
    wait_for_checkpoint(job, tmp_path, 2)
    os.killpg(job.pid, signal.SIGSTOP)
    time.sleep(3)
    os.killpg(job.pid, signal.SIGCONT)
    assert finish([job])[0] == [0]
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize(("restarts", "status"), [(2, 0), (1, 1)])
def test_restarts_resume_a_crashed_job_that_often(tmp_path, full, unbroken, restarts, status):
    job = start(
        "train", full, "checkpoint.every=1 step", "--out", tmp_path, "--overwrite", "--ranks", 2, "--restarts", restarts
    )
    for rank, step in enumerate([3, 12]):
        wait_for_checkpoint(job, tmp_path, step)
        os.kill(children_of(job)[rank], signal.SIGKILL)
    statuses, [printed] = finish([job])
    assert statuses == [status] and printed.count("resumed at step") == restarts
    if status == 0:
        assert_same_run(tmp_path, unbroken)


def test_no_rank_outlives_the_launcher(job):
    ranks = children_of(job)
    assert len(ranks) == 2
    job.kill()
    wait_until(lambda: all(map(is_gone, ranks)))


def test_a_second_process_on_a_live_folder_is_refused(tmp_path, full, job):
    assert "another lockstep is training" in refusal("train", full, "--out", tmp_path, "--overwrite")
    assert job.poll() is None


def test_divergence_has_its_own_status_and_names_the_samples(tmp_path, full):
    config = full | {"optimizer.lr": 1e30, "train.max_skipped_steps": 2}
    message = run("train", config, "--out", tmp_path, "--ranks", 2, status=3).stderr
    assert "3 steps were not finite" in message
    assert (summary(tmp_path)["status"], summary(tmp_path)["skipped_steps"]) == ("diverged", 3)
    skipped = table(tmp_path / "skipped.csv")
    assert len({row["step"] for row in skipped}) == 3
    assert skipped[0]["sample"] in message


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_sees_each_update(tmp_path, full, precision):
    config = full | {"augment": [], "model.dropout": 0, "data.limit": 12, "train": {"batch_size": 12, "threads": 1}}
    out = train(tmp_path, config, {"train.precision": precision, "train.loss_scale": 1024, "eval.every": "never"})
    losses = [record["loss"] for record in records(out, "train")]
    assert losses[-1] < losses[0] / 10
