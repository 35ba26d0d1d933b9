"""What `check` and the report find wrong with the data: duplicates and wrong labels. And the estimate of a run."""

import json
import os
import shutil
import signal

import lockstep
import numpy as np
import pytest
import tifffile
from boxes import save_coco, scenes, tiny_detr
from cells import save_tiles, tiny_hover
from images import CLASSES, make_images, save_folders, save_marked, tiny
from measured import save_measured, tiny_regression
from near_duplicates import ALTERATIONS, sparse_fluorescence
from PIL import Image
from program import result, run, start, summary, table, train, wait_for_checkpoint
from scipy.ndimage import gaussian_filter


def look_alikes(count):
    """Like chest X-rays, they share their outline and differ only in faint detail."""
    random = np.random.default_rng(0)
    outline = gaussian_filter(random.normal(size=(96, 96)), 12)
    details = gaussian_filter(random.normal(size=(count, 96, 96)), (0, 3, 3))
    pixels = 110 + 30 * outline / outline.std() + 10 * details / details.std()
    return [Image.fromarray(image) for image in pixels.clip(0, 255).astype(np.uint8)]


def save_split_folders(folder, images):
    """A quarter are for validation, and the classes take turns."""
    for number, image in enumerate(images):
        path = folder / ("val" if number >= 0.75 * len(images) else "train") / CLASSES[number % 2] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)
    return folder


def pairs_in(found, kind):
    return {frozenset(pair["samples"]) for pair in found["duplicates"][kind]}


@pytest.mark.parametrize("make", [look_alikes, sparse_fluorescence])
def test_altered_copies_across_splits_are_named_and_images_that_look_alike_are_not(tmp_path, make):
    images = make(80)
    save_split_folders(tmp_path, images)
    assert result("check", tiny(tmp_path))["warnings"] == []

    random, planted = np.random.default_rng(0), set()
    for k, kind in enumerate(
        ["resized", "recompressed", "brightened", "flipped or turned", "cropped by 5%", "all five"]
    ):
        ALTERATIONS[kind](images[2 * k], random).save(tmp_path / f"val/cat/{kind}.png")
        planted.add(frozenset([f"train/cat/{2 * k}.png", f"val/cat/{kind}.png"]))
    images[20].rotate(90).save(tmp_path / "train/cat/harmless.png")

    found = result("check", tiny(tmp_path))
    assert pairs_in(found, "across_splits") == planted and pairs_in(found, "with_two_labels") == set()
    (warning,) = found["warnings"]
    assert (
        "6 pairs of near-duplicates" in warning and "train/cat/0.png (train) and val/cat/resized.png (val)" in warning
    )


def test_a_set_too_large_to_compare_all_pairs_gives_up_its_copies_too(tmp_path):
    images = gaussian_filter(np.random.default_rng(0).normal(size=(5200, 16, 16)), (0, 1, 1))
    images = (128 + 100 * images).clip(0, 255).astype(np.uint8)
    images[-20:] = 0.9 * np.rot90(images[:20], axes=(1, 2))
    for split, part in {"train": images[:5100], "val": images[5100:]}.items():
        np.save(tmp_path / f"{split}_images.npy", part)
        np.save(tmp_path / f"{split}_labels.npy", np.arange(len(part)) % 2)

    planted = {frozenset([f"train_images.npy[{k}]", f"val_images.npy[{80 + k}]"]) for k in range(20)}
    assert pairs_in(result("check", tiny(tmp_path)), "across_splits") == planted


def test_an_image_under_two_labels_is_named_even_if_it_is_left_out_as_a_leak(tmp_path):
    images = look_alikes(24)
    save_split_folders(tmp_path, images)
    shutil.copy(tmp_path / "train/cat/0.png", tmp_path / "train/dog/exact.png")
    shutil.copy(tmp_path / "val/cat/20.png", tmp_path / "train/dog/leak.png")
    shutil.copy(tmp_path / "train/cat/4.png", tmp_path / "train/cat/harmless.png")
    images[2].resize((64, 64)).save(tmp_path / "train/dog/smaller.jpg")

    found = result("check", tiny(tmp_path))
    assert pairs_in(found, "with_two_labels") == {
        frozenset(["train/cat/0.png", "train/dog/exact.png"]),
        frozenset(["val/cat/20.png", "train/dog/leak.png"]),
        frozenset(["train/cat/2.png", "train/dog/smaller.jpg"]),
    }
    assert "train/cat/0.png (cat) and train/dog/exact.png (dog)" in found["warnings"][-1]


