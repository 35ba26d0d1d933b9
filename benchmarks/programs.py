"""The steps of the three examples of `lockstep.fit`. PyTorch is handed one batch, ready on the device."""

import importlib
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import lockstep
import numpy as np
import torch
import yaml
from torch import Tensor, nn
from workload import Batch, Config, Workload

sys.path.append(str(Path(__file__).parents[1] / "examples"))


class WithLoss(nn.Module):
    def __init__(self, net: nn.Module, loss: Callable[[nn.Module, Any], Any]) -> None:
        super().__init__()
        self.net = net.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.loss = loss

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        result = self.loss(self.net, batch)
        return torch.stack([term.mean() for term in (result.values() if isinstance(result, dict) else [result])]).sum()


def example(name: str) -> Workload:
    module = importlib.import_module(name)
    size, rate = module.SETTINGS["train__batch_size"], module.SETTINGS["optimizer"]["lr"]

    def first_samples(count: int) -> dict[str, Any]:
        return {field: np.array(rows[:count]) for field, rows in module.data()["train"].items()}

    def config(folder: Path, count: int) -> Config:
        # The paths in a saved config are relative to its folder, which must be that of the benchmark's config.
        saved = lockstep.save_task(
            module.Model(), module.loss, folder.parent / "task.yaml", train=first_samples(count), **module.SETTINGS
        )
        return dict(yaml.safe_load(saved.read_text()))

    def batches(_: Path, count: int, device: torch.device) -> Iterator[Batch]:
        return itertools.repeat(
            ({field: torch.tensor(rows, device=device) for field, rows in first_samples(count).items()},)
        )

    return Workload(
        batch_size=size,
        cpu_batch_size=size,
        config=config,
        plain=None,
        model=lambda: WithLoss(module.Model(), module.loss),
        optimizer=lambda model: torch.optim.AdamW(model.parameters(), rate, fused=True),
        batches=batches,
        mixed_precision=True,
        clip_norm=module.SETTINGS.get("train__clip_norm"),
        cpu_steps={"gpt": 4, "forecast": 100, "autoencoder": 20}[name],
    )


WORKLOADS = {name: example(name) for name in ("gpt", "forecast", "autoencoder")}
