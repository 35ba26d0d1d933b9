"""What `train` does with a folder that already holds something."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from images import tiny
from patients import save_patients
from program import (
    REPOSITORY,
    assert_same_run,
    checkpoint_steps,
    nearly,
    records,
    refusal,
    relative_error,
    result,
    run,
    split_sizes,
    summary,
    table,
    train,
)
from safetensors.torch import load_file


@pytest.fixture
def copied(tmp_path, unbroken):
    return shutil.copytree(unbroken, tmp_path / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def test_the_summary_names_the_best_weights_and_their_test_score(unbroken):
    scores, told = records(unbroken, "val"), summary(unbroken)
    assert [(r["step"], r["weights"]) for r in scores] == [(s, w) for s in (10, 20, 30) for w in ("raw", "ema")]
    best = max(scores, key=lambda record: record["accuracy"])
    assert told["best"] == {key: best[key] for key in ("step", "epoch", "weights")} | {
        "metric": "accuracy",
        "value": best["accuracy"],
    }
    assert result("eval", unbroken, "train.threads=1", "--split", "test")["metrics"] == told["test"]
    assert (told["status"], told["step"], told["samples"]) == ("finished", 30, 360)


def test_best_by_loss_and_the_checkpoints_that_are_kept(tmp_path, full):
    train(tmp_path, full, {"eval.metric": "loss", "checkpoint": {"every": "1 step", "keep": 2}, "optimizer.lr": 3})
    best = min(records(tmp_path, "val"), key=lambda record: record["loss"])
    assert summary(tmp_path)["best"]["value"] == best["loss"]
    assert checkpoint_steps(tmp_path) == sorted({best["step"], 29, 30})


def test_a_finished_run_is_left_alone(full, copied):
    before = contents(copied)
    assert result("train", full, "--out", copied)["status"] == "finished"
    assert contents(copied) == before


def test_the_resolved_config_trains_the_same_run(tmp_path, unbroken):
    assert "auto" not in yaml.safe_load((unbroken / "config.yaml").read_text())["train"].values()
    run("train", unbroken / "config.yaml", "--ranks", 2, cwd=tmp_path)
    assert_same_run(tmp_path / "runs/config", unbroken)


def test_other_settings_are_refused_and_listed(full, copied):
    before = contents(copied)
    message = refusal("train", full, {"optimizer.lr": 0.1, "seed": 3}, "--out", copied)
    assert "optimizer.lr was 0.05 and is now 0.1" in message
    assert "seed was 0 and is now 3" in message
    assert "may only grow" in refusal("train", full | {"train.duration": "2 epochs"}, "--out", copied)
    assert contents(copied) == before


def test_data_may_move_but_not_change(tmp_path, full, copied):
    moved = full | {"data.path": shutil.copytree(full["data.path"], tmp_path / "data"), "train.duration": "31 steps"}
    assert result("train", moved, "--out", copied)["step"] == 31
    images = np.load(tmp_path / "data/train_images.npy")
    images[7, 0, 0, 0] ^= 1
    np.save(tmp_path / "data/train_images.npy", images)
    assert "the train split has other samples or labels" in refusal("train", moved, "--out", copied)


def test_automatic_values_are_kept_on_resume_and_overriding_one_is_noted(tmp_path, full):
    config = full | {"train": {"batch_size": 12}}
    train(tmp_path, config | {"train.duration": "1 step"}, "--ranks", 2)
    assert "2 micro-batches of 6" in run("train", config | {"train.duration": "2 steps"}, "--out", tmp_path).stderr
    changed = config | {"train.duration": "3 steps", "train.micro_batch_size": 4}
    assert "was 6 and is now 4, so the bits will differ" in run("train", changed, "--out", tmp_path).stderr


def test_overwrite_removes_only_the_run(full, copied):
    for name in ("notes.txt", "checkpoints/mine.txt"):
        (copied / name).write_text("mine")
    train(copied, full | {"train.duration": "2 steps", "seed": 1}, "--overwrite")
    assert checkpoint_steps(copied) == [2]
    assert max(record["step"] for record in records(copied)) == 2
    assert (copied / "notes.txt").read_text() == (copied / "checkpoints/mine.txt").read_text() == "mine"


def test_a_folder_that_is_no_run_keeps_its_files(tmp_path, full):
    (tmp_path / "config.yaml").write_text("mine")
    assert "is not a lockstep run" in refusal("train", full, "--out", tmp_path, "--overwrite")
    assert contents(tmp_path) == {tmp_path / "config.yaml": b"mine"}


def test_from_continues_a_checkpoint_in_a_new_folder(tmp_path, unbroken):
    origin = unbroken / "checkpoints/step-10"
    same = train(tmp_path / "same", "--from", origin)
    assert relative_error(load_file(same / "last.safetensors"), load_file(unbroken / "last.safetensors")) == 0
    slower = train(tmp_path / "slower", {"optimizer.lr": 0.005}, "--from", origin)
    assert [r["lr"] for r in records(slower, "train")] == pytest.approx([r["lr"] / 10 for r in records(same, "train")])
    assert "must be over" in refusal("train", "--from", unbroken, "--out", tmp_path / "done")


def test_a_newer_format_is_refused_untouched(full, copied):
    manifest = copied / "checkpoints/step-30/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    before = contents(copied)
    assert "upgrade lockstep" in refusal("train", full | {"train.duration": "31 steps"}, "--out", copied)
    assert contents(copied) == before


def within(now, then):
    """`now`, less the metrics that have been added since `then` was stored."""
    return {key: within(now[key], then[key]) for key in then} if isinstance(then, dict) else now


STORED = sorted(run.parent for run in REPOSITORY.glob("tests/stored/*/run"))  # See the README there.
LEAKY = REPOSITORY / "tests/stored/leaky-1"


@pytest.mark.quick
@pytest.mark.parametrize("stored", [path for path in STORED if path != LEAKY], ids=lambda path: path.name)
def test_a_stored_run_scores_as_it_did(tmp_path, stored):
    scored = result("eval", stored / "run", {"data.path": next(stored.glob("data*"))}, "--out", tmp_path)
    then = summary(stored / "run")["test"]
    assert within(scored["metrics"], then) == nearly(then)
    assert Path(scored["predictions"]).stat().st_size > 0


def test_what_a_run_of_format_1_has_learnt_is_found_again_and_not_scored(tmp_path):
    """Of the images, N and N + 15 are copies up to 29. The run's data path is bent to the working directory."""
    weights = (LEAKY / "run/best.safetensors").read_bytes().replace(b"/mnt/data.zip", b"././/data.zip")
    (tmp_path / "best.safetensors").write_bytes(weights)
    number_of = {row["sample"]: int(Path(row["sample"]).stem) for row in table(LEAKY / "run/splits.csv")}
    picture_of = {sample: number % 15 if number < 30 else number for sample, number in number_of.items()}
    sides = {
        split: [picture_of[row["sample"]] for row in table(LEAKY / "run/splits.csv") if row["split"] == split]
        for split in ("train", "val", "test")
    }

    def learnt(*splits):
        return sum(picture in sides["train"] for split in splits for picture in sides[split])

    own = result("eval", tmp_path / "best.safetensors", cwd=LEAKY)
    assert own["left_out_as_trained_on"] == learnt("val", "test") > 0
    again = result("eval", tmp_path / "best.safetensors", "--data", "data.zip", cwd=LEAKY)
    assert again["left_out_as_trained_on"] == learnt("train", "val", "test")


@pytest.mark.quick
@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_run_continues_as_it_did(tmp_path, stored):
    """In float64, so that other processors agree."""
    folder, data = shutil.copytree(stored / "run", tmp_path / "run"), {"data.path": next(stored.glob("data*"))}
    train(folder, data, {"train.duration": "8 steps"})
    found = [within(line, then) for line, then in zip(records(folder), records(stored), strict=True)]
    assert found == nearly(records(stored))


def test_a_run_among_the_images_hides_none_and_adds_none(tmp_path):
    config = tiny(save_patients(tmp_path, {"healthy": 0.5, "ill": 0.5}, patients=10)) | {"train.duration": "1 step"}
    before = split_sizes(config)
    train(tmp_path / "ill", config)
    assert any(tmp_path.glob("ill/figures/*.jpg")) and split_sizes(config) == before
