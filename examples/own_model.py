"""A classifier, a backbone, a graph network and a loss of your own. Run it to store them: own_model.py FOLDER."""

import sys
from pathlib import Path

import lockstep
import torch
from torch import Tensor, nn


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.GELU())


class Classifier(nn.Module):
    def __init__(self, classes: int, width: int = 32, dropout: float = 0.2) -> None:
        super().__init__()
        self.trunk = nn.Sequential(block(3, width), block(width, width), nn.AdaptiveAvgPool2d(2))
        self.dropout, self.head = nn.Dropout(dropout), nn.Linear(4 * width, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.dropout(self.trunk(images).view(len(images), -1)))
        return logits


class Backbone(nn.Module):
    """Its maps have the strides 2 to 32. DETR takes the last, and the U-Net all."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.stages = nn.ModuleList(block(inputs, width) for inputs in (3, width, width, width, width))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [images]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class GatedLayer(nn.Module):
    def __init__(self, width: int, edge_features: int) -> None:
        super().__init__()
        self.gate, self.message = nn.Linear(edge_features, width), nn.Linear(width, width)
        self.norm = lockstep.NodeNorm(width)

    def forward(self, x: Tensor, batch: lockstep.GraphBatch) -> Tensor:
        messages = self.gate(batch.edges).sigmoid() * self.message(x).index_select(0, batch.edge_index[0])
        update: Tensor = self.norm(x.index_add(0, batch.edge_index[1], messages.to(x.dtype)), batch.node_mask)
        return x + update.relu()


class GraphNetwork(nn.Module):
    def __init__(self, outputs: int, width: int = 64, node_features: int = 174, edge_features: int = 13) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(node_features, width), nn.Linear(width, outputs)
        self.layers = nn.ModuleList(GatedLayer(width, edge_features) for _ in range(3))

    def forward(self, batch: lockstep.GraphBatch) -> Tensor:
        x = self.embed(batch.nodes)
        for layer in self.layers:
            x = layer(x, batch)
        outputs: Tensor = self.head(x.new_zeros(batch.graphs, x.size(1)).index_add(0, batch.node_graph, x))
        return outputs


class PolyLoss(nn.Module):
    """Poly-1 (Leng et al., 2022): cross-entropy, plus epsilon times the probability that is left to other classes."""

    def __init__(self, epsilon: float = 2.0) -> None:
        super().__init__()
        self.epsilon = epsilon

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        surprise = nn.functional.cross_entropy(logits, labels, reduction="none")
        return surprise - self.epsilon * torch.expm1(-surprise)


def save_all(folder: Path, width: int = 32) -> None:
    lockstep.save_model(Classifier(3, width), torch.zeros(2, 3, 32, 32), folder / "classifier.pt")
    lockstep.save_model(Backbone(width), torch.zeros(2, 3, 64, 64), folder / "backbone.pt")
    lockstep.save_model(GraphNetwork(1, width), lockstep.example_graphs(), folder / "graphs.pt")
    lockstep.save_model(PolyLoss(), (torch.randn(4, 3), torch.tensor([0, 1, 2, 0])), folder / "loss.pt")


if __name__ == "__main__":
    save_all(Path(sys.argv[1]))
