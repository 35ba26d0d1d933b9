"""Signals, time limits and Slurm's queue."""

import os
import shutil
import signal
import time

import pytest
from launchers import LONG, finish, free_port, is_gone, start_ranks, variables
from program import (
    assert_same_run,
    checkpoint_steps,
    children_of,
    records,
    refusal,
    run,
    start,
    summary,
    wait_for_checkpoint,
    wait_until,
)


@pytest.fixture
def slurm(tmp_path):
    """Variables under which `scontrol` only writes down its arguments, and the file that it writes to."""
    (tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/asked\n')
    (tmp_path / "scontrol").chmod(0o755)
    return {
        "PATH": str(tmp_path),
        "SLURM_JOB_ID": "15",
        "MASTER_PORT": free_port(),
        "SLURM_ARRAY_JOB_ID": "12",
        "SLURM_ARRAY_TASK_ID": "3",
    }, tmp_path / "asked"


@pytest.mark.parametrize(("number", "asks"), [(signal.SIGUSR1, ["requeue 12_3"]), (signal.SIGTERM, [])])
def test_a_signal_to_one_rank_saves_once_and_only_usr1_requeues(tmp_path, full, unbroken, slurm, number, asks):
    out, (more, asked) = tmp_path / "run", slurm
    arguments = ("train", full, "checkpoint.every=2 steps", "--out", out, "--requeue", "--overwrite")
    ranks = start_ranks("slurm", arguments, arguments, more=more)
    wait_for_checkpoint(ranks[0], out, 2)
    for _ in range(2):
        ranks[1].send_signal(number)
    assert finish(ranks, 30)[0] == [75, 75]
    assert (summary(out)["stopped_by"], summary(out)["step"]) == (number.name, checkpoint_steps(out)[-1])
    assert (asked.read_text().splitlines() if asked.exists() else []) == asks
    statuses, printed = finish(start_ranks("slurm", arguments, arguments, more=more | {"SLURM_RESTART_COUNT": "1"}))
    assert statuses == [0, 0] and "resumed at step" in printed[0]
    assert_same_run(out, unbroken)


def test_a_signal_in_validation_leaves_that_validation_for_the_next_launch(tmp_path, full):
    config = full | {"eval": {"every": "1 step", "score_train": True}, "eval.batch_size": 1, "log.every": "1 step"}
    config |= {"train.duration": "3 steps"}
    out, whole = tmp_path / "run", tmp_path / "whole"
    ranks = start_ranks("slurm", *[("train", config, "--out", out)] * 2)
    wait_until(lambda: (out / "metrics.jsonl").exists() and (out / "metrics.jsonl").stat().st_size > 0)
    ranks[1].terminate()
    assert finish(ranks, 30)[0] == [75, 75]
    assert records(out)[-1]["split"] == "train"
    for folder in (out, whole):
        run("train", config, "--out", folder)
    assert_same_run(out, whole)


def test_the_time_limit_stops_and_saves(tmp_path, full):
    run("train", full | LONG, "train.time_limit=2 seconds", "--out", tmp_path, "--ranks", 2, status=75)
    assert (summary(tmp_path)["stopped_by"], summary(tmp_path)["step"]) == (
        "time limit",
        checkpoint_steps(tmp_path)[-1],
    )


def test_with_requeue_the_end_of_a_slurm_job_is_a_time_limit(tmp_path, full, slurm):
    ending = variables("slurm", 0, 1, 7) | slurm[0] | {"SLURM_JOB_END_TIME": str(int(time.time()) + 4)}
    run("train", full | LONG, "--out", tmp_path / "run", "--requeue", env=ending, status=75)
    assert slurm[1].read_text() == "requeue 12_3\n"
    assert "SLURM_JOB_ID is not set" in refusal("train", full, "--out", tmp_path / "other", "--requeue")


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_saves_and_a_second_does_not_wait(tmp_path, full, presses):
    job = start("train", full | LONG, "--out", tmp_path, "--ranks", 2, start_new_session=True)
    wait_for_checkpoint(job, tmp_path)
    ranks = children_of(job)
    if presses == 2:
        os.kill(ranks[1], signal.SIGSTOP)  # So the first cannot end the job.
    for _ in range(presses):
        os.killpg(job.pid, signal.SIGINT)
        time.sleep(0.3)
    assert finish([job], 10)[0] == [75]
    assert summary(tmp_path)["status"] == ("stopped" if presses == 1 else "running")
    wait_until(lambda: all(map(is_gone, ranks)))


def test_a_requeued_job_still_overwrites_a_run_that_is_not_its_own(tmp_path, full, unbroken):
    out, again = shutil.copytree(unbroken, tmp_path / "run"), variables("slurm", 0, 1, 7) | {"SLURM_RESTART_COUNT": "1"}
    run("train", full | {"train.duration": "1 step"}, "--out", out, "--overwrite", env=again)
    assert summary(out)["step"] == 1
