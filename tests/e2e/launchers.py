"""Starts ranks with the variables that each launcher sets, and looks at their processes."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from program import DEADLINE, PROGRAM, command, start

LONG = {"train.duration": "9999 epochs", "checkpoint.every": "5 steps"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def variables(launcher, rank, ranks, job):
    """`job` is a free port, which also serves as the job's number."""

    def family(prefix):
        return {
            f"{prefix}_{k}": v
            for k, v in {"RANK": rank, "SIZE": ranks, "LOCAL_RANK": rank, "LOCAL_SIZE": ranks}.items()
        }

    slurm = {"JOB_ID": job, "STEP_ID": 0, "PROCID": rank, "LOCALID": rank, "NODEID": 0, "STEP_NUM_TASKS": ranks}
    slurm |= {"STEP_TASKS_PER_NODE": ranks, "STEP_NODELIST": "localhost"}
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": job}
    chosen = {
        "plain": {"RANK": rank, "WORLD_SIZE": ranks} | meeting,
        "horovod": family("HOROVOD") | {"HOROVOD_GLOO_RENDEZVOUS_PORT": job},
        "mpi": family("OMPI_COMM_WORLD") | {"PMIX_NAMESPACE": job, "SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 1},
        "slurm": {f"SLURM_{key}": value for key, value in slurm.items()},
        "kubeflow": {"RANK": rank, "WORLD_SIZE": 2 * ranks}
        | {f"PET_{k}": v for k, v in (meeting | {"NNODES": ranks, "NODE_RANK": rank, "NPROC_PER_NODE": 2}).items()},
    }
    return os.environ | {key: str(value) for key, value in chosen[launcher].items()}


def start_ranks(launcher, *arguments_by_rank, more=None):
    job, ranks = free_port(), len(arguments_by_rank)
    return [
        start(*arguments, env=variables(launcher, rank, ranks, job) | (more or {}))
        for rank, arguments in enumerate(arguments_by_rank)
    ]


def finish(processes, seconds=DEADLINE):
    """Their statuses, and what each printed."""
    printed = [process.communicate(timeout=seconds)[1] for process in processes]
    return [process.returncode for process in processes], printed


def torchrun(options, *arguments):
    return [str(word) for word in (PROGRAM.with_name("torchrun"), *options, "--no-python", *command(*arguments))]


def is_gone(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


def descendants(pid):
    found = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += [each for child in map(int, file.read_text().split()) for each in (child, *descendants(child))]
    return found


def listening_addresses(pid):
    """As /proc writes them, in which 127.0.0.1 is 0100007F."""
    own = {link.readlink().name for link in Path(f"/proc/{pid}/fd").iterdir() if link.is_socket()}
    tables = [Path(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6")]
    rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()[1:]]
    return [row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]
