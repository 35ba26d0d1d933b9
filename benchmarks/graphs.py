"""The graph networks' steps, batching included. PyTorch Geometric collates in the training process."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from graph_peers import Gine, PTensors, WithCycles
from molecules import read_molecules, write_molecules
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from workload import Batch, Config, Workload


class WithLoss(nn.Module):
    def __init__(self, net: nn.Module, loss: nn.Module) -> None:
        super().__init__()
        self.net, self.loss = net, loss

    def forward(self, data: Data) -> torch.Tensor:
        known = data.y.isfinite()
        loss: torch.Tensor = (self.loss(self.net(data), data.y.nan_to_num().float()) * known).sum() / known.sum()
        return loss


def loader(convert: Callable[[Data], Data]) -> Callable[[Path, int, torch.device], Iterator[Batch]]:
    def batches(folder: Path, size: int, device: torch.device) -> Iterator[Batch]:
        graphs = DataLoader([convert(graph) for graph in read_molecules(folder)], size, shuffle=True)
        while True:
            yield from ((batch.to(device, non_blocking=True),) for batch in graphs)

    return batches


def tox21_like(folder: Path, count: int) -> Config:
    labels = np.random.default_rng(0).choice([0, 1, np.nan], (count, 12), p=[0.77, 0.06, 0.17])
    return {"task": "graph", "data": {"path": str(write_molecules(folder, labels, 18.6, 0.16))}, "model": "gine"}


def zinc_like(folder: Path, count: int) -> Config:
    path = write_molecules(folder, np.random.default_rng(0).normal(size=(count, 1)), 23.2, 0.3)
    data = {"path": str(path), "target_mean": 0, "target_std": 1}
    return {"task": "graph", "data": data, "model": "ptensors", "loss": "l1"}


def adam(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), fused=True)


WORKLOADS = {
    "gine": Workload(
        batch_size=128,
        cpu_batch_size=128,
        config=tox21_like,
        plain={"model.dropout": 0},
        model=lambda: WithLoss(Gine(12), nn.BCEWithLogitsLoss(reduction="none")),
        optimizer=adam,
        batches=loader(lambda graph: graph),
        mixed_precision=False,
        cpu_steps=4,
    ),
    "ptensors": Workload(
        batch_size=256,
        cpu_batch_size=256,
        config=zinc_like,
        plain={},
        model=lambda: WithLoss(PTensors(1), nn.L1Loss(reduction="none")),
        optimizer=adam,
        batches=loader(WithCycles.of),
        mixed_precision=False,
        cpu_steps=4,
    ),
}
