"""The graph networks in PyTorch Geometric, under lockstep's weight names. The tests use them as oracles too."""

import networkx
import torch
from molecules import ATOM_SIZES, BOND_SIZES
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import GINEConv
from torch_geometric.utils import scatter


def stack(*widths: int, bias: bool = False) -> nn.Sequential:
    layers: list[nn.Module] = []
    for i, width in enumerate(widths[1:]):
        layers += [nn.Linear(widths[i], width, bias), nn.BatchNorm1d(width), nn.ReLU()]
    return nn.Sequential(*layers)


class Encoder(nn.Module):
    def __init__(self, noun: str, width: int) -> None:
        super().__init__()
        self.tables = [nn.Embedding(size, width) for size in (ATOM_SIZES if noun == "atom" else BOND_SIZES)]
        self.add_module(f"{noun}_embedding_list", nn.ModuleList(self.tables))

    def forward(self, labels: Tensor) -> Tensor:
        total: Tensor = self.tables[0](labels[:, 0])
        for column in range(1, len(self.tables)):
            total = total + self.tables[column](labels[:, column])
        return total


class Conv(GINEConv):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__(nn.Identity(), train_eps=True)
        self.mlp = stack(width, 2 * width, bias=True).append(nn.Linear(2 * width, width))
        self.bond_encoder = Encoder("bond", width)


class Gine(nn.Module):
    def __init__(
        self,
        outputs: int,
        width: int = 300,
        layers: int = 5,
        dropout: float = 0.5,
        pooling: str = "mean",
        virtual_node: bool = False,
        residual: bool = False,
    ) -> None:
        super().__init__()
        self.dropout, self.pooling, self.residual = nn.Dropout(dropout), pooling, residual
        self.convs = [Conv(width) for _ in range(layers)]
        self.norms = [nn.BatchNorm1d(width) for _ in range(layers)]
        self.mlps = [stack(width, 2 * width, width, bias=True) for _ in range(layers - 1) if virtual_node]
        self.gnn_node = nn.ModuleDict(
            {
                "atom_encoder": Encoder("atom", width),
                "convs": nn.ModuleList(self.convs),
                "batch_norms": nn.ModuleList(self.norms),
                "mlp_virtualnode_list": nn.ModuleList(self.mlps),
                **({"virtualnode_embedding": nn.Embedding(1, width)} if virtual_node else {}),
            }
        )
        self.graph_pred_linear = nn.Linear(width, outputs)

    def forward(self, data: Data) -> Tensor:
        graphs = len(data.y)
        h = self.gnn_node["atom_encoder"](data.x)
        v = self.gnn_node["virtualnode_embedding"](data.batch.new_zeros(graphs)) if self.mlps else h
        for i, conv in enumerate(self.convs):
            last = i + 1 == len(self.convs)
            a = h + v[data.batch] if self.mlps else h
            h = self.norms[i](conv.mlp(conv(a, data.edge_index, conv.bond_encoder(data.edge_attr))))
            h = self.dropout(h if last else h.relu())
            h = h + a if self.residual else h
            if self.mlps and not last:
                update = self.dropout(self.mlps[i](v + scatter(a, data.batch, 0, graphs)))
                v = update + v if self.residual else update
        output: Tensor = self.graph_pred_linear(scatter(h, data.batch, 0, graphs, self.pooling))
        return output