def test_the_images_of_a_detector_are_searched_too(tmp_path):
    pixels = [np.asarray(image.convert("RGB")) for image in look_alikes(8)]
    some = [(f"{k}", image, [(0, 5, 5, 20, 20), (1, 40, 40, 9, 9)]) for k, image in enumerate(pixels)]
    relabelled, mirrored = ("again", pixels[1], [(0, 50, 5, 20, 20)]), ("mirrored", pixels[0][:, ::-1], some[0][2])
    found = result("check", tiny_detr(save_coco(tmp_path, train=[*some[:6], relabelled], val=[*some[6:], mirrored])))
    assert pairs_in(found, "across_splits") == {frozenset(["train2017/0.png", "val2017/mirrored.png"])}
    assert pairs_in(found, "with_two_labels") == {frozenset(["train2017/1.png", "train2017/again.png"])}


def test_images_that_are_cut_into_tiles_are_compared_whole(tmp_path):
    config = tiny_hover(save_tiles(tmp_path, train=4, val=2)) | {
        "data.tile_size": 32,
        "augment": [],
        "train.batch_size": 4,
    }
    trained, held_out = (np.load(tmp_path / f"{split}_img.npy") for split in ("train", "val"))
    trained[2] = look_alikes(1)[0].convert("RGB").resize(trained.shape[1:3])
    held_out[1] = trained[2, ::-1]
    np.save(tmp_path / "train_img.npy", trained)
    np.save(tmp_path / "val_img.npy", held_out)

    found = result("check", config)
    assert found["splits"]["train"]["samples"] > 4
    assert pairs_in(found, "across_splits") == {
        frozenset([f"{tmp_path}/train_img.npy[2]", f"{tmp_path}/val_img.npy[1]"])
    }
    assert pairs_in(found, "with_two_labels") == set()


def test_images_of_five_deep_channels_get_all_of_this(tmp_path):
    stacks = np.array([np.asarray(image, np.uint16) for image in look_alikes(100)]).reshape(20, 5, 96, 96) * 16
    stacks[-1] = stacks[0, :, ::-1] + 100
    for number, stack in enumerate(stacks):
        path = tmp_path / "data" / ("val" if number >= 14 else "train") / CLASSES[number % 2] / f"{number}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, stack, imagej=True, metadata={"axes": "CYX"})

    found = result("check", tiny(tmp_path / "data"))
    pair = {frozenset(["train/cat/0.tif", "val/dog/19.tif"])}
    assert pairs_in(found, "across_splits") == pairs_in(found, "with_two_labels") == pair

    out = train(tmp_path / "run", tiny(tmp_path / "data"), {"train.duration": "2 steps", "train.batch_size": 7})
    assert summary(out)["warnings"] == [] and len(table(out / "suspect_labels.csv")) == 20
    assert "Class activation maps" in (out / "report.html").read_text()
    run("predict", out, tmp_path / "data/val", "--embeddings", "--out", tmp_path / "out")
    assert np.load(tmp_path / "out/embeddings.npy").shape == (6, 16)


def test_the_estimate_counts_the_steps_and_leaves_no_files(tmp_path):
    config = tiny(save_folders(tmp_path / "data", 30)) | {"train.duration": "100000 steps", "eval.every": "1000 steps"}
    done = run("check", config, "--json", cwd=tmp_path)
    estimate = json.loads(done.stdout)["estimate"]
    assert estimate["seconds"] > 100000 * estimate["seconds_per_step"] > 0 and estimate["gpu_bytes"] is None
    assert "time    about" in done.stderr and "memory  about" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["data"]

    assert not {"estimate", "duplicates"} & lockstep.check(config, quick=True).keys()


def test_a_batch_that_would_not_fit_the_machine_is_named_without_being_tried(tmp_path):
    config = tiny_detr(save_coco(tmp_path, train=list(scenes(8)), val=list(scenes(2, 1))))
    found = result("check", config, {"data.image_size": 800, "train.batch_size": 10**6})
    assert "of memory, and this machine has" in found["warnings"][-1]


