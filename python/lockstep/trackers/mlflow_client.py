"""Sends a run to an MLflow server, through MLflow's own client."""

import contextlib
import fcntl
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from requests.exceptions import RequestException, RetryError

from lockstep.trackers.folder import BusyError, Row, RunFolder, flatten

STATUSES = {"finished": "FINISHED", "diverged": "FAILED"}  # A run that ended in any other way is "KILLED".
LONGEST_PARAM = 500  # Older servers refuse longer values.


def is_busy(error: MlflowException) -> bool:
    """Tells a server that keeps answering with 429 or 5xx from one that is down or that refuses the request."""
    if isinstance(error.__context__, RequestException):
        return isinstance(error.__context__, RetryError)
    status: int = error.get_http_status_code()
    return status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR


@contextlib.contextmanager
def raising_busy_error() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if is_busy(error):
            raise BusyError(error) from None
        raise


class Mlflow:
    @raising_busy_error()
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.address = folder.track["mlflow"].rstrip("/")
        if not self.address.lower().startswith(("http://", "https://")):  # The client would take it for a folder.
            raise ValueError(f"the address {self.address} must start with http:// or https://")
        self.client = MlflowClient(self.address)
        self.experiment = folder.track["project"] or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "lockstep"

        run = self.resume_or_create(folder, lambda: self.create_run(folder.name(), self.parent_tags()))
        self.run_id: str = run.info.run_id
        self.artifact_uri: str = run.info.artifact_uri

        # MLflow only ever adds to a metric, and a resumed run repeats the steps since its checkpoint.
        self.last_steps = {metric.key: metric.step for metric in run.data.to_proto().metrics}

        # It also refuses a new value for a parameter, and some options may change on resume.
        config = flatten(folder.config())
        params = [Param(key, as_text(value)[:LONGEST_PARAM]) for key, value in config if key not in run.data.params]
        tags = [RunTag(f"tag.{number}", tag) for number, tag in enumerate(folder.track["tags"])]
        self.client.log_batch(self.run_id, params=params, tags=tags, synchronous=True)
        self.client.update_run(self.run_id, status="RUNNING")

    @property
    def server_takes_files(self) -> bool:
        """Otherwise the client would write to a place that the server names, such as a folder on this machine."""
        return self.artifact_uri.startswith("mlflow-artifacts:")

    def resume_or_create(self, owner: RunFolder, create: Callable[[], Run]) -> Run:
        """The run whose id `owner` remembers; or a new one, if there is none or it has been deleted."""
        key = f"mlflow {self.address} {self.experiment}"
        run_id = owner.recall(key)
        run = self.find_run(run_id) if run_id else None
        if run is None:
            run = create()
            owner.remember(key, run.info.run_id)
        return run

    def find_run(self, run_id: str) -> Run | None:
        try:
            run = self.client.get_run(run_id)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        return None if run.info.lifecycle_stage == "deleted" else run

    def create_run(self, name: str, tags: dict[str, str]) -> Run:
        experiment = self.client.get_experiment_by_name(self.experiment)
        experiment_id = experiment.experiment_id if experiment else self.client.create_experiment(self.experiment)
        return self.client.create_run(experiment_id, run_name=name, tags=tags)

    def parent_tags(self) -> dict[str, str]:
        """The tag that groups a sweep's trials under one parent run, which the first of them creates."""
        sweep = self.folder.sweep
        if not sweep:
            return {}

        with (sweep / ".trackers.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            parent = self.resume_or_create(RunFolder(sweep), lambda: self.create_run(sweep.name, tags={}))
        self.client.update_run(parent.info.run_id, status="FINISHED")  # It only holds the trials.
        return {"mlflow.parentRunId": parent.info.run_id}

    @raising_busy_error()
    def send(self, rows: list[Row]) -> None:
        milliseconds = round(1000 * time.time())
        metrics = [
            Metric(key, value, timestamp=milliseconds, step=step)
            for step, values in rows
            for key, value in values.items()
            if step > self.last_steps.get(key, -1)
        ]
        self.client.log_batch(self.run_id, metrics=metrics, synchronous=True)

    @raising_busy_error()
    def upload(self, file: Path) -> None:
        if self.server_takes_files:
            subfolder = "/".join(file.parent.relative_to(self.folder.path).parts)
            self.client.log_artifact(self.run_id, str(file), artifact_path=subfolder or None)

    @raising_busy_error()
    def finish(self) -> None:
        summary = self.folder.summary()
        # Entries such as `test.by_class` would be very many tags.
        tags = [RunTag(f"summary.{key}", as_text(value)) for key, value in flatten(summary) if ".by_" not in key]
        self.client.log_batch(self.run_id, tags=tags, synchronous=True)
        self.client.set_terminated(self.run_id, status=STATUSES.get(summary["status"], "KILLED"))

        if not self.server_takes_files:
            cause = f"MLflow keeps files at {self.artifact_uri} and does not take them itself, so none is sent"
            if set(self.folder.track["files"]) - {"none"}:
                raise RuntimeError(cause)
            print(cause, file=sys.stderr)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
