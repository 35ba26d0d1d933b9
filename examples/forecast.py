"""A 1-D convolutional network that forecasts a nerve cell's membrane potential, from a recording in Matplotlib."""

from typing import Any

import lockstep
import numpy as np
import torch
from matplotlib.cbook import get_sample_data
from torch import Tensor, nn

PAST, FUTURE = 256, 16
SETTINGS: dict[str, Any] = {
    "optimizer": {"name": "adamw", "lr": 0.003},
    "train__batch_size": 64,
    "train__duration": "10 epochs",
}


def halving(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv1d(inputs, outputs, 7, 2, 3, bias=False), nn.BatchNorm1d(outputs), nn.ReLU())


class Model(nn.Module):
    def __init__(self, width: int = 32, dropout: float = 0.1) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            halving(1, width), halving(width, 2 * width), halving(2 * width, 2 * width), nn.Flatten()
        )
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(2 * width * PAST // 8, FUTURE))

    def forward(self, past: Tensor) -> Tensor:
        future: Tensor = past[:, -1:] + self.head(self.trunk(past.unsqueeze(1)))
        return future


def loss(model: nn.Module, batch: dict[str, Tensor]) -> Tensor:
    return nn.functional.huber_loss(model(batch["past"]), batch["future"], reduction="none")


def mae(model: nn.Module, batch: dict[str, Tensor]) -> Tensor:
    errors: Tensor = (model(batch["past"]) - batch["future"]).abs()
    return errors


def mae_of_no_change(_: nn.Module, batch: dict[str, Tensor]) -> Tensor:
    """The forecast to beat: that the potential stays where it is."""
    return (batch["past"][:, -1:] - batch["future"]).abs()


METRICS = {"mae": mae, "mae_of_no_change": mae_of_no_change}


def data() -> dict[str, Any]:
    """Windows overlap, so the recording is cut in two first: the last fifth is for validation."""
    recording = np.fromfile(get_sample_data("membrane.dat", asfileobj=False), np.float32)
    cut = len(recording) * 4 // 5
    recording = (recording - recording[:cut].mean()) / recording[:cut].std()

    def windows(part: np.ndarray[Any, Any]) -> dict[str, Any]:
        rows = np.lib.stride_tricks.sliding_window_view(part, PAST + FUTURE)
        return {"past": rows[:, :PAST], "future": rows[:, PAST:]}

    return {"train": windows(recording[:cut]), "val": windows(recording[cut:])}


if __name__ == "__main__":
    torch.manual_seed(0)
    lockstep.fit(Model(), loss, **data(), metrics=METRICS, out="runs/forecast", **SETTINGS)
