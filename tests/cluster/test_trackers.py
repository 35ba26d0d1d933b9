"""A real MLflow server, and the SDK of Weights & Biases offline."""

import json
import os
import signal
import struct
import sys

import pytest
from machines import machines
from program import PROGRAM, command, records, wait_until
from wandb.proto import wandb_internal_pb2

QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
SERVER = "http://127.0.0.1:5000"
READ_BACK = f"""
import json, sys, mlflow
client = mlflow.MlflowClient("{SERVER}")
[run] = client.search_runs(client.get_experiment_by_name(sys.argv[1]).experiment_id)
histories = [client.get_metric_history(run.info.run_id, name) for name in ("train/loss", "test/loss")]
losses = [[(metric.step, metric.value) for metric in history] for history in histories]
files = [file.path for file in client.list_artifacts(run.info.run_id)]
print(json.dumps([run.info.status, run.data.params["train.batch_size"], files, *losses]))
"""


@pytest.fixture
def machine(monkeypatch, tmp_path):
    for name, value in (QUIET | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    with machines(1) as [only]:
        yield only


def killed_and_resumed(machine, config, out, has_sent):
    """The tracker has records from past the checkpoint that the run goes on from."""
    config = config | {
        "train.duration": "600 steps",
        "eval.every": "never",
        "checkpoint.every": "20 steps",
        "checkpoint.keep": "all",
    }
    job = machine.start(*command("train", config, "--out", out))
    wait_until((out / "checkpoints/step-60").exists)
    job.send_signal(signal.SIGKILL)
    job.communicate()
    wait_until(has_sent)
    for checkpoint in out.glob("checkpoints/step-*"):
        if checkpoint.name != "step-20":
            (checkpoint / "manifest.json").write_text("")
    printed = machine.run(*command("train", config, "--out", out))
    assert "resumed at step 20" in printed and "a tracker lacks" not in printed, (out / "trackers.log").read_text()
    return [[record["step"], record["loss"]] for record in records(out, "train")]


def test_mlflow(tmp_path, full, machine):
    with (tmp_path / "server.log").open("w") as log:
        machine.start(
            PROGRAM.with_name("mlflow"),
            "server",
            "--host",
            "127.0.0.1",
            "--workers",
            1,
            cwd=tmp_path,
            stdout=log,
            env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        )
    printed = (tmp_path / "server.log").read_text
    wait_until(lambda: "startup complete" in printed())
    out, config = (
        tmp_path / "run",
        full | {"track": {"mlflow": SERVER, "project": "live", "files": ["weights", "report"]}},
    )
    losses = killed_and_resumed(machine, config, out, lambda: "PUT" in printed())
    machine.run(*command("report", out, "track.project=later", "--upload"))
    for project in ("live", "later"):
        status, size, files, train, test = json.loads(
            machine.run(sys.executable, "-c", READ_BACK, project).splitlines()[-1]
        )
        assert (status, size, sorted(train), len(test)) == ("FINISHED", "12", losses, 1)
        assert {"best.safetensors", "report.html", "figures"} <= set(files)


def records_in(log):
    """The SDK's messages. After a header they lie in LevelDB's log format: in pieces, within blocks of 32 KiB."""
    at, message = 7, b""
    while at < len(log):
        at += -at % 32768 if -at % 32768 < 7 else 0
        length, kind = struct.unpack_from("<HB", log, at + 4)
        message, at = message + log[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            yield wandb_internal_pb2.Record.FromString(message)
            message = b""


def test_wandb_offline(tmp_path, full, machine):
    out = tmp_path / "run"
    config = full | {"track": {"wandb": True, "project": "cells", "tags": ["a", "b"]}}
    losses = killed_and_resumed(machine, config, out, lambda: any(out.glob("wandb/offline*/files/config.yaml")))
    [file] = out.glob("wandb/offline-run-*/*.wandb")
    stored = list(records_in(file.read_bytes()))
    rows = [{i.key or "/".join(i.nested_key): json.loads(i.value_json) for i in r.history.item} for r in stored]
    assert [[row["step"], row["train/loss"]] for row in rows if "train/loss" in row] == losses
    run = next(record.run for record in stored if record.HasField("run"))
    assert (run.project, run.display_name, list(run.tags)) == ("cells", "run", ["a", "b"])
