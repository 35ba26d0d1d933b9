"""torchrun, Open MPI and Slurm themselves."""

import os
import shlex
import signal
import socket
import tempfile
from pathlib import Path

import pytest
from launchers import descendants, torchrun
from machines import machines
from program import DEADLINE, assert_same_run, command, summary, train, wait_for_checkpoint, wait_until

LONGER = {"train.duration": "200 steps", "checkpoint.every": "5 steps"}


@pytest.fixture
def machine():
    with machines(1) as [only]:
        yield only


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory, full):
    return train(tmp_path_factory.mktemp("two-ranks"), full | LONGER, "--ranks", 2)


def assert_like(run, two_ranks):
    assert summary(run)["hardware"]["ranks"] == 2
    assert_same_run(run, two_ranks)


def test_torchrun(tmp_path, full, two_ranks, machine):
    options = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1"]
    machine.run(*torchrun(options, "train", full | LONGER, "--out", tmp_path))
    assert_like(tmp_path, two_ranks)


def test_open_mpi(tmp_path, full, two_ranks, machine):
    options = ["--allow-run-as-root", "--oversubscribe", "--host", "localhost:2", "-n", 2]
    options += ["--mca", "oob_tcp_if_include", "lo"]  # It passes over loopback unless that is the only address.
    machine.run("mpirun", *options, *command("train", full | LONGER, "--out", tmp_path))
    assert_like(tmp_path, two_ranks)


def test_mpich(tmp_path, full, two_ranks, machine):
    options = ["-launcher", "fork", "-hosts", "localhost", "-n", 2]
    machine.run("mpiexec.hydra", *options, *command("train", full | LONGER, "--out", tmp_path))
    assert_like(tmp_path, two_ranks)


def test_torchrun_on_two_machines_of_which_one_is_killed_and_started_again(tmp_path, full, two_ranks):
    def agent(machine, number):
        options = ["--nnodes", 2, "--nproc-per-node", 1, "--max-restarts", 3, "--local-addr", f"192.0.2.{number}"]
        options += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "192.0.2.1:29400", "--rdzv-id", "job"]
        options += ["--rdzv-conf", f"is_host={number == 1},keep_alive_interval=1"]
        words = torchrun(options, "train", full | LONGER, "--out", tmp_path)
        return machine.start("env", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", *words)

    with machines(2) as (one, two):
        first, second = agent(one, 1), agent(two, 2)
        wait_for_checkpoint(first, tmp_path, 40)
        for pid in (second.pid, *descendants(second.pid)):
            os.kill(pid, signal.SIGKILL)
        second = agent(two, 2)
        printed = "".join(process.communicate(timeout=DEADLINE)[0] for process in (first, second))
        assert (first.returncode, second.returncode) == (0, 0), printed
    assert "rank 1 died after step" in printed and "resumed at step" in printed
    assert_like(tmp_path, two_ranks)


def test_two_machines_where_the_first_knows_itself_by_a_loopback_address(tmp_path, full, two_ranks):
    def rank(machine, number, first):
        place = {"RANK": number, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 1, "MASTER_ADDR": first, "MASTER_PORT": 29500}
        return machine.start(
            "env", *(f"{k}={v}" for k, v in place.items()), *command("train", full | LONGER, "--out", tmp_path)
        )

    with machines(2) as (one, two):
        ranks = rank(one, 0, "127.0.1.1"), rank(two, 1, "192.0.2.1")
        printed = [process.communicate(timeout=DEADLINE)[0] for process in ranks]
        assert [process.returncode for process in ranks] == [0, 0], printed
    assert_like(tmp_path, two_ranks)


@pytest.fixture
def slurm(machine):
    """Runs a command as a user of a cluster of one node."""
    with tempfile.TemporaryDirectory() as name:
        folder, host = Path(name), socket.gethostname().split(".")[0]
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost={host}(127.0.0.1)
            SlurmUser=root
            AuthInfo=socket={folder}/munge.socket,cred_expire=10
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            ProctrackType=proctrack/linuxproc
            SlurmdParameters=config_overrides
            SchedulerParameters=sched_interval=1
            NodeName={host} NodeAddr=127.0.0.1 CPUs=2
            PartitionName=all Nodes=ALL Default=YES
        """)
        (folder / "munge.key").write_bytes(os.urandom(128))
        environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        with (folder / "log").open("w") as log:
            machine.start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files, stdout=log)
            wait_until((folder / "munge.socket").exists)
            for daemon in ("slurmctld", "slurmd"):
                machine.start(daemon, "-D", env=environment, stdout=log)
            wait_until(lambda: "idle" in machine.run("sinfo", env=environment))
            yield lambda *words: machine.run(*words, env=environment)
            machine.run("scontrol", "shutdown", env=environment)


def test_srun(tmp_path, full, two_ranks, slurm):
    slurm("srun", "-n", 2, *command("train", full | LONGER, "--out", tmp_path))
    assert_like(tmp_path, two_ranks)


def test_sbatch_requeues_on_usr1_and_finishes(tmp_path, full, two_ranks, slurm):
    out, words = tmp_path / "run", command("train", full | LONGER, "--requeue", "--overwrite")
    (tmp_path / "job").write_text(
        f"#!/bin/sh\n#SBATCH --ntasks=2 --requeue --open-mode=append\nsrun {shlex.join(words)} --out {out}\n"
    )
    job = slurm("sbatch", "--parsable", "--output", tmp_path / "log", tmp_path / "job").strip()
    wait_until((out / "checkpoints/step-20").exists)
    slurm("scancel", "--signal=USR1", job)
    wait_until(lambda: "Restarts=1" in slurm("scontrol", "show", "job", job))
    wait_until(lambda: "JobState=COMPLETED" in slurm("scontrol", "show", "job", job))
    assert "resumed at step" in (tmp_path / "log").read_text()
    assert_like(out, two_ranks)
