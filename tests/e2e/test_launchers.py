"""The same command under each launcher's variables, and under torchrun itself. See also tests/cluster."""

import os
import resource
import shutil
import signal
import socket
import subprocess

import numpy as np
import pytest
from launchers import LONG, descendants, finish, free_port, listening_addresses, start_ranks, torchrun, variables
from program import DEADLINE, assert_same_run, children_of, refusal, run, start, summary, wait_for_checkpoint


@pytest.mark.parametrize("launcher", ["plain", "horovod", "mpi", "slurm", "kubeflow"])
def test_a_launcher_is_recognised_with_no_flags(tmp_path, full, unbroken, launcher):
    statuses, printed = finish(start_ranks(launcher, *[("train", full, "--out", tmp_path)] * 2))
    assert statuses == [0, 0], printed
    assert summary(tmp_path)["hardware"]["ranks"] == (4 if launcher == "kubeflow" else 2)
    assert_same_run(tmp_path, unbroken)


def test_one_slurm_task_may_start_its_own_ranks(tmp_path, full):
    run("train", full | {"train.duration": "1 step"}, "--ranks", 2, "--out", tmp_path, env=variables("slurm", 0, 1, 7))
    assert summary(tmp_path)["hardware"]["ranks"] == 2


def test_mpi_on_several_machines_must_be_told_the_first(tmp_path, full):
    spread = variables("mpi", 1, 2, 7) | {"OMPI_COMM_WORLD_LOCAL_SIZE": "1"}
    assert "-x MASTER_ADDR" in refusal("train", full, "--out", tmp_path, env=spread)


@pytest.mark.parametrize("what", ["config", "data", "folder"])
def test_the_rank_that_differs_is_named(tmp_path, full, unbroken, what):
    data = shutil.copytree(full["data.path"], tmp_path / "data")
    np.save(data / "val_labels.npy", np.load(data / "val_labels.npy")[::-1])
    usual = ("train", full, "--out", tmp_path / "run")
    odd, told = {
        "config": (("train", full, "optimizer.lr=0.5", *usual[2:]), "optimizer.lr is 0.5, not 0.05"),
        "data": (("train", full | {"data.path": data}, *usual[2:]), "the data.val.hash is"),
        "folder": (("train", full, "--out", shutil.copytree(unbroken, tmp_path / "other")), "holds a run is true"),
    }[what]
    statuses, printed = finish(start_ranks("slurm", usual, odd, usual))
    assert statuses == [2, 2, 2]
    assert "rank 1 differs from rank 0" in printed[0] and told in printed[0]
    assert not (tmp_path / "run").exists()


def test_a_rank_that_never_comes_is_named(tmp_path, full):
    alone = variables("plain", 0, 3, free_port())
    assert (
        "rank 1, 2 did not come in 10 seconds"
        in run("train", full, "--out", tmp_path, "--timeout", 1, env=alone, status=1).stderr
    )


@pytest.mark.parametrize("launcher", ["--ranks", "slurm"])
def test_a_job_on_one_machine_listens_on_loopback_only(tmp_path, full, launcher):
    arguments = ("train", full | LONG, "--out", tmp_path)
    jobs = start_ranks(launcher, arguments, arguments) if launcher == "slurm" else [start(*arguments, launcher, 2)]
    try:
        wait_for_checkpoint(jobs[0], tmp_path)
        addresses = [a for job in jobs for pid in (job.pid, *children_of(job)) for a in listening_addresses(pid)]
    finally:
        for job in jobs:
            job.kill()
        finish(jobs)
    assert addresses == ["0100007F"] * 2  # Gloo's, on each rank.


def test_local_jobs_never_clash_and_a_busy_port_is_named(tmp_path, full):
    with socket.create_server(("127.0.0.1", 0)) as held:
        port, short = held.getsockname()[1], full | {"train.duration": "3 steps"}
        stale = os.environ | {"MASTER_PORT": str(port)}
        both = [start("train", short, "--ranks", 2, "--out", tmp_path / name, env=stale) for name in "ab"]
        assert finish(both)[0] == [0, 0]
        on_two_machines = variables("plain", 0, 2, port) | {"LOCAL_WORLD_SIZE": "1"}
        told = refusal("train", short, "--out", tmp_path / "c", env=on_two_machines)
    assert f"cannot listen on port {port}" in told


def local_torchrun(*more):
    return ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free_port(), *more]


def test_torchrun_restarts_a_killed_rank_and_keeps_the_run(tmp_path, full, unbroken):
    words = torchrun(
        local_torchrun("--max-restarts", 2), "train", full, "checkpoint.every=1 step", "--out", tmp_path, "--overwrite"
    )
    job = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
    wait_for_checkpoint(job, tmp_path, 4)
    os.kill(descendants(job.pid)[-1], signal.SIGKILL)
    [status], [printed] = finish([job])
    assert status == 0 and "resumed at step" in printed, printed
    assert_same_run(tmp_path, unbroken)


def test_torchrun_reports_our_error_as_the_root_cause(tmp_path, full):
    words = torchrun(local_torchrun(), "train", full, "optimizer.rl=1", "--out", tmp_path)
    printed = subprocess.run(words, capture_output=True, text=True, timeout=DEADLINE).stderr
    assert "unknown key 'optimizer.rl'" in printed.partition("Root Cause")[2], printed


def test_torchrun_is_never_left_a_part_of_an_error(tmp_path, full):
    def cut_files_short():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    left_for_torchrun = tmp_path / "error.json"
    environment = os.environ | {"TORCHELASTIC_ERROR_FILE": str(left_for_torchrun), "PYTHONDONTWRITEBYTECODE": "1"}
    told = refusal("check", full, "optimizer.rl=1", env=environment, preexec_fn=cut_files_short)
    assert "unknown key 'optimizer.rl'" in told
    assert not left_for_torchrun.exists()
