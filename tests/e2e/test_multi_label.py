"""Tables of images and labels."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from images import save_folders, save_marked, tiny
from PIL import Image
from program import (
    assert_same_run,
    first_batches,
    records,
    relative_error,
    result,
    run,
    start,
    summary,
    table,
    train,
    wait_for_checkpoint,
)
from reference_scores import two_class_scores
from replica import narrow_resnet10
from safetensors.torch import load_file
from stream import batches
from torch.nn.functional import binary_cross_entropy_with_logits


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marked")
    marks = save_marked(folder, train=60, valid=31)
    config = tiny(folder) | {
        "model": {"name": "resnet10", "width": 4},
        "augment": ["flip", "mixup"],
        "data.sampling": "balanced",
        "train": {"batch_size": 12, "micro_batch_size": 6, "duration": "60 steps", "threads": 1},
        "optimizer": {"name": "adam", "lr": 0.02},
        "checkpoint.every": "1 step",
    }
    return config, marks, train(tmp_path_factory.mktemp("run"), config)


@pytest.mark.quick
def test_it_learns_and_scores_like_scikit_learn(tmp_path, marked):
    _, marks, trained = marked
    metrics = result("eval", trained, "--out", tmp_path)["metrics"]
    rows = table(tmp_path / "predictions.csv")
    found, truth = np.array([[float(row[f"p_{name}"]) for name in "abc"] for row in rows]), marks["valid"]
    known = truth >= 0
    for k, name in enumerate("abc"):
        y, p = truth[known[:, k], k], found[known[:, k], k]
        assert metrics["by_label"][name] == pytest.approx(two_class_scores(y, p) | {"positives": y.sum()}, abs=1e-6)
        assert [row[f"label_{name}"] for row in rows] == [f"{v:.0f}" if v >= 0 else "" for v in truth[:, k]]
    assert metrics["roc_auc"] == pytest.approx(np.mean([label["roc_auc"] for label in metrics["by_label"].values()]))
    assert metrics["accuracy"] == pytest.approx(np.mean([label["accuracy"] for label in metrics["by_label"].values()]))
    micro = result("eval", trained, "eval.accuracy_average=micro")["metrics"]["accuracy"]
    assert micro == pytest.approx(np.mean((found[known] > 0.5) == truth[known])) and micro != metrics["accuracy"]
    assert summary(trained)["best"]["metric"] == "roc_auc" and metrics["roc_auc"] > 0.9
    assert [row["prediction"] for row in rows] == ["|".join(np.array(list("abc"))[p > 0.5]) for p in found]


def test_predict_takes_a_folder_or_a_table(tmp_path, marked):
    config, _, trained = marked
    for source, count in [("valid.csv", 31), (".", 91)]:
        run("predict", trained, config["data.path"] / source, "--out", tmp_path, "--overwrite")
        rows = table(tmp_path / "predictions.csv")
        assert len(rows) == count and Path(rows[0]["sample"]).is_file()


def test_killed_and_resumed_on_other_ranks(tmp_path, marked):
    config, _, unbroken = marked
    job = start("train", config, "--out", tmp_path, "--ranks", 3, start_new_session=True)
    wait_for_checkpoint(job, tmp_path, 7)
    os.killpg(job.pid, signal.SIGKILL)
    job.communicate()
    assert_same_run(train(tmp_path, config, "--ranks", 2), unbroken)


@pytest.mark.parametrize("uncertain", ["mask", "yes"])
def test_the_loss_is_over_the_known_labels_of_the_whole_step(tmp_path, marked, uncertain):
    config, marks, _ = marked
    config = config | {"augment": [], "data.sampling": "shuffle", "optimizer.lr": 0, "data.uncertain": uncertain}
    config |= {"train.precision": "fp64", "train.duration": "1 step", "loss.class_weights": [1, 3, 0.5]}
    out = train(tmp_path, config, "--ranks", 2)
    model = narrow_resnet10()
    model.load_state_dict(load_file(out / "last.safetensors"))
    images = first_batches(config | {"train.micro_batch_size": 12})[0]["images"].double()
    truth = torch.tensor(marks["train"][batches(60, 12, 1)[0]])
    truth = truth.abs() if uncertain == "yes" else truth
    logits, weights = torch.cat([model(part) for part in images.split(6)]), torch.tensor([1, 3, 0.5]).double()
    losses = binary_cross_entropy_with_logits(logits, truth.nan_to_num(), pos_weight=weights, reduction="none")
    assert records(out, "train")[0]["loss"] == pytest.approx(losses[truth >= 0].mean().item(), rel=1e-10)


def test_the_batch_may_be_cut_in_any_way(tmp_path, marked):
    config = marked[0] | {"augment": [], "optimizer": {"lr": 0.01}, "model.frozen_norms": True}
    runs = [
        train(
            tmp_path / str(size),
            config | {"train": {"batch_size": 16, "micro_batch_size": size, "duration": "10 steps"}},
            "--ranks",
            ranks,
        )
        for size, ranks in [(16, 1), (4, 1), (8, 2)]
    ]
    whole, *cut = (load_file(out / "last.safetensors") for out in runs)
    assert [relative_error(weights, whole) < 1e-5 for weights in cut] == [True, True]


def with_table(folder, text, name="labels.csv"):
    """Images 0.png to 5.png beside this table."""
    folder.mkdir(exist_ok=True, parents=True)
    for number in range(6):
        Image.new("L", (12, 12), 40 * number + 20).save(folder / f"{number}.png")
    (folder / name).write_text(text)
    return tiny(folder) | {"data.split": "none"}


def counts(config):
    told = result("check", config)
    return dict(zip(told["classes"], told["splits"]["train"]["class_counts"], strict=True))


def test_a_step_with_no_known_label_adds_nothing(tmp_path):
    config = with_table(tmp_path, "path,a,b\n0.png,,-1\n1.png,,\n")
    out = train(tmp_path / "run", config, {"train.duration": "1 step"})
    assert [(r["loss"], r["gradient_norm"], r["skipped"]) for r in records(out)] == [(0, 0, 0)]


CHEXPERT = """Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Edema,Pleural Effusion,Fracture
CheXpert-v1.0/0.png,Male,50,Frontal,AP,1.0,,,1.0
CheXpert-v1.0/1.png,Male,1,Frontal,PA,,1.0,-1.0,
CheXpert-v1.0/2.png,Female,60,Lateral,,,1.0,1.0,1.0
CheXpert-v1.0/3.png,Female,0,Frontal,AP,0.0,0.0,1.0,1.0
"""
NIH = "Image Index,Finding Labels,View Position\n4.png,Effusion|Mass,PA\n5.png,No Finding,AP\n0.png,Edema,PA\n"


def test_chexperts_conventions(tmp_path):
    config = with_table(tmp_path, CHEXPERT, "train.csv")
    told = result("check", config)
    assert told["classes"] == ["Edema", "Pleural Effusion", "Fracture"]
    totals = [told["splits"]["train"][f"{kind}_counts"] for kind in ("class", "negative", "uncertain")]
    assert totals == [[1, 1, 2], [2, 1, 0], [0, 1, 0]]
    assert told["warnings"] == ["train.csv: leaving out 1 row not in data.views"]
    assert list(counts(config | {"data.views": []}).values()) == [2, 2, 3]


def test_sets_merge_by_label_name(tmp_path):
    config = with_table(tmp_path / "one", CHEXPERT)
    with_table(tmp_path / "two", NIH)
    config["data.path"] = [str(tmp_path / "one"), str(tmp_path / "two")]
    assert counts(config) == {"Edema": 2, "Effusion": 2}
    assert counts(config | {"data.merge": "all"}) == {"Edema": 2, "Effusion": 2, "Fracture": 2, "Mass": 1}


@pytest.mark.parametrize(
    ("train_cells", "val_cells", "classes", "negatives"),
    [
        (["1", "", "0"], ["1", "0"], ["label"], [1]),
        (["1", "0"], ["1", "", "0"], ["label"], [1]),
        (["a|b", "c"], ["a", "b"], ["a", "b", "c"], [1, 1, 2]),
        (["a", "b c"], ['"a, b c"', "a"], ["a", "b c"], [0, 1]),
    ],
)
def test_the_tables_of_a_set_are_read_alike(tmp_path, train_cells, val_cells, classes, negatives):
    for name, cells, first in [("train", train_cells, 0), ("valid", val_cells, 3)]:
        rows = "".join(f"{number}.png,{cell}\n" for number, cell in enumerate(cells, first))
        with_table(tmp_path, "path,label\n" + rows, f"{name}.csv")
    (tmp_path / "test.csv").write_text("path\n5.png\n")
    told = result("check", tiny(tmp_path))
    assert (told["classes"], told["splits"]["val"]["negative_counts"]) == (classes, negatives)
    assert "test.csv has no labels" in told["warnings"][0]


def test_one_label_column_equals_class_folders(tmp_path):
    files = sorted(save_folders(tmp_path / "folders", 12).rglob("*.png"))
    copy = shutil.copytree(tmp_path / "folders", tmp_path / "table")
    (copy / "labels.csv").write_text(
        "file,species\n" + "".join(f"{f.parent.name}/{f.name},{f.parent.name}\n" for f in files)
    )
    short = {"train.duration": "2 steps", "train.batch_size": 4, "data.split": "none"}
    assert_same_run(*(train(tmp_path / f"{name}-run", tiny(tmp_path / name), short) for name in ("table", "folders")))


@pytest.mark.parametrize("white", [65535, 4095])
def test_sixteen_bit_grey_is_scaled_by_its_white(tmp_path, white):
    config = with_table(tmp_path, "path,label\n0.png,a\n1.png,b\n")
    for name in ("0.png", "1.png"):
        Image.fromarray(np.full((12, 12), white * 3 // 5, np.uint16)).save(tmp_path / name)
    told = result("check", config, {"data.white_level": white, "data.scaling": "8-bit"})
    assert told["splits"]["train"]["channel_mean"] == [153] * 3
    told = result("check", config, {"data.white_level": white})
    assert told["splits"]["train"]["channel_mean"] == [255 * float(np.float32(3 / 5))] * 3
