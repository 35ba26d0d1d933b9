"""Follows a run until standard input ends, then sends the rest. usage: RUN TRACK_SECTION_AS_JSON"""

import contextlib
import json
import select
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from lockstep.trackers.folder import RunFolder, Tracker
from lockstep.trackers.mlflow_rest import Mlflow

SECONDS_BETWEEN_SENDS = 5


def connect_to_wandb(folder: RunFolder) -> Tracker:
    try:
        from lockstep.trackers.wandb_sdk import Wandb
    except ImportError as error:
        raise RuntimeError(f"{error}; pip install 'lockstep-torch[wandb]'") from error
    return Wandb(folder)


@dataclass
class Feed:
    name: str
    connect: Callable[[RunFolder], Tracker]
    tracker: Tracker | None = None
    offset: int = 0
    complaint: str = ""
    uploaded: dict[Path, int] = field(default_factory=dict)  # When each file was written.

    def upload_changes(self, tracker: Tracker, folder: RunFolder) -> None:
        for file in folder.files():
            with contextlib.suppress(FileNotFoundError):  # The run removes its older checkpoints.
                written = file.stat().st_mtime_ns
                if self.uploaded.get(file) != written:
                    tracker.upload(file)
                    self.uploaded[file] = written

    def catch_up(self, folder: RunFolder, last: bool) -> bool:
        """After a failure it connects afresh, and so learns again what the tracker has."""
        try:
            self.tracker = self.tracker or self.connect(folder)
            rows, self.offset = folder.rows(self.offset)
            self.tracker.send(rows)
            self.upload_changes(self.tracker, folder)
            if last:
                self.tracker.finish()
        except Exception as error:
            if self.complaint != str(error):
                print(f"{self.name}: {error}", file=sys.stderr)
            self.tracker, self.offset, self.complaint, self.uploaded = None, 0, str(error), {}
        return self.tracker is not None

    def finish(self, folder: RunFolder) -> bool:
        """Nothing comes after this, so a connection that fails is tried again."""
        for pause in (1, 2):
            if self.catch_up(folder, last=True):
                return True
            time.sleep(pause)
        return self.catch_up(folder, last=True)


def main() -> None:
    folder = RunFolder(Path(sys.argv[1]), json.loads(sys.argv[2]))
    feeds = [feed for feed in (Feed("mlflow", Mlflow), Feed("wandb", connect_to_wandb)) if folder.track[feed.name]]
    pause = 0
    while not select.select([sys.stdin], [], [], pause)[0]:
        pause = SECONDS_BETWEEN_SENDS
        for feed in feeds:
            feed.catch_up(folder, last=False)
    sent = [feed.finish(folder) for feed in feeds]
    sys.exit(0 if all(sent) else 1)


if __name__ == "__main__":
    main()
