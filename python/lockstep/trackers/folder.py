"""What the trackers read from a run folder, and what each of them must be able to do."""

import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

Fields = dict[str, Any]
Row = tuple[int, dict[str, float]]  # A step, and its metrics under the names that TensorBoard has for them.

# What each value of `track.files` sends. The report and its figures show images of the data, and their names.
PATTERNS = {
    "none": [],
    "report": ["report.html", "summary.json", "figures/*.jpg"],
    "weights": ["best.safetensors"],
    "checkpoints": ["best.safetensors", "checkpoints/step-*/*.*"],
}


class BusyError(Exception):
    """The tracker's server is up, but cannot take a request at the moment."""


class Tracker(Protocol):
    def send(self, rows: list[Row]) -> None:
        """Takes the next rows. They start at the run's first step, so a tracker skips those that it has."""

    def upload(self, file: Path) -> None:
        """Takes a file of the run folder that is new or has changed."""

    def finish(self) -> None:
        """Sends the summary, and ends the run."""


def flatten(fields: Fields, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values of nested dicts, under dotted keys."""
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def as_row(record: Fields) -> Row:
    is_moving_average = (record["split"], record["weights"]) == ("val", "ema")
    prefix = "val_ema" if is_moving_average else record["split"]
    numbers = {key: value for key, value in record.items() if key != "step" and isinstance(value, int | float)}
    return record["step"], {f"{prefix}/{key}": value for key, value in numbers.items()}


@dataclass(frozen=True)
class RunFolder:
    path: Path
    track: Fields = field(default_factory=dict)  # The config's `track` section.

    def read(self, name: str) -> Fields:
        file = self.path / name
        return dict(json.loads(file.read_bytes())) if file.exists() else {}

    @property
    def sweep(self) -> Path | None:
        """The folder of the sweep that this run is a trial of."""
        above = self.path.parent.parent
        return above if self.path.parent.name == "trials" and (above / "journal.jsonl").exists() else None

    def name(self, from_environment: str | None = None) -> str:
        """The name in the config, or else the one from the tracker's own variable, or else the folder's."""
        given = self.track["name"] or from_environment
        if self.sweep:
            return f"{given or self.sweep.name}-{self.path.name}"
        return str(given or self.path.name)

    def config(self) -> Fields:
        return {key: value for key, value in self.read("run.json")["config"].items() if key != "settled"}

    def summary(self) -> Fields:
        """The run's summary without its warnings, which name samples."""
        return {key: value for key, value in self.read("summary.json").items() if key != "warnings"}

    def recall(self, key: str) -> Any:  # noqa: ANN401
        return self.read("trackers.json").get(key)

    def remember(self, key: str, value: object) -> None:
        """Keeps a value in the folder, for later launches to `recall`."""
        partial = self.path / f".trackers.{uuid.uuid4().hex}.partial"
        partial.write_text(json.dumps(self.read("trackers.json") | {key: value}))
        partial.replace(self.path / "trackers.json")

    def rows(self, offset: int) -> tuple[list[Row], int]:
        """The whole lines of metrics.jsonl from byte `offset` on, and the offset after them."""
        with (self.path / "metrics.jsonl").open("rb") as log:
            log.seek(offset)
            lines = [line for line in log if line.endswith(b"\n")]
        return [as_row(json.loads(line)) for line in lines], offset + sum(map(len, lines))

    def files(self) -> list[Path]:
        """The config, and what `track.files` asks for."""
        patterns = ["config.yaml", *(pattern for asked in self.track["files"] for pattern in PATTERNS[asked])]
        return sorted({file for pattern in patterns for file in self.path.glob(pattern)})
