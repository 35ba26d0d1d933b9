"""Tables, OGB folders and TU folders."""

import csv
import gzip
import io
import json
import shutil

import numpy as np
import pytest
from chemistry import molecules, save_table, tiny
from molecules import read_molecules, write_molecules
from program import SHARED, needs_shared, refusal, result, run, table, train
from safetensors.torch import load_file

UNTRAINED = {"train.duration": "0 steps"}


TARGETS = {"data.targets": ["weight", "logp"]}


def fingerprint(out, path, more=None):
    """The contents of each split, and all that was settled from them."""
    record = json.loads((train(out, tiny(path), UNTRAINED, more or {}) / "run.json").read_text())
    return record["data"], record["config"]["data"] | {"path": None}


def rewritten(text, delimiter=",", cell=lambda cell: cell, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, **dialect).writerows(
        map(cell, row) for row in csv.reader(io.StringIO(text))
    )
    return buffer.getvalue()


def german(text):
    return rewritten(text, ";", lambda cell: cell.replace(".", ",").replace("smiles", "SMILES"))


SAVED_AS = {
    "excel": lambda t: ("Solubility SMILES; May;;\r\n;;;\r\n" + german(t).replace("\r\n", "\r\n;;;\r\n")).encode(
        "utf-8-sig"
    ),
    "tabs, quoted": lambda t: rewritten(t, "\t", quoting=csv.QUOTE_ALL, lineterminator="\r").encode(),
    "padded, gzip": lambda t: gzip.compress(rewritten(t, cell=lambda cell: f" {cell or 'NA'}\xa0").encode().strip()),
    "index, latin-1": lambda t: "".join(
        f"{i or ''},{r},\n" for i, r in enumerate(t.replace("pure", "µ").splitlines())
    ).encode("latin-1"),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    path = save_table(folder / "set.csv", "weight", "logp")
    return path, fingerprint(folder / "run", path, TARGETS)


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it_equals_the_clean_one(tmp_path, clean, form):
    (tmp_path / "set.csv").write_bytes(SAVED_AS[form](clean[0].read_text()))
    assert fingerprint(tmp_path / "run", tmp_path / "set.csv", TARGETS) == clean[1]


def test_regression_is_standardised_on_the_training_split(tmp_path, clean):
    rows = table(train(tmp_path, tiny(clean[0]), UNTRAINED, TARGETS) / "splits.csv")
    weights = [molecules()[int(row["sample"].split(":")[1]) - 2]["weight"] for row in rows if row["split"] == "train"]
    settled = clean[1][1]
    assert (settled["targets"], settled["target_type"]) == (["weight", "logp"], "regression")
    assert [settled["target_mean"][0], settled["target_std"][0]] == pytest.approx([np.mean(weights), np.std(weights)])


def test_invalid_molecules_are_all_listed_or_skipped(tmp_path):
    rows = molecules() * 4  # Enough to go through the cache.
    bad = {2: "C1CC", 9: "", 30: "C(C)(C)(C)(C)C", 31: "CC O", 200: "C" * 6000}
    path = save_table(
        tmp_path / "set.csv", "weight", rows=[r | {"smiles": bad.get(i, r["smiles"])} for i, r in enumerate(rows)]
    )
    message = refusal("train", tiny(path), "--ranks", 2, "--out", tmp_path / "run")
    assert [line.split()[0] for line in message.splitlines()[1:]] == [f"{path}:{row + 2}:" for row in bad]
    assert "valence" in message
    found = result("check", tiny(path), "data.skip_unreadable=true")
    assert sum(split["samples"] for split in found["splits"].values()) == len(rows) - len(bad)


def test_features_are_those_of_ogb(tmp_path):
    """Alaninate and benzene, typed out from the list of features."""
    carbon, oxygen, nitrogen, sp2, sp3 = 5, 7, 6, 1, 2
    atoms = [
        [carbon, 0, 4, 5, 3, 0, sp3, 0, 0],
        [carbon, 2, 4, 5, 1, 0, sp3, 0, 0],
        [nitrogen, 0, 3, 5, 2, 0, sp3, 0, 0],
    ]
    atoms += [
        [carbon, 0, 3, 5, 0, 0, sp2, 0, 0],
        [oxygen, 0, 1, 5, 0, 0, sp2, 0, 0],
        [oxygen, 0, 1, 4, 0, 0, sp2, 0, 0],
    ]
    atoms += [[carbon, 0, 3, 5, 1, 0, sp2, 1, 1]] * 6
    ends = [[0, 1], [1, 2], [1, 3], [3, 4], [3, 5]] + [[i, (i + 1) % 6] for i in range(6)]
    bonds = [[0, 0, 0]] * 3 + [[1, 0, 1], [0, 0, 1]] + [[3, 0, 1]] * 6
    files = {"node-feat": atoms, "edge": ends, "edge-feat": bonds, "num-node-list": [6, 6], "num-edge-list": [5, 6]}
    (tmp_path / "ogb/raw").mkdir(parents=True)
    for name, rows in (files | {"graph-label": [0, 1]}).items():
        np.savetxt(tmp_path / f"ogb/raw/{name}.csv", rows, "%d", ",")
    (tmp_path / "set.csv").write_text("smiles,target\nC[C@H](N)C(=O)[O-],0\nc1ccccc1,1\n")
    both = [
        fingerprint(tmp_path / f"{name}.run", tmp_path / name, {"data.split": "none"}) for name in ("ogb", "set.csv")
    ]
    assert both[0][0] == both[1][0]


def test_targets_of_two_kinds_are_refused_and_numbered_classes_are_in_order(tmp_path):
    rows = [row | {"y": [2, 0, 10][i % 3]} for i, row in enumerate(molecules())]
    config = tiny(save_table(tmp_path / "set.csv", "amine", "logp", "y", rows=rows)) | {"data.split": "none"}
    assert "of two kinds: amine yes or no, and logp not" in refusal("check", config, "data.targets=[amine, logp]")
    assert result("check", config, "data.targets=y", "data.target_type=multiclass")["classes"] == ["0", "2", "10"]


def test_the_default_split_keeps_each_scaffold_on_one_side_and_the_commonest_in_training(tmp_path, clean):
    out = train(tmp_path, tiny(clean[0]), UNTRAINED, TARGETS)
    sides = [
        row["split"] for row in sorted(table(out / "splits.csv"), key=lambda row: int(row["sample"].split(":")[1]))
    ]
    # 75 molecules: groups of 10, 9, 8, 7, 6 and seven of 5, of which the later ones are dealt first.
    assert sides == ["train"] * 40 + ["test"] * 10 + ["val"] * 5 + ["train"] * 20


def test_own_splits_groups_and_other_column_names(tmp_path):
    rows = [row | {"part": ["Train", "valid", "test"][i % 3], "lab": i // 5} for i, row in enumerate(molecules())]
    path = save_table(tmp_path / "set.csv", "weight", "part", "lab", rows=rows)
    path.write_text(path.read_text().replace("smiles", "structure", 1))
    named = {"data.smiles_column": "structure", "data.split_column": "part", "data.group": "lab"}
    assert "share 15 groups" in refusal("check", tiny(path), named)
    found = result("check", tiny(path), named | {"data.group": "none"}, "data.targets=weight")
    assert (found["targets"], [split["samples"] for split in found["splits"].values()]) == (["weight"], [25] * 3)
    named |= {"data.split": "random"}
    cut = result("check", tiny(path), named)["splits"]
    assert [split["samples"] % 5 for split in cut.values()] == [0] * 3
    assert cut["train"]["samples"] > 50
    assert "did you mean 'weight'?" in refusal("check", tiny(path), named, "data.targets=wieght")
    assert "'roc_auc' is not a metric here" in refusal("check", tiny(path), named, "eval.metric=roc_auc")
    assert "takes mse or l1" in refusal("check", tiny(path), named, "loss=bce")


def test_a_table_with_only_a_test_split_keeps_it_on_resume(tmp_path):
    rows = [row | {"split": "test" if i < 10 else "train"} for i, row in enumerate(molecules())]
    config = tiny(save_table(tmp_path / "set.csv", "weight", "split", rows=rows))
    for steps in (1, 2):
        train(tmp_path / "run", config, {"train.duration": f"{steps} steps"})
    sides = [row["split"] for row in table(tmp_path / "run/splits.csv")]
    assert (sides.count("val"), sides.count("test")) == (10, 10)  # Two whole scaffolds, and the table's own.


def test_a_folder_of_tables_is_split_by_their_names(tmp_path):
    for name, rows in {"train": molecules()[:60], "valid": molecules()[60:]}.items():
        save_table(tmp_path / f"tox_{name}.csv", "amine", rows=rows)
    assert {name: split["samples"] for name, split in result("check", tiny(tmp_path))["splits"].items()} == {
        "train": 60,
        "val": 15,
    }


@pytest.fixture
def ogb(tmp_path):
    return write_molecules(tmp_path / "ogb", np.arange(20.0)[:, None] % 2, 9, 0.4)


def save_tu(folder, graphs, **extra):
    folder.mkdir()
    starts = np.cumsum([1] + [len(graph.x) for graph in graphs])
    files = {
        "A": np.concatenate([graph.edge_index.T.numpy() + start for graph, start in zip(graphs, starts, strict=False)]),
        "graph_indicator": np.repeat(np.arange(len(graphs)) + 1, np.diff(starts)),
        "graph_labels": np.arange(len(graphs)) % 2 * 4 + 3,
    }
    for name, rows in (files | extra).items():
        np.savetxt(folder / f"SET_{name}.txt", rows, "%g", ", ", "\r\n")
    return folder


def test_an_ogb_folder_with_its_split_in_a_zip(tmp_path, ogb):
    (ogb / "split/scaffold").mkdir(parents=True)
    for name, indices in {"train": range(4, 20), "valid": [0, 1], "test": [3, 2]}.items():
        np.savetxt(ogb / f"split/scaffold/{name}.csv.gz", indices, "%d")
    graphs = read_molecules(ogb)[2:4]
    found = result("check", tiny(shutil.make_archive(tmp_path / "set", "zip", tmp_path, "ogb")), "data.split=scaffold")
    totals = {"nodes": sum(len(g.x) for g in graphs), "edges": sum(g.num_edges for g in graphs) / 2}
    assert found["splits"]["test"] == {"samples": 2, "labels": 2} | totals
    save_table(tmp_path / "other.csv", "amine")
    assert "holds several sets" in refusal("check", tiny(tmp_path))
    np.savetxt(ogb / "raw/num-edge-list.csv.gz", [1] * 20, "%d")
    assert "but there are 20 edges" in refusal("check", tiny(ogb))


@pytest.mark.parametrize("model", ["gine", "ptensors"])
def test_a_tu_folder_learns_from_attributes_beside_degrees(tmp_path, ogb, model):
    graphs = read_molecules(ogb)
    signal = np.repeat(np.arange(20) % 2 - 0.5, [len(graph.x) for graph in graphs])
    config = tiny(save_tu(tmp_path / "tu", graphs, node_attributes=signal), model) | {"data.split": "none"}
    found = result("check", config)
    assert (found["classes"], found["splits"]["train"]["edges"]) == (["3", "7"], sum(g.num_edges for g in graphs) / 2)
    out = train(tmp_path / "run", config, {"train.duration": "40 steps", "optimizer.lr": 0.01, "model.dropout": 0})
    assert result("eval", out, "--split", "train")["metrics"]["roc_auc"] == 1
    assert "but the model takes" in refusal("predict", out, ogb, "--out", tmp_path)


def test_tu_labels_keep_their_meaning_in_other_data(tmp_path, ogb):
    graphs = read_molecules(ogb)
    labels = np.concatenate([[10 + (i == 0)] * (len(g.x) - 1) + [12] for i, g in enumerate(graphs)])
    out = train(tmp_path / "run", tiny(save_tu(tmp_path / "all", graphs, node_labels=labels)), UNTRAINED)
    own, size = labels[: len(graphs[0].x)], len(graphs[1].x)
    save_tu(tmp_path / "two", graphs[:2], node_labels=np.r_[own, [13] * size])
    run("predict", out, tmp_path / "all", tmp_path / "two", "--out", tmp_path)
    rows = table(tmp_path / "predictions.csv")
    assert float(rows[20]["target"]) == pytest.approx(float(rows[0]["target"]))
    assert rows[21]["problem"] == "it has the node label 13, and the model knows 10 to 12"


@needs_shared
def test_esol_gives_ogbs_features_and_scaffold_split(tmp_path):
    folder = SHARED / "data/graphs"
    with gzip.open(folder / "esol.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    labels = gzip.decompress((folder / "ogbg_molesol/raw/graph-label.csv.gz").read_bytes()).decode().split()
    rows = [row | {"y": label} for row, label in zip(rows, labels, strict=True)]  # OGB's differ in the last bit.
    ours = fingerprint(tmp_path / "ours", save_table(tmp_path / "esol.csv", "y", rows=rows))
    assert ours[0] == fingerprint(tmp_path / "ogb", folder / "ogbg_molesol")[0]


def test_one_value_that_overflows_has_its_steps_skipped_on_all_ranks(tmp_path, ogb):
    graphs = read_molecules(ogb)
    signal = np.repeat(np.where(np.arange(20) == 7, 3e38, 1.0), [len(graph.x) for graph in graphs])
    config = tiny(save_tu(tmp_path / "tu", graphs, node_attributes=signal)) | {"data.split": "none"}
    out = train(tmp_path / "run", config, {"train.duration": "3 epochs", "train.batch_size": 4}, "--ranks", 2)
    skipped = table(out / "skipped.csv")
    assert len({row["step"] for row in skipped}) == 3
    assert len(set.intersection(*({r["sample"] for r in skipped if r["step"] == row["step"]} for row in skipped))) == 1
    assert all(tensor.isfinite().all() for tensor in load_file(out / "last.safetensors").values())
