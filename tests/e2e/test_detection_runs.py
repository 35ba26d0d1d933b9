"""Detectors under kills and ranks, and what they write."""

import json
import os
import shutil
import signal

import numpy as np
import pytest
from boxes import put, save_coco, scenes, tiny_detr
from PIL import Image
from program import (
    REPOSITORY,
    assert_same_run,
    records,
    refusal,
    relative_error,
    result,
    run,
    start,
    summary,
    table,
    train,
    wait_for_checkpoint,
)
from safetensors.torch import load_file
from synthetic_logs import write_logs

STEPS = {
    "train": {"duration": "12 steps", "batch_size": 6, "micro_batch_size": 2, "ema_decay": 0.5, "threads": 1},
    "optimizer.lr": 3e-3,
    "eval": {"every": "4 steps", "batch_size": 3, "save_predictions": "all", "min_score": 0.1, "metric": "loss"},
    "log.every": "2 steps",
}


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxes")
    counts = {"train": 14, "val": 7, "test": 3}
    splits = {name: list(scenes(count, seed, sides=(24, 38))) for seed, (name, count) in enumerate(counts.items())}
    data = save_coco(folder / "data", **splits)  # The boxes are so large that a few steps find some.
    config = tiny_detr(data) | STEPS
    return config, train(folder / "run", config)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    write_logs(folder / "data", ["train", "val", "test"], metres=5)
    grid = {"data.logs": {"depth_step": 0.02, "columns": 36, "patch_rows": 40}, "model.queries": 9, "loss": "focal"}
    config = tiny_detr(folder / "data") | STEPS | grid
    return config, train(folder / "run", config)


def saved_predictions(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("validation/*/*")}


@pytest.mark.parametrize("kind", ["boxes", "logs"])
def test_kills_and_ranks_leave_the_same_bits_and_predictions(tmp_path, request, kind):
    config, unbroken = request.getfixturevalue(kind)
    for step, ranks in [(2, 2), (5, 3)]:
        job = start(
            "train", config, {"checkpoint.every": "1 step"}, "--out", tmp_path, "--ranks", ranks, start_new_session=True
        )
        wait_for_checkpoint(job, tmp_path, step)
        os.killpg(job.pid, signal.SIGKILL)
        job.communicate()
    assert_same_run(train(tmp_path, config, "--ranks", 4), unbroken)
    assert saved_predictions(tmp_path) == saved_predictions(unbroken)
    names = {"best", *(f"step-{step}{kind}" for step in (4, 8, 12) for kind in ("", "-ema"))}
    assert {path.name for path in (tmp_path / "validation").iterdir()} == names


def test_one_fast_step_agrees_within_1e_6(tmp_path, boxes):
    config = boxes[0] | {"train.duration": "1 step", "optimizer.name": "sgd"}
    exact, fast = (
        train(tmp_path / "exact", config),
        train(tmp_path / "fast", config, {"train.deterministic": False}, "--ranks", 3),
    )
    assert relative_error(load_file(fast / "last.safetensors"), load_file(exact / "last.safetensors")) < 1e-6


def test_images_that_are_not_resident_give_the_same_bits(tmp_path, boxes):
    assert_same_run(train(tmp_path, boxes[0], {"data.resident": False}), boxes[1])


@pytest.mark.parametrize(
    ("kind", "files", "metric"),
    [("boxes", ("truth.json", "detections.json"), "box_ar100"), ("logs", ("truth.csv", "predictions.csv"), "f1_9cm")],
)
def test_saved_predictions_score_as_the_run_did(request, kind, files, metric):
    folder = request.getfixturevalue(kind)[1]
    best = summary(folder)["best"]
    (record,) = (r for r in records(folder, "val") if (r["step"], r["weights"]) == (best["step"], best["weights"]))
    scored = result("score", "detection", *(folder / "validation/best" / name for name in files), "eval.min_score=0")
    assert scored["metrics"].pop("by_class") == record["by_class"]
    assert scored["metrics"] == pytest.approx({name: record[name] for name in scored["metrics"]}, abs=1e-12)
    assert record[metric] > 0


def detections(model, *arguments, out):
    run("predict", model, *arguments, "--out", out)
    return json.loads((out / "detections.json").read_text())


