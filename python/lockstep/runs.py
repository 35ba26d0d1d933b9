"""A run folder, read from Python."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from lockstep.calls import Pathlike, as_flags, call
from lockstep.errors import InputError

if TYPE_CHECKING:
    import torch

Weights = Literal["best", "last", "ema", "average", "ema-average"]


class Run:
    """A run folder, usable wherever a path is. Each property reads the folder anew, so it can follow a live run."""

    def __init__(self, path: Pathlike) -> None:
        self.path = Path(path).absolute()
        if not (self.path / "run.json").is_file():
            raise InputError(f"{path} is not a run folder")

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def config(self) -> dict[str, Any]:
        """Every key, as it was resolved."""
        return dict(json.loads((self.path / "run.json").read_bytes())["config"])

    @property
    def summary(self) -> dict[str, Any]:
        return dict(json.loads((self.path / "summary.json").read_bytes()))

    @property
    def status(self) -> str:
        return str(self.summary["status"])

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The records of metrics.jsonl; `pandas.DataFrame` takes them as they are."""
        *whole_lines, _unfinished = (self.path / "metrics.jsonl").read_bytes().split(b"\n")
        return [json.loads(line) for line in whole_lines]

    @property
    def best_weights(self) -> Path:
        """The file of the best weights. It holds the config too, so it is the whole model."""
        return self.path / "best.safetensors"

    def state_dict(self, weights: Weights = "best", *, backbone: bool = False) -> dict[str, "torch.Tensor"]:
        """The weights, for `load_state_dict`. With `backbone`, only that part of the model, under its own names."""
        import torch

        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "weights.pt"
            call("export", [str(self.path), *as_flags(out=file, weights=weights, backbone=backbone)])
            return dict(torch.load(file))

    def plot(self, path: Pathlike | None = None) -> Path:
        """Draws the loss, the metric that picks the best weights and the rate, by default into the run's curves.png."""
        from lockstep.curves import draw_curves

        target = Path(path or self.path / "curves.png")
        draw_curves(self.metrics, self.config["eval"]["metric"]).savefig(target, dpi=150)
        return target
