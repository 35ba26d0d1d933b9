"""What the trackers read from a run."""

import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

Fields = dict[str, Any]
Row = tuple[int, dict[str, float]]  # A step, and figures under the names that TensorBoard has for them.

# What each value of `track.files` sends. The report and its figures show images of the data, and their names.
PATTERNS = {
    "none": [],
    "report": ["report.html", "summary.json", "figures/*.jpg"],
    "weights": ["best.safetensors"],
    "checkpoints": ["best.safetensors", "checkpoints/step-*/*.*"],
}


class Tracker(Protocol):
    def send(self, rows: list[Row]) -> None:
        """Rows from the start of the run on; it passes over those that it has."""

    def upload(self, file: Path) -> None: ...

    def finish(self) -> None: ...


def flatten(fields: Fields, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@dataclass(frozen=True)
class RunFolder:
    path: Path
    track: Fields = field(default_factory=dict)

    def read(self, name: str) -> Fields:
        return dict(json.loads((self.path / name).read_text())) if (self.path / name).exists() else {}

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
        """Without the warnings, which name samples."""
        return {key: value for key, value in self.read("summary.json").items() if key != "warnings"}

    def recall(self, key: str) -> Any:  # noqa: ANN401
        return self.read("trackers.json").get(key)

    def remember(self, key: str, value: object) -> None:
        partial = self.path / f".trackers.{uuid.uuid4().hex}.partial"
        partial.write_text(json.dumps(self.read("trackers.json") | {key: value}))
        partial.replace(self.path / "trackers.json")

    def rows(self, offset: int) -> tuple[list[Row], int]:
        """Those past a place in the log, and the new place."""
        with (self.path / "metrics.jsonl").open("rb") as log:
            log.seek(offset)
            lines = [line for line in log if line.endswith(b"\n")]
        rows = []
        for record in map(json.loads, lines):
            step, split = record.pop("step"), record["split"]
            prefix = "val_ema" if (split, record["weights"]) == ("val", "ema") else split
            rows.append((step, {f"{prefix}/{k}": v for k, v in record.items() if isinstance(v, int | float)}))
        return rows, offset + sum(map(len, lines))

    def files(self) -> list[Path]:
        """The config, and what `track.files` asks for."""
        patterns = ["config.yaml", *(pattern for asked in self.track["files"] for pattern in PATTERNS[asked])]
        return sorted({file for pattern in patterns for file in self.path.glob(pattern)})
