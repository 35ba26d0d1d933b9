"""The batch that a user's graph network is given, and a batch norm that leaves out its padding."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class GraphBatch(NamedTuple):
    """Some graphs as one, padded to a fixed size. All padding belongs to the last graph, whose outputs are dropped."""

    nodes: Tensor  # [N, node features]: each label one-hot, then any attributes. Zeros in the padding.
    edges: Tensor  # [E, edge features], likewise. Each edge is there once in each direction.
    edge_index: Tensor  # [2, E]: from and to. A padded edge joins the last node, which is padding, to itself.
    node_graph: Tensor  # [N]: the graph of each node, in ascending order.
    node_mask: Tensor  # [N]: false in the padding.
    edge_mask: Tensor  # [E]
    graphs: int  # Including that last one.


def padded(batch: GraphBatch, count: int) -> GraphBatch:
    """The batch with `count` more padded nodes, and as many more padded edges."""

    def longer(rows: Tensor, value: int) -> Tensor:
        return torch.cat([rows, rows.new_full((count, *rows.shape[1:]), value)])

    edge_index = longer(batch.edge_index.T, 0).T
    edge_mask = longer(batch.edge_mask, 0)
    last_node = len(batch.nodes) + count - 1
    return GraphBatch(
        nodes=longer(batch.nodes, 0),
        edges=longer(batch.edges, 0),
        edge_index=torch.where(edge_mask, edge_index, last_node),
        node_graph=longer(batch.node_graph, batch.graphs - 1),
        node_mask=longer(batch.node_mask, 0),
        edge_mask=edge_mask,
        graphs=batch.graphs,
    )


def example_graphs(node_features: int = 174, edge_features: int = 13) -> GraphBatch:
    """A few rings with random features, as the example for `save_model`. The defaults are those of molecules."""
    sizes = torch.tensor([3, 6, 4, 5])
    node_graph = torch.repeat_interleave(sizes)
    count = len(node_graph)

    # Each node has an edge to the next of its ring.
    first_of_ring = (sizes.cumsum(0) - sizes)[node_graph]
    sources = torch.arange(count)
    targets = first_of_ring + (sources - first_of_ring + 1) % sizes[node_graph]
    rings = torch.stack([sources, targets])

    generator = torch.Generator().manual_seed(0)
    nodes = torch.rand(count, node_features, generator=generator).round()
    edges = torch.rand(count, edge_features, generator=generator).round()

    real = torch.ones(count, dtype=torch.bool)
    batch = GraphBatch(
        nodes=nodes,
        edges=edges.repeat(2, 1),
        edge_index=torch.cat([rings, rings.flip(0)], dim=1),
        node_graph=node_graph,
        node_mask=real,
        edge_mask=real.repeat(2),
        graphs=len(sizes) + 1,
    )
    return padded(batch, count=3)


class NodeNorm(nn.Module):
    """`BatchNorm1d` over the rows that `mask` marks, with the same state dict."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__()
        self.eps = eps
        self.momentum = momentum
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))
        self.register_buffer("num_batches_tracked", torch.tensor(0))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        # A saved model's fingerprint covers this code, so after a change here a model saved again resumes no run.
        x, mean, variance = x.to(self.weight.dtype), self.running_mean, self.running_var
        if self.training:
            real = mask.unsqueeze(1)
            count = real.sum().to(x.dtype)
            mean = torch.where(real, x, 0.0).sum(0) / count.clamp_min(1)
            squares = torch.where(real, x - mean, 0.0).square().sum(0)
            variance = squares / count.clamp_min(1)

            # The running statistics move only if at least two rows are real.
            share = (count > 1).to(x.dtype) * self.momentum
            self.running_mean.lerp_(mean.detach(), share)
            self.running_var.lerp_(squares.detach() / (count - 1).clamp_min(1), share)
        return (x - mean) * torch.rsqrt(variance + self.eps) * self.weight + self.bias
