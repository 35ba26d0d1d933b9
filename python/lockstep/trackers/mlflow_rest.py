"""MLflow, over its REST API."""

import base64
import itertools
import json
import os
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable
from pathlib import Path

from lockstep.trackers.folder import Fields, Row, RunFolder, flatten

STATUSES = {"finished": "FINISHED", "diverged": "FAILED"}


class Mlflow:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.server = folder, folder.track["mlflow"].rstrip("/")
        key = f"mlflow {self.server} {folder.track['project']}"
        if not folder.recall(key):
            folder.remember(key, self.create())
        self.run = {"run_id": folder.recall(key)}
        stored = self.call("runs/get?" + urllib.parse.urlencode(self.run))["run"]
        self.artifacts = stored["info"]["artifact_uri"]
        # Metrics can only be added, and a resumed run repeats the steps since its checkpoint.
        self.last_steps = {metric["key"]: int(metric.get("step", 0)) for metric in stored["data"].get("metrics", [])}
        known = {param["key"] for param in stored["data"].get("params", [])}  # Nor can a parameter change.
        config = flatten(folder.read("run.json")["config"])
        self.log("params", ({"key": k, "value": as_text(v)[:500]} for k, v in config if k not in known), 100)
        self.log("tags", ({"key": f"tag.{number}", "value": t} for number, t in enumerate(folder.track["tags"])), 100)
        self.call("runs/update", self.run | {"status": "RUNNING"})

    def request(self, path: str, method: str, data: Iterable[bytes] | bytes | None, headers: dict[str, str]) -> bytes:
        request = urllib.request.Request(f"{self.server}/api/2.0/{path}", data, headers, method=method)
        user, password = (os.environ.get(f"MLFLOW_TRACKING_{part}", "") for part in ("USERNAME", "PASSWORD"))
        if token := os.environ.get("MLFLOW_TRACKING_TOKEN"):
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        elif user:
            request.add_unredirected_header(
                "Authorization", "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
            )
        with urllib.request.urlopen(request, timeout=20) as response:
            return bytes(response.read())

    def call(self, path: str, body: Fields | None = None) -> Fields:
        data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        return dict(json.loads(self.request(f"mlflow/{path}", "POST" if data else "GET", data or None, headers)))

    def create(self) -> str:
        name = self.folder.track["project"]
        try:
            found = self.call("experiments/get-by-name?" + urllib.parse.urlencode({"experiment_name": name}))[
                "experiment"
            ]
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
            found = self.call("experiments/create", {"name": name})
        run = {"experiment_id": found["experiment_id"], "run_name": self.folder.name, "start_time": now()}
        return str(self.call("runs/create", run)["run"]["info"]["run_id"])

    def log(self, kind: str, items: Iterable[Fields], most: int) -> None:
        rest = iter(items)
        while batch := list(itertools.islice(rest, most)):
            self.call("runs/log-batch", self.run | {kind: batch})

    def send(self, rows: list[Row]) -> None:
        metrics = (
            {"key": key, "value": value, "step": step, "timestamp": now()}
            for step, figures in rows
            for key, value in figures.items()
            if step > self.last_steps.get(key, -1)
        )
        self.log("metrics", metrics, 1000)

    def upload(self, file: Path) -> None:
        place = urllib.parse.urlparse(self.artifacts).path.lstrip("/")
        name = urllib.parse.quote(str(file.relative_to(self.folder.path)))
        with file.open("rb") as contents:
            size = {"Content-Length": str(file.stat().st_size), "Content-Type": "application/octet-stream"}
            self.request(f"mlflow-artifacts/artifacts/{place}/{name}", "PUT", contents, size)

    def finish(self) -> None:
        summary = self.folder.read("summary.json")
        self.log(
            "tags", ({"key": f"summary.{k}", "value": as_text(v)} for k, v in flatten(summary) if ".by_" not in k), 100
        )
        self.call("runs/update", self.run | {"status": STATUSES.get(summary["status"], "KILLED"), "end_time": now()})
        if not self.artifacts.startswith("mlflow-artifacts:"):
            print(
                f"MLflow keeps files at {self.artifacts} and does not take them itself, so none is sent",
                file=sys.stderr,
            )
            return
        for file in self.folder.pictures() + self.folder.files():
            self.upload(file)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def now() -> int:
    return round(1000 * time.time())