WRONG = {"train": [3, 17, 40, 58], "val": [5], "test": [7]}
MEMORISING = {"model": {"name": "resnet10", "width": 8}, "augment": [], "optimizer": "adam", "train.threads": 1}
MEMORISING |= {"train.batch_size": 20, "train.micro_batch_size": 10, "train.duration": "30 epochs"}


@pytest.fixture(scope="module")
def mislabelled(tmp_path_factory):
    """A config whose `WRONG` labels are one class too high, and its run."""
    data = tmp_path_factory.mktemp("data")
    for seed, (split, count) in enumerate({"train": 120, "val": 30, "test": 30}.items()):
        images, labels = make_images(count, seed=seed)
        images = images // 2 + 80 * np.eye(3, dtype=np.uint8)[labels, None, None]
        labels[WRONG[split]] = (labels[WRONG[split]] + 1) % 3
        np.save(data / f"{split}_images.npy", images)
        np.save(data / f"{split}_labels.npy", labels)
    config = tiny(data) | MEMORISING | {"data.classes": CLASSES}
    return config, train(tmp_path_factory.mktemp("run"), config)


def test_wrong_labels_come_first_even_when_the_model_has_learnt_them_by_heart(mislabelled):
    _, out = mislabelled
    assert result("eval", out, "--weights", "last", "--split", "train")["metrics"]["accuracy"] == 1

    rows = table(out / "suspect_labels.csv")
    assert len(rows) == 180 and [float(row["doubt"]) for row in rows] == sorted(float(r["doubt"]) for r in rows)[::-1]
    assert {tuple(row.values())[:4] for row in rows[:6]} == {
        (f"{split}_images.npy[{row}]", split, CLASSES[(row + 1) % 3], CLASSES[row % 3])
        for split in WRONG
        for row in WRONG[split]
    }

    trained, held_out = json.loads((out / "figures/labels.json").read_text())
    assert "labelled dog\nperhaps cat\ntrain_images.npy[3]" in [
        picture["caption"] for picture in trained["pictures"][:4]
    ]
    assert len(held_out["pictures"]) >= 2 and "Labels that may be wrong" in (out / "report.html").read_text()


def test_the_suspects_are_the_same_after_a_kill_and_on_other_ranks(tmp_path, mislabelled):
    config, unbroken = mislabelled
    job = start("train", config, {"checkpoint.every": "7 steps"}, "--out", tmp_path, start_new_session=True)
    wait_for_checkpoint(job, tmp_path, 7)
    os.killpg(job.pid, signal.SIGKILL)
    job.communicate()

    assert "resumed at step" in run("train", config, "--ranks", 2, "--out", tmp_path).stderr
    assert (tmp_path / "suspect_labels.csv").read_text() == (unbroken / "suspect_labels.csv").read_text()


def test_a_wrong_number_is_the_first_suspect(tmp_path):
    _, values = save_measured(tmp_path / "data", gaps=True, train=90, val=12)["train"]
    row = values[:, 0].argmin()
    path = tmp_path / "data/train.csv"
    path.write_text(path.read_text().replace(f"train{row}.png,{values[row, 0]},", f"train{row}.png,1.5,"))

    out = train(tmp_path / "run", tiny_regression(tmp_path / "data"), {"train.batch_size": 10})
    first = next(row for row in table(out / "suspect_labels.csv") if row["split"] == "train")
    assert first["label"].startswith("red 1.5")
    assert (first["sample"], first["suggestion"]) == (f"images/train{row}.png", "lower red")


def test_with_several_labels_the_suspect_one_is_named_and_unknown_ones_are_not_judged(tmp_path):
    marks = save_marked(tmp_path / "data", train=400, val=20)["train"]
    row = np.flatnonzero((marks == [1, 0, 0]).all(1))[0]
    path = tmp_path / "data/train.csv"
    path.write_text(path.read_text().replace(f"train{row}.png,1.0,", f"train{row}.png,0.0,"))

    out = train(
        tmp_path / "run", tiny(tmp_path / "data") | MEMORISING | {"optimizer": "sgd", "train.duration": "10 epochs"}
    )
    rows = [row for row in table(out / "suspect_labels.csv") if row["split"] == "train"]
    assert (rows[0]["sample"], rows[0]["label"], rows[0]["suggestion"]) == (f"images/train{row}.png", "none", "with a")
    assert len(rows) == (marks >= 0).any(1).sum()
