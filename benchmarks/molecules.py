"""Synthetic graphs with the sizes and the rings of drug-like molecules, in an OGB folder."""

import itertools
from pathlib import Path

import numpy as np
import numpy.typing as npt
import torch
from torch_geometric.data import Data

ATOM_SIZES = [119, 5, 12, 12, 10, 6, 6, 2, 2]
BOND_SIZES = [5, 6, 2]


def random_bonds(random: np.random.Generator, atoms: int, ring_share: float) -> list[tuple[int, int]]:
    """Grows a molecule by single atoms, and by rings of five or six that hang on an atom or share a bond."""
    bonds: list[tuple[int, int]] = []
    size = 1
    while size < atoms:
        length = int(random.integers(5, 7))
        if size + length - 1 > atoms or random.random() > ring_share:
            path = [int(random.integers(max(0, size - 3), size)), size]
        elif bonds and random.random() < 0.3:
            path = [bonds[-1][0], *range(size, size + length - 2), bonds[-1][1]]
        else:
            path = [size - 1, *range(size, size + length - 1), size - 1]
        bonds += itertools.pairwise(path)
        size = max(path) + 1
    return bonds


def write_molecules(folder: Path, labels: npt.NDArray[np.float64], mean_atoms: float, ring_share: float) -> Path:
    """A graph for each row of `labels`."""
    random = np.random.default_rng(0)
    sizes = 1 + random.gamma(6, (mean_atoms - 0.5) / 6, len(labels)).astype(int)
    bonds = [random_bonds(random, size, ring_share) for size in sizes]
    counts = [len(pairs) for pairs in bonds]
    files = {
        "num-node-list": sizes,
        "num-edge-list": np.array(counts),
        "edge": np.array([pair for pairs in bonds for pair in pairs]),
        "node-feat": random.integers(0, np.minimum(ATOM_SIZES, 9), (sum(sizes), 9)),
        "edge-feat": random.integers(0, BOND_SIZES, (sum(counts), 3)),
        "graph-label": labels,
    }
    (folder / "raw").mkdir(parents=True, exist_ok=True)
    for name, rows in files.items():
        np.savetxt(folder / f"raw/{name}.csv.gz", rows, "%.17g", ",")
    return folder


def read_molecules(folder: Path) -> list[Data]:
    """With each bond as two directed edges, first all forward and then all back."""

    def read(name: str) -> torch.Tensor:
        return torch.tensor(np.loadtxt(folder / f"raw/{name}.csv.gz", delimiter=",", ndmin=2))

    atoms, bonds = (read(f"num-{kind}-list").flatten().long().tolist() for kind in ("node", "edge"))
    sizes = {"node-feat": atoms, "edge": bonds, "edge-feat": bonds}
    parts = [torch.split(read(name).long(), counts) for name, counts in sizes.items()]
    return [
        Data(x=x, edge_index=torch.cat([ends, ends.flip(1)]).T, edge_attr=kinds.repeat(2, 1), y=y[None])
        for x, ends, kinds, y in zip(*parts, read("graph-label"), strict=True)
    ]
