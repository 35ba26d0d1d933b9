"""What the trackers read from a run."""

import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

Fields = dict[str, Any]
Row = tuple[int, dict[str, float]]  # A step, and figures under the names that TensorBoard has for them.


class Tracker(Protocol):
    def send(self, rows: list[Row]) -> None:
        """Rows from the start of the run on; it passes over those that it has."""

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
    track: Fields

    def read(self, name: str) -> Fields:
        return dict(json.loads((self.path / name).read_text())) if (self.path / name).exists() else {}

    @property
    def name(self) -> str:
        return str(self.track["name"] or self.path.name)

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

    def pictures(self) -> list[Path]:
        return sorted(self.path.glob("figures/*.jpg"))

    def files(self) -> list[Path]:
        """The report and the config, and what `track.files` asks for."""
        patterns = ["report.html", "config.yaml", "summary.json"]
        patterns += {"none": [], "weights": ["best.safetensors"]}.get(
            self.track["files"], ["best.safetensors", "checkpoints/step-*/*.*"]
        )
        return [file for pattern in patterns for file in sorted(self.path.glob(pattern))]
