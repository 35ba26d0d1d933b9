"""Keeps one tracker up to date with a run folder, through any failures of that tracker."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from lockstep.trackers.folder import BusyError, RunFolder, Tracker

# By default MLflow's client asks a server that is down for four minutes. Here it repeats a request at once, or when the
# server says, and `Feed` does the waiting. A user's own values for these variables hold.
MLFLOW_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


def connect_to_mlflow(folder: RunFolder) -> Tracker:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"  # Nothing reads it, and a kill closes it.
    for name, value in MLFLOW_DEFAULTS.items():
        os.environ.setdefault(name, value)

    from lockstep.trackers.mlflow_client import Mlflow  # It takes a second to import.

    return Mlflow(folder)


def connect_to_wandb(folder: RunFolder) -> Tracker:
    try:
        from lockstep.trackers.wandb_sdk import Wandb
    except ImportError as error:
        raise ImportError(f"{error}; pip install 'lockstep-torch[wandb]'") from error
    return Wandb(folder)


# The keys are those of the config's `track` section.
CONNECTORS: dict[str, Callable[[RunFolder], Tracker]] = {"mlflow": connect_to_mlflow, "wandb": connect_to_wandb}


def retries_after(failure: Exception) -> int:
    """How often to try again at the end of a run. lockstep waits for this, so only a server that answers gets long."""
    if isinstance(failure, ImportError):
        return 0
    return 5 if isinstance(failure, BusyError) else 2


class Feed:
    def __init__(self, name: str, folder: RunFolder) -> None:
        self.name = name
        self.folder = folder
        self.last_complaint = ""
        self.disconnect()

    def disconnect(self) -> None:
        """The next attempt connects afresh, and so learns again what the tracker has."""
        self.tracker: Tracker | None = None
        self.offset = 0  # How many bytes of metrics.jsonl the tracker has been given.
        self.uploaded: dict[Path, int] = {}  # The modification time that each file had.

    def catch_up(self, *, finish: bool = False) -> Exception | None:
        """Sends all that is new. Returns the failure, if there is one, after logging it."""
        try:
            self.tracker = self.tracker or CONNECTORS[self.name](self.folder)
            rows, self.offset = self.folder.rows(self.offset)
            self.tracker.send(rows)
            self.upload_changed_files(self.tracker)
            if finish:
                self.tracker.finish()
        except Exception as error:
            if str(error) != self.last_complaint:
                print(f"{self.name}: {error}", file=sys.stderr)
            self.last_complaint = str(error)
            self.disconnect()
            return error
        return None

    def upload_changed_files(self, tracker: Tracker) -> None:
        for file in self.folder.files():
            with contextlib.suppress(FileNotFoundError):  # The run removes its older checkpoints.
                modified = file.stat().st_mtime_ns
                if self.uploaded.get(file) != modified:
                    tracker.upload(file)
                    self.uploaded[file] = modified

    def finish(self) -> bool:
        """Sends the rest and the summary, and returns whether that worked. Nothing comes after, so it tries again."""
        retries = 0
        while True:
            failure = self.catch_up(finish=True)
            if failure is None:
                return True
            if retries >= retries_after(failure):
                return False

            time.sleep(2**retries)
            retries += 1
