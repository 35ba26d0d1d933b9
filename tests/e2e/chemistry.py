"""Small tables of molecules whose targets can be learnt."""

import csv

CORES = ["c1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CCOC1", "c1ccc2ccccc2c1", "C1CC2CCC1C2", "c1ccsc1", "C1CC1", "C1CCNC1"]
CORES += ["c1ccc2occc2c1", "C1CCC1", "CC"]
SIDES = ["", "N", "O", "Cl", "CC", "NCC", "OCC", "CC(=O)", "N#C", "FC(F)(F)"]


def molecules():
    """The first core has ten molecules and the last ones have five."""
    rows = []
    for number, core in enumerate(CORES):
        for side in SIDES[: max(5, 10 - number)]:
            smiles = side + core
            rows.append(
                {
                    "name": f"compound {len(rows)}, pure",
                    "smiles": smiles,
                    "weight": 1000 + 12.5 * sum(map(str.isalpha, smiles)),
                    "logp": "" if len(rows) % 7 == 0 else -0.25 * len(side) - smiles.count("N"),
                    "amine": int("N" in smiles),
                    "oxy": "" if len(rows) % 3 == 0 else int("O" in smiles),
                    "family": "aromatic" if "c" in smiles else "ring" if "1" in smiles else "chain",
                }
            )
    return rows


def save_table(path, *columns, rows=None):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["name", "smiles", *columns], extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(molecules() if rows is None else rows)
    return path


def tiny(path, name="gine"):
    """The least config for the graphs at `path`."""
    return {"task": "graph", "data.path": path, "model": {"name": name, "width": 16, "layers": 2}, "train.threads": 1}