@pytest.mark.quick
def test_predict_writes_coco_files_and_pictures_whatever_the_batch(tmp_path, boxes):
    data = boxes[0]["data.path"]
    found = detections(boxes[1], data / "val2017", out=tmp_path / "all")
    alone = detections(boxes[1], data / "val2017/s1-03.png", out=tmp_path / "one")
    among = [entry for entry in found if entry["file_name"] == "s1-03.png"]
    assert len(found) == 7 * 5
    assert {entry["category_id"] for entry in found} <= {3, 8}
    assert np.array([e["bbox"] for e in alone]) == pytest.approx(np.array([e["bbox"] for e in among]), abs=1e-4)
    scored = result("score", "detection", data / "annotations/instances_val2017.json", tmp_path / "all/detections.json")
    assert scored["metrics"]["box_ar100"] == result("eval", boxes[1])["metrics"]["box_ar100"]
    assert (
        result("check", tiny_detr(tmp_path / "all/predictions.json"), {"data.images": data})["splits"]["train"]["boxes"]
        > 0
    )
    (picture,) = (tmp_path / "one/pictures").iterdir()
    drawn, plain = (np.asarray(Image.open(path), float) for path in (picture, data / "val2017/s1-03.png"))
    assert (np.abs(drawn - plain).max(2) > 100).sum() > 50


def test_results_do_not_replace_an_input(tmp_path, boxes):
    shutil.copy(boxes[0]["data.path"] / "val2017/s1-03.png", tmp_path)
    put(tmp_path / "predictions.json", "mine")
    assert "would replace" in refusal("predict", boxes[1], tmp_path, "--out", tmp_path)


def test_an_ensemble_of_one_model_twice_is_that_model(tmp_path, boxes):
    images = boxes[0]["data.path"] / "test2017"
    alone, twice = (
        sorted(detections(boxes[1], images, *more, out=tmp_path), key=lambda entry: entry["score"])
        for more in ([], ["--ensemble", boxes[1]])
    )
    assert np.array([[*e["bbox"], e["score"], 0] for e in alone]) == pytest.approx(
        np.array([[*e["bbox"], e["score"], e["score_std"]] for e in twice]), abs=1e-6
    )
    mixed = detections(boxes[1], images, "--ensemble", train(tmp_path / "other", boxes[0], {"seed": 1}), out=tmp_path)
    assert max(entry["score_std"] for entry in mixed) > 0


def test_predict_picks_a_whole_log_and_converts_dips_to_its_hole(tmp_path, logs):
    shutil.copy(logs[0]["data.path"] / "synthetic-2.npy", tmp_path / "new.npy")
    found = []
    for diameter in (216, 108):
        put(tmp_path / "wells.csv", f"well,top,step,diameter (mm)\nnew,-1,0.00254,{diameter}\n")
        run("predict", logs[1], tmp_path / "new.npy", "--out", tmp_path / "out")
        found.append(
            np.array([[float(row[k]) for k in ("depth", "dip")] for row in table(tmp_path / "out/predictions.csv")])
        )
    wide, narrow = found
    assert np.all(np.diff(wide[:, 0]) >= 0)
    assert -1 <= wide[0, 0] < 0 < 3 < wide[-1, 0] < 4.01
    assert narrow[:, 1] == pytest.approx(np.degrees(np.arctan(2 * np.tan(np.radians(wide[:, 1])))), abs=0.02)
    assert [Image.open(path).width for path in (tmp_path / "out/pictures").iterdir()] == [360, 360]


def test_a_log_shorter_than_a_patch_is_padded(tmp_path, logs):
    told = result(
        "train",
        logs[0] | {"data.logs.patch_rows": 300, "model.queries": 30, "train.duration": "1 step"},
        "--out",
        tmp_path,
    )
    assert (told["step"], told["skipped_steps"]) == (1, 0)
    picks = [row for row in table(logs[0]["data.path"] / "picks.csv") if row["well"] == "synthetic-2"]
    assert len(table(tmp_path / "validation/best/truth.csv")) == len(picks)


def test_a_cost_that_is_not_finite_is_divergence(tmp_path, boxes):
    assert (
        "diverged"
        in run(
            "train", boxes[0] | {"optimizer.lr": 1e30, "train.max_skipped_steps": 1}, "--out", tmp_path, status=3
        ).stderr
    )


def test_the_borehole_example_trains(tmp_path, logs):
    short = {"data.path": logs[0]["data.path"], "train.duration": "1 step"}
    assert result("train", REPOSITORY / "examples/borehole.yaml", short, "--out", tmp_path)["step"] == 1


def test_ranks_whose_images_have_no_boxes_keep_in_step(tmp_path):
    sparse = [(name, pixels, objects * (i % 10 == 1)) for i, (name, pixels, objects) in enumerate(scenes(30))]
    config = tiny_detr(save_coco(tmp_path / "data", train=sparse)) | {"data.split": "none", "log.every": "1 step"}
    config["train"] = {"duration": "8 steps", "batch_size": 4, "micro_batch_size": 2}
    both = train(tmp_path / "both", config, "--ranks", 2)
    assert_same_run(both, train(tmp_path / "one", config))
    assert summary(both)["skipped_steps"] == 0
    assert {record["loss_giou"] == 0 for record in records(both, "train")} == {False, True}
