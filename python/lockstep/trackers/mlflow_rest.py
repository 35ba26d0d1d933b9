"""MLflow, over its REST API, so that it needs no further package."""

import fcntl
import itertools
import json
import os
import sys
import time
import urllib.parse
from collections.abc import Callable, Iterable
from pathlib import Path

from lockstep.trackers.folder import Fields, Row, RunFolder, flatten
from lockstep.trackers.mlflow_server import Server, ServerError

STATUSES = {"finished": "FINISHED", "diverged": "FAILED"}
NOT_FOUND = 404


class Mlflow:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.server = folder, Server(folder.track["mlflow"])
        self.experiment = folder.track["project"] or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "lockstep"
        stored = self.open(folder, lambda: self.create(folder.name(), self.tags_of_trial()))
        self.run = {"run_id": stored["info"]["run_id"]}
        self.artifacts = stored["info"]["artifact_uri"]
        self.takes_files = self.artifacts.startswith("mlflow-artifacts:")

        # Metrics can only be added, and a resumed run repeats the steps since its checkpoint.
        self.last_steps = {metric["key"]: int(metric.get("step", 0)) for metric in stored["data"].get("metrics", [])}
        known = {param["key"] for param in stored["data"].get("params", [])}  # Nor can a parameter change.
        config = flatten(folder.config())
        self.log("params", ({"key": k, "value": as_text(v)[:500]} for k, v in config if k not in known), 100)
        self.log("tags", ({"key": f"tag.{number}", "value": t} for number, t in enumerate(folder.track["tags"])), 100)
        self.server.post("runs/update", self.run | {"status": "RUNNING"})

    def open(self, keeper: RunFolder, create: Callable[[], str]) -> Fields:
        """The run whose id `keeper` remembers; or a new one, if there is none or it has been deleted."""
        key = f"mlflow {self.server.address} {self.experiment}"
        if keeper.recall(key):
            try:
                stored = self.server.get("runs/get", run_id=keeper.recall(key))["run"]
                if stored["info"].get("lifecycle_stage") != "deleted":
                    return dict(stored)
            except ServerError as error:
                if error.status != NOT_FOUND:
                    raise
        keeper.remember(key, create())
        return dict(self.server.get("runs/get", run_id=keeper.recall(key))["run"])

    def tags_of_trial(self) -> list[Fields]:
        """MLflow groups runs under a parent, which the first trial of a sweep makes."""
        sweep = self.folder.sweep
        if not sweep:
            return []
        with (sweep / ".trackers.lock").open("a") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            parent = self.open(RunFolder(sweep), lambda: self.create(sweep.name, []))["info"]["run_id"]
        self.server.post("runs/update", {"run_id": parent, "status": "FINISHED"})  # It only holds the trials.
        return [{"key": "mlflow.parentRunId", "value": parent}]

    def create(self, name: str, tags: list[Fields]) -> str:
        try:
            found = self.server.get("experiments/get-by-name", experiment_name=self.experiment)["experiment"]
        except ServerError as error:
            if error.status != NOT_FOUND:
                raise
            found = self.server.post("experiments/create", {"name": self.experiment})
        run = {"experiment_id": found["experiment_id"], "run_name": name, "start_time": now(), "tags": tags}
        return str(self.server.post("runs/create", run)["run"]["info"]["run_id"])

    def log(self, kind: str, items: Iterable[Fields], most: int) -> None:
        rest = iter(items)
        while batch := list(itertools.islice(rest, most)):
            self.server.post("runs/log-batch", self.run | {kind: batch})

    def send(self, rows: list[Row]) -> None:
        metrics = (
            {"key": key, "value": value, "step": step, "timestamp": now()}
            for step, figures in rows
            for key, value in figures.items()
            if step > self.last_steps.get(key, -1)
        )
        self.log("metrics", metrics, 1000)

    def upload(self, file: Path) -> None:
        if self.takes_files:
            place = urllib.parse.urlparse(self.artifacts).path.lstrip("/")
            self.server.put_artifact(f"{place}/{file.relative_to(self.folder.path)}", file)

    def finish(self) -> None:
        summary = self.folder.summary()
        tags = ({"key": f"summary.{k}", "value": as_text(v)} for k, v in flatten(summary) if ".by_" not in k)
        self.log("tags", tags, 100)
        status = STATUSES.get(summary["status"], "KILLED")
        self.server.post("runs/update", self.run | {"status": status, "end_time": now()})

        cause = f"MLflow keeps files at {self.artifacts} and does not take them itself, so none is sent"
        if not self.takes_files and set(self.folder.track["files"]) - {"none"}:
            raise RuntimeError(cause)
        if not self.takes_files:
            print(cause, file=sys.stderr)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def now() -> int:
    return round(1000 * time.time())
