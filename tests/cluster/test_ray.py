"""Ray itself: its samplers, its ASHA, and a cluster of two nodes."""

import json
import os
import random
import signal
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats
from launchers import descendants, is_gone
from machines import machines
from program import DEADLINE, PROGRAM, REPOSITORY, assert_same_run, command, summary, table, train, wait_until
from ray import tune
from ray.tune.schedulers import ASHAScheduler

DRAWS = 20_000
SPACES = {
    "uniform": [-1, 3],
    "loguniform": [1e-6, 1e-2],
    "normal": [2, 0.5],
    "randint": [3, 11],
    "lograndint": [1, 40],
    "quniform": [0.25, 1.5, 0.25],
    "qloguniform": [2, 40, 2],
    "qrandint": [3, 21, 4],
    "choice": ["a", "b", "c"],
}


def ask(**question):
    tool = REPOSITORY / "build/cmake/tests/ask_sweep"
    return json.loads(
        subprocess.run(tool, input=json.dumps(question), capture_output=True, text=True, check=True).stdout
    )


@pytest.mark.parametrize("name", SPACES)
def test_a_distribution_is_rays(name):
    ours = [values["x"] for values in ask(space={"x": {name: SPACES[name]}}, count=DRAWS)]
    domain = (
        tune.choice(SPACES[name]) if name == "choice" else getattr(tune, name.replace("normal", "randn"))(*SPACES[name])
    )
    state = np.random.RandomState(0)
    theirs = [domain.sample(random_state=state) for _ in range(DRAWS)]
    if name in ("uniform", "loguniform", "normal"):
        assert scipy.stats.ks_2samp(ours, theirs).pvalue > 0.001
    else:
        assert set(ours) == set(theirs)
        counts = [[Counter(side)[value] for value in set(ours)] for side in (ours, theirs)]
        assert scipy.stats.chi2_contingency(counts).pvalue > 0.001


@pytest.mark.parametrize(("grace", "reduction"), [(1, 4), (3, 2), (2, 3)])
def test_ashas_decisions_are_rays(grace, reduction):
    theirs = ASHAScheduler(metric="score", mode="max", max_t=1000, grace_period=grace, reduction_factor=reduction)
    draws, running, reports, decisions = random.Random(0), dict.fromkeys(range(300), 0), [], []
    trials = [SimpleNamespace(trial_id=number) for number in running]
    for trial in trials:
        theirs.on_trial_add(None, trial)
    while running:
        number = draws.choice(list(running)[:8])
        running[number] += 1
        reports.append([number, running[number], draws.randrange(20) + number % 7])  # With ties.
        decision = theirs.on_trial_result(
            None, trials[number], {"training_iteration": running[number], "score": reports[-1][2]}
        )
        decisions.append(decision == theirs.CONTINUE)
        if not decisions[-1] or running[number] == 40:
            del running[number]
    assert ask(grace=grace, reduction=reduction, reports=reports) == decisions
    assert 100 < decisions.count(False) < 300


def test_a_cluster_that_a_sweep_starts_is_closed_to_others(tmp_path, full):
    config = full | {"train.duration": "300 steps", "sweep.space": {"optimizer.lr": {"grid": [0.05]}}}
    with machines(2) as (machine, _):
        job = machine.start(*command("sweep", config, "--engine", "ray", "--out", tmp_path))
        wait_until(lambda: job.poll() is not None or any(tmp_path.glob("trials/0/checkpoints/step-*")))
        addresses = {line.split()[3].rpartition(":")[0] for line in machine.run("ss", "-Hltn").splitlines()}
        [server] = [pid for pid in descendants(job.pid) if Path(f"/proc/{pid}/exe").resolve().name == "gcs_server"]
        variables = Path(f"/proc/{server}/environ").read_text().split("\0")
        printed = job.communicate(timeout=DEADLINE)[0]
    assert job.returncode == 0, printed
    assert addresses <= {"127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"}
    assert "RAY_AUTH_MODE=token" in variables


def test_two_nodes_run_two_rank_trials_stop_one_restore_one_and_leave_no_process(tmp_path, full):
    config = full | {
        "train.duration": "300 steps",
        "eval": {"every": "10 steps", "metric": "loss"},
        "checkpoint.every": "10 steps",
    }
    sweep = {"pruner": "asha", "grace": 2, "ranks": 2, "retries": 1, "space": {"optimizer.lr": {"grid": [0.05, 0]}}}
    quiet = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ADDRESS": "127.0.0.1:6379", "RAY_AUTH_MODE": "disabled"}
    node = [
        PROGRAM.with_name("ray"),
        "start",
        "--block",
        "--num-cpus=1",
        "--node-ip-address=127.0.0.1",
        "--object-store-memory=80000000",
    ]
    with machines(1) as [machine], tempfile.TemporaryDirectory() as scratch, (tmp_path / "log").open("w") as log:
        nodes = [
            machine.start(*node, "--head", "--include-dashboard=false", f"--temp-dir={scratch}", env=quiet, stdout=log)
        ]
        wait_until(lambda: "Ray runtime started" in (tmp_path / "log").read_text())
        nodes.append(machine.start(*node, "--address=127.0.0.1:6379", env=quiet, stdout=log))
        wait_until(lambda: (tmp_path / "log").read_text().count("Ray runtime started") == 2)

        def ranks_on(node):
            return [pid for pid in descendants(node.pid) if Path(f"/proc/{pid}/exe").resolve().name == "lockstep"]

        try:
            job = machine.start(
                *command("sweep", config, {"sweep": sweep}, "--engine", "ray", "--out", tmp_path / "sweep"), env=quiet
            )
            wait_until(lambda: job.poll() is not None or any(tmp_path.glob("sweep/trials/0/checkpoints/step-*")))
            assert [len(ranks_on(node)) for node in nodes] == [1, 1], job.poll() is not None and job.communicate()[0]
            os.kill(ranks_on(nodes[1])[0], signal.SIGKILL)
            printed = job.communicate(timeout=DEADLINE)[0]
            assert job.returncode == 0, printed
            assert [ranks_on(node) for node in nodes] == [[], []]
        finally:
            started = [pid for node in nodes for pid in descendants(node.pid)]
            for pid in started:
                if not is_gone(pid):
                    os.kill(pid, signal.SIGKILL)
    assert [row["status"] for row in table(tmp_path / "sweep/trials.csv")] == ["finished", "pruned"]
    assert summary(tmp_path / "sweep/trials/1")["status"] == "stopped"
    assert "resumed at step" in (tmp_path / "sweep/logs/0.log").read_text()
    assert_same_run(tmp_path / "sweep/trials/0", train(tmp_path / "alone", config))