class WithCycles(Data):  # type: ignore[misc]
    """Each bond once, and a row for each atom of each chordless cycle, with the bonds before and after it."""

    @staticmethod
    def of(data: Data) -> "WithCycles":
        ends = data.edge_index[:, : data.num_edges // 2]
        bond = {frozenset(pair): number for number, pair in enumerate(ends.T.tolist())}
        cycles = list(networkx.chordless_cycles(networkx.Graph(ends.T.tolist())))
        rows = [
            (atom, number, *(bond[frozenset((atom, ring[(i + way) % len(ring)]))] for way in (-1, 1)))
            for number, ring in enumerate(cycles)
            for i, atom in enumerate(ring)
        ]
        atom, cycle, before, after = torch.tensor(rows, dtype=torch.long).view(-1, 4).T
        lengths = torch.tensor([len(ring) for ring in cycles], dtype=torch.long)
        rings = {"atom": atom, "cycle": cycle, "before": before, "after": after, "lengths": lengths}
        return WithCycles(x=data.x, edge_index=ends, edge_attr=data.edge_attr[: ends.shape[1]], y=data.y, **rings)

    def __inc__(self, key: str, *_: object) -> int:
        atoms, bonds = len(self.x), len(self.edge_attr)
        return {"edge_index": atoms, "atom": atoms, "cycle": len(self.lengths), "before": bonds, "after": bonds}.get(
            key, 0
        )


def per_cycle(rows: Tensor, data: Data, reduce: str) -> Tensor:
    reduced: Tensor = scatter(rows, data.cycle, 0, len(data.lengths), reduce)
    return reduced[data.cycle]


class NodeEdge(nn.Module):
    def __init__(self, d: int) -> None:
        super().__init__()
        self.epsilon1, self.epsilon2 = (nn.Parameter(torch.zeros(())) for _ in range(2))
        self.lvl_mlp_1, self.lvl_mlp_2, self.lift_mlp = stack(2 * d, d), stack(d, 2 * d, d), stack(d, 2 * d, d)

    def forward(self, h: Tensor, e: Tensor, data: Data) -> tuple[Tensor, Tensor]:
        first, second = data.edge_index
        u = h[first] + h[second]
        m = self.lvl_mlp_1(torch.cat([u, e], 1))
        summed = ((1 + self.epsilon1) * h).index_add(0, first, m).index_add(0, second, m)
        return self.lvl_mlp_2(summed), self.lift_mlp((1 + self.epsilon2) * e + u)


class EdgeCycle(nn.Module):
    def __init__(self, d: int) -> None:
        super().__init__()
        self.epsilon1_1, self.epsilon1_2, self.epsilon2 = (nn.Parameter(torch.zeros(())) for _ in range(3))
        self.lvl_mlp_1, self.lvl_mlp_2, self.lift_mlp = stack(3 * d, d), stack(d, 2 * d, d), stack(2 * d, 2 * d, d)

    def ring_input(self, c: Tensor, t: Tensor, data: Data) -> Tensor:
        return (1 + self.epsilon2) * torch.cat([c, per_cycle(c, data, "mean")], 1) + t

    def forward(self, e: Tensor, c: Tensor, data: Data) -> tuple[Tensor, Tensor]:
        after = e[data.after]
        t = torch.cat([(e[data.before] + after) / 2, per_cycle(after, data, "sum")], 1)
        q = self.lvl_mlp_1(torch.cat([t, c], 1))
        r = (scatter(q, data.before, 0, len(e), "mean") + scatter(q, data.after, 0, len(e), "mean")) / 2
        s = scatter(per_cycle(q, data, "mean"), data.after, 0, len(e))
        edges = self.lvl_mlp_2((1 + self.epsilon1_1) * e + (1 + self.epsilon1_2) * r + s)
        return edges, self.lift_mlp(self.ring_input(c, t, data))


class Layer(nn.Module):
    def __init__(self, d: int) -> None:
        super().__init__()
        self.node_edge, self.edge_cycle, self.mlp = NodeEdge(d), EdgeCycle(d), stack(2 * d, d)

    def forward(self, h: Tensor, e: Tensor, c: Tensor, data: Data) -> tuple[Tensor, Tensor, Tensor]:
        (h, from_nodes), (from_cycles, c) = self.node_edge(h, e, data), self.edge_cycle(e, c, data)
        return h, self.mlp(torch.cat([from_nodes, from_cycles], 1)), c


class CycleEncoder(nn.Module):
    def __init__(self, d: int) -> None:
        super().__init__()
        self.emb, self.epsilon = Encoder("atom", d), nn.Parameter(torch.zeros(()))

    def forward(self, data: Data) -> Tensor:
        z: Tensor = self.emb(data.x[data.atom])
        return (1 + self.epsilon) * z + per_cycle(z, data, "sum")


class PTensors(nn.Module):
    def __init__(self, outputs: int, width: int = 128, layers: int = 4, pooling: str = "sum") -> None:
        super().__init__()
        self.pooling = pooling
        self.atom_encoder, self.edge_encoder = Encoder("atom", width), Encoder("bond", width)
        self.cycle_encoder = CycleEncoder(width)
        self.layers = nn.ModuleList(Layer(width) for _ in range(layers))
        self.pool_mlps = nn.ModuleList(stack(width, 2 * width) for _ in range(3))
        self.lin = nn.Linear(2 * width, outputs)

    def forward(self, data: Data) -> Tensor:
        states = self.atom_encoder(data.x), self.edge_encoder(data.edge_attr), self.cycle_encoder(data)
        for layer in self.layers:
            states = layer(*states, data)
        owners = data.batch, data.batch[data.edge_index[0]], data.batch[data.atom]
        pooled = [
            mlp(scatter(rows, owner, 0, len(data.y), self.pooling))
            for mlp, rows, owner in zip(self.pool_mlps, states, owners, strict=True)
        ]
        output: Tensor = self.lin(pooled[0] + pooled[1] + pooled[2])
        return output
