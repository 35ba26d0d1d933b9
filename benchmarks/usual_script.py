"""examples/fashion-mnist.yaml and tox21.yaml as one would write them in PyTorch. to_score.py starts it."""

import csv
import gzip
import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
Places = dict[str, list[int]]


def fit(
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    loader: torch.utils.data.DataLoader[Any],
    epochs: int,
    share_of_rate: Callable[[float], float],
    loss_of: Callable[[Any], Tensor],
) -> Iterator[int]:
    """Yields after each epoch, in evaluation mode. `share_of_rate` takes the epochs that have passed."""
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: share_of_rate(step / len(loader)))
    for epoch in range(1, epochs + 1):
        model.train()
        for batch in loader:
            optimizer.zero_grad()
            loss_of(batch).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            yield epoch


def fashion_mnist(folder: Path, places: Places, compiled: bool) -> Iterator[dict[str, float]]:
    """The images are one tensor, which is faster than torchvision's dataset."""
    from torchvision.models.resnet import BasicBlock

    def read(name: str, header: int) -> Tensor:
        return torch.tensor(np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header))

    def logits(network: Callable[[Tensor], Tensor], pixels: Tensor) -> Tensor:
        images = ((pixels / 255 - 0.286) / 0.353).expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cuda", torch.bfloat16, enabled=DEVICE.type == "cuda"):
            return network(images).float()

    def loss_of(batch: list[Tensor]) -> Tensor:
        pixels, wanted = (part.to(DEVICE, non_blocking=True) for part in batch)
        return functional.cross_entropy(logits(trained, pixels), wanted, label_smoothing=0.05)

    pixels, labels = (
        read("train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28),
        read("train-labels-idx1-ubyte.gz", 8).long(),
    )
    layers = [nn.Conv2d(3, 8, 3, 1, 1, bias=False), nn.BatchNorm2d(8), nn.ReLU(inplace=True), BasicBlock(8, 8)]
    for width in (8, 16, 32):
        shortcut = nn.Sequential(nn.Conv2d(width, 2 * width, 1, 2, bias=False), nn.BatchNorm2d(2 * width))
        layers.append(BasicBlock(width, 2 * width, 2, shortcut))
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))
    model.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    trained = torch.compile(model) if compiled else model  # Validation is too short to be worth compiling.
    optimizer = torch.optim.SGD(model.parameters(), 0.2, 0.9, weight_decay=5e-4, nesterov=True, fused=True)
    train = torch.utils.data.TensorDataset(pixels[places["train"]], labels[places["train"]])
    loader = torch.utils.data.DataLoader(train, 64, shuffle=True, drop_last=True)
    for epoch in fit(model, optimizer, loader, 2, lambda done: min(done / 0.3, (2 - done) / 1.7), loss_of):
        parts = torch.split(pixels[places["val"]], 128)
        said = torch.cat([logits(model, part.to(DEVICE)).argmax(1).cpu() for part in parts])
        yield {"epoch": epoch, "accuracy": (said == labels[places["val"]]).float().mean().item()}


def tox21(path: Path, places: Places, compiled: bool) -> Iterator[dict[str, float]]:
    from graph_peers import Gine
    from molecules import ATOM_SIZES, BOND_SIZES
    from sklearn.metrics import roc_auc_score
    from torch_geometric.loader import DataLoader
    from torch_geometric.utils import from_smiles

    def graph_at(line: int) -> Any:  # noqa: ANN401
        row = rows[line - 2]
        graph = from_smiles(row["smiles"])
        graph.x, graph.edge_attr = graph.x % torch.tensor(ATOM_SIZES), graph.edge_attr % torch.tensor(BOND_SIZES)
        graph.y = torch.tensor(
            [[float(cell or "nan") for name, cell in row.items() if name.startswith(("NR-", "SR-"))]]
        )
        return graph

    def loss_of(batch: Any) -> Tensor:  # noqa: ANN401
        known = batch.to(DEVICE).y.isfinite()
        losses = functional.binary_cross_entropy_with_logits(trained(batch), batch.y.nan_to_num(), reduction="none")
        return torch.as_tensor((losses * known).sum() / known.sum())

    with gzip.open(path, "rt") as file:
        rows = list(csv.DictReader(file))
    train, val = (
        DataLoader(list(map(graph_at, places[name])), 64, shuffle=name == "train") for name in ("train", "val")
    )
    model = Gine(12, virtual_node=True).to(DEVICE)
    for parameter in (p for name, p in model.named_parameters() if "embedding_list" in name):
        nn.init.xavier_uniform_(parameter)
    nn.init.zeros_(model.get_parameter("gnn_node.virtualnode_embedding.weight"))
    trained = torch.compile(model, dynamic=True) if compiled else model
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    for epoch in fit(model, optimizer, train, 30, lambda done: (1 + math.cos(math.pi * done / 30)) / 2, loss_of):
        said, truth = torch.cat([model(batch.to(DEVICE)).cpu() for batch in val]), torch.cat([batch.y for batch in val])
        scores = [roc_auc_score(y[y.isfinite()], x[y.isfinite()]) for x, y in zip(said.T, truth.T, strict=True)]
        yield {"epoch": epoch, "roc_auc": float(np.mean(scores))}


if __name__ == "__main__":
    example, data, splits, log, mode = sys.argv[1:]
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    places: Places = {"train": [], "val": [], "test": []}
    with Path(splits).open() as table:
        for entry in csv.DictReader(table):
            places[entry["split"]].append(int(re.findall(r"\d+", entry["sample"])[-1]))
    for record in (tox21 if example == "tox21" else fashion_mnist)(Path(data), places, mode == "compiled"):
        with Path(log).open("a") as lines:
            print(json.dumps({"split": "val", **record}), file=lines)
