"""Whole runs of the graph task, and using their models."""

import os
import shutil
import signal

import numpy as np
import pytest
from chemistry import molecules, save_table, tiny
from program import (
    assert_same_run,
    records,
    refusal,
    relative_error,
    result,
    start,
    summary,
    table,
    train,
    wait_for_checkpoint,
)
from safetensors.torch import load_file

MODELS = {
    "gine": {"model.virtual_node": True, "data.targets": ["amine", "oxy"], "optimizer.sam": "asam"},
    "ptensors": {"model.cycle_to_cycle": True, "model.second_order": True, "model.width": 4, "data.targets": "weight"},
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return save_table(tmp_path_factory.mktemp("data") / "set.csv", "weight", "logp", "amine", "oxy", "family")


@pytest.fixture(scope="module", params=MODELS)
def whole(request, tmp_path_factory, data):
    """A config with dropout, EMA, plateaus, every kind of score and a micro-batch of one graph; and its run."""
    config = tiny(data, request.param) | MODELS[request.param]
    config |= {
        "model.dropout": 0.2,
        "schedule": {"name": "plateau", "monitor": "train_loss", "patience": 0, "threshold": 0.2},
        "train.duration": "24 steps",
        "train.batch_size": 10,
        "train.micro_batch_size": 3,
        "train.ema_decay": 0.5,
        "eval": {"every": "3 steps", "batch_size": 16, "score_train": True, "test_each_best": True, "metric": "loss"},
        "log.every": "2 steps",
    }
    return config, train(tmp_path_factory.mktemp("whole"), config)


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_any_number_of_ranks_gives_the_same_bits(tmp_path, whole, ranks):
    assert_same_run(train(tmp_path, whole[0], "--ranks", ranks), whole[1])


def test_killed_and_resumed_on_changing_ranks(tmp_path, whole):
    config, expected = whole
    assert len({record["lr"] for record in records(expected, "train") if record["step"] < 14}) > 1
    for step, ranks in [(4, 2), (14, 3)]:
        job = start(
            "train", config, "checkpoint.every=1 step", "--out", tmp_path, "--ranks", ranks, start_new_session=True
        )
        wait_for_checkpoint(job, tmp_path, step)
        os.killpg(job.pid, signal.SIGKILL)
        job.communicate()
    assert_same_run(train(tmp_path, config), expected)


def test_one_fast_step_agrees_within_1e_6(tmp_path, whole):
    config = whole[0] | {"train.duration": "1 step", "optimizer.name": "sgd"}
    runs = train(tmp_path / "a", config), train(tmp_path / "b", config, "train.deterministic=false", "--ranks", 3)
    assert relative_error(*(load_file(out / "last.safetensors") for out in runs)) < 1e-6


def test_the_training_split_and_each_new_best_are_scored(whole):
    out = whole[1]
    assert [record["step"] for record in records(out, "train_eval")] == list(range(3, 25, 3))
    last = result("eval", out, "train.threads=1", "--split", "train", "--weights", "last")["metrics"]
    assert last.items() <= records(out, "train_eval")[-1].items()
    bests, least = {}, np.inf
    for record in records(out, "val"):
        if record["loss"] < least:
            bests[record["step"]], least = record["weights"], record["loss"]
    assert [(record["step"], record["weights"]) for record in records(out, "test")] == list(bests.items())
    assert summary(out)["test"].items() <= records(out, "test")[-1].items()


@pytest.fixture(scope="module")
def members(tmp_path_factory, data):
    config = {"data.targets": ["weight", "logp"], "model.dropout": 0, "optimizer.lr": 0.01, "data.split": "random"}
    folder = tmp_path_factory.mktemp("members")
    return [train(folder / name, tiny(data, name), config, "train.duration=60 epochs") for name in MODELS]


def test_predictions_keep_every_row_and_are_in_the_targets_units(tmp_path, members):
    rows = molecules()[:12]
    rows[3]["smiles"], rows[7]["smiles"], rows[8]["name"] = "C1CC", "", "=cmd()"
    model = shutil.copy(members[1] / "best.safetensors", tmp_path)
    told = result("predict", model, save_table(tmp_path / "new.csv", "weight", rows=rows), "--out", tmp_path)
    assert "new.csv:5: 'C1CC' is not valid SMILES" in told["warnings"][0]
    written = table(tmp_path / "predictions.csv")
    assert list(written[0]) == ["sample", "name", "smiles", "weight_true", "weight", "logp", "problem"]
    assert [row["smiles"] for row in written] == [row["smiles"] for row in rows]
    assert ["SMILES" in row["problem"] for row in written] == [not row["weight"] for row in written]
    assert written[8]["name"] == "'=cmd()"
    errors = [abs(float(row["weight"]) - float(row["weight_true"])) for row in written if row["weight"]]
    assert (len(errors), np.mean(errors) < 15) == (10, True)
    scored = result("score", "graph", tmp_path / "new.csv", tmp_path / "predictions.csv", "eval.partial=true")
    assert scored["metrics"]["mae"] == pytest.approx(np.mean(errors))
    assert scored["samples"] == 10


def test_an_ensemble_gives_the_mean_and_the_spread(tmp_path, members, data):
    (tmp_path / "new.smi").write_text("CCO ethanol\nc1ccccc1N\n")

    def predict(*models):
        result("predict", models[0], tmp_path / "new.smi", "--out", tmp_path, *models[1:])
        return table(tmp_path / "predictions.csv")

    each = np.array([[float(row["logp"]) for row in predict(member)] for member in members])
    together = predict(members[0], "--ensemble", members[1])
    assert [float(row["logp"]) for row in together] == pytest.approx(each.mean(0))
    assert [float(row["logp_std"]) for row in together] == pytest.approx(each.std(0), abs=1e-7)
    other = train(tmp_path / "other", tiny(data), {"data.targets": "weight", "train.duration": "0 steps"})
    assert "must predict the same" in refusal(
        "predict", other, data, "--out", tmp_path / "more", "--ensemble", members[0]
    )


def test_classes_by_name_and_scoring_one_split_against_the_whole_table(tmp_path, data):
    config = tiny(data) | {"data.targets": "family", "data.split": "stratified", "data.val_fraction": 0.3}
    out = train(tmp_path / "run", config, {"train.duration": "40 epochs", "optimizer.lr": 0.01})
    accuracy = result("eval", out, "--out", tmp_path)["metrics"]["accuracy"]
    rows = table(tmp_path / "predictions.csv")
    assert accuracy == np.mean([row["family"] == row["family_true"] for row in rows]) > 0.85
    assert sum(float(rows[0][f"p_{name}"]) for name in ("aromatic", "chain", "ring")) == pytest.approx(1)
    scored = result("score", "graph", data, tmp_path / "predictions.csv", "data.targets=family")
    assert (scored["samples"], scored["metrics"]["accuracy"]) == (len(rows), accuracy)


def test_two_named_classes_score_alike_from_files_in_any_order(tmp_path):
    data = save_table(
        tmp_path / "set.csv", "y", rows=[row | {"y": ["inactive", "active"][row["amine"]]} for row in molecules()]
    )
    out = train(
        tmp_path / "run",
        tiny(data),
        {"data.classes": ["active", "inactive"], "data.split": "none", "train.duration": "9 steps"},
    )
    expected = result("eval", out, "--split", "train", "--out", tmp_path)["metrics"]["roc_auc"]
    rows = sorted(table(tmp_path / "predictions.csv"), key=lambda row: row["p_active"])
    assert {row["y"] for row in rows} <= {"active", "inactive"}
    lines = ["name\ty\tp_active", *(f"{row['name']}\t{row['y']}\t{row['p_active']}" for row in rows)]
    (tmp_path / "sorted.tsv").write_text("\n".join(lines))
    assert result("score", "graph", data, tmp_path / "sorted.tsv")["metrics"]["roc_auc"] == pytest.approx(expected)
    assert "would replace the input" in refusal("predict", out, tmp_path / "predictions.csv", "--out", tmp_path)


def test_a_branch_cannot_hold_out_what_its_parent_has_learnt(tmp_path, members):
    changes = ("data.split=scaffold", "train.duration=61 epochs", "--out", tmp_path)
    assert "were trained on all that could be its val split" in refusal("train", "--from", members[0], *changes)
