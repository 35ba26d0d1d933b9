"""The promises that every task must keep. The tasks come from the program's registry, so a new one cannot be missed."""

import os
import re
import signal

import lockstep
import numpy as np
import pytest
import yaml
from areas import save_scenes, tiny_unet
from boxes import save_coco, scenes, tiny_detr
from cells import save_fluorescent, save_tiles, tiny_hover
from chemistry import save_table
from chemistry import tiny as tiny_graphs
from hollow import lines, needs_hollow_gpu, on_gpu
from images import save_arrays, tiny
from measured import save_measured, tiny_regression
from microscope import five_channels, save_classes, save_dicom
from PIL import Image
from plain_loop import squared_error, table_data
from program import (
    REPOSITORY,
    assert_same_run,
    records,
    result,
    run,
    split_sizes,
    start,
    summary,
    table,
    train,
    wait_for_checkpoint,
)
from schema import schema_errors
from torch import nn

pytestmark = pytest.mark.quick

TASKS = re.findall(r"\w+", re.search(r"Takes one of (.*?)\.", run("options", "task").stdout)[1])


def tiny_image_regression(folder):
    save_measured(folder, gaps=True, train=12, val=4)
    return tiny_regression(folder) | {"augment": ["flip", "mixup"], "optimizer": "lion"}


def tiny_custom(folder):
    def counted(model, batch):
        return squared_error(model, batch) * (batch["y"] < 0), batch["y"] < 0

    def loss(model, batch):
        return {"all": squared_error(model, batch), "negative": counted(model, batch)}

    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Dropout(), nn.Linear(8, 1), nn.Flatten(0))
    config = yaml.safe_load(lockstep.save_task(model, loss, folder / "task.yaml", train=table_data()).read_text())
    return {"task": "custom", "model": folder / config["model"]["name"], "data.path": folder / config["data"]["path"]}


# For each task, a function that writes a little data into a folder and returns a config for it.
TINY = {
    "classification": lambda folder: tiny(save_arrays(folder, train=12, val=4)),
    "custom": tiny_custom,
    "detection": lambda folder: tiny_detr(
        save_coco(folder, train=list(scenes(8, size=(40, 48))), val=list(scenes(2, 1)))
    ),
    "graph": lambda folder: (
        tiny_graphs(save_table(folder / "set.csv", "logp")) | {"data.limit": 24, "data.split": "random"}
    ),
    "image_regression": tiny_image_regression,
    "nuclei": lambda folder: (
        tiny_hover(save_tiles(folder, train=4, val=2)) | {"postprocess": {"foreground": 0.5, "marker": 0.5}}
    ),
    "segmentation": lambda folder: tiny_unet(save_scenes(folder, size=(50, 60), train=6, val=2)),
}


def deep_classification(folder):
    steps = ["random_resized_crop", "rand_augment", "color_jitter", "random_erase", "cutmix"]
    return tiny(save_classes(folder, five_channels, train=12, val=4)) | {"augment": steps}


def deep_detection(folder):
    """Two channels of 16 bits, with an array for each image."""
    config = TINY["detection"](folder)
    for path in list(folder.rglob("*.png")):
        np.save(path.with_suffix(".npy"), np.asarray(Image.open(path))[..., :2] * np.uint16(16))
        path.unlink()
    for path in folder.rglob("*.json"):
        path.write_text(path.read_text().replace(".png", ".npy"))
    return config


def deep_image_regression(folder):
    """CT slices, which are not kept in memory."""
    for number in range(16):
        save_dicom(folder / f"{number}.dcm", five_channels(number % 2, number)[..., 4].copy(), Modality="CT")
    (folder / "labels.csv").write_text("file,density\n" + "".join(f"{k}.dcm,{k % 2 + k / 99}\n" for k in range(16)))
    return tiny_regression(folder) | {"data.resident": False, "data.val_fraction": 0.25}


# The same for images at their full depth.
DEEP = {
    "deep classification": deep_classification,
    "deep detection": deep_detection,
    "deep image_regression": deep_image_regression,
    "deep nuclei": lambda folder: (
        tiny_hover(save_fluorescent(folder, train=4, val=2)) | {"postprocess": {"foreground": 0.5, "marker": 0.5}}
    ),
    "deep segmentation": lambda folder: tiny_unet(save_fluorescent(folder, train=4, val=2)) | {"data.binary": True},
}

STEPS = {"train.batch_size": 4, "train.micro_batch_size": 2, "train.threads": 1}
STEPS |= {"train.duration": "30 steps", "eval.every": "15 steps", "log.every": "2 steps"}


@pytest.fixture(scope="module", params=[*TASKS, *DEEP])
def task(request, tmp_path_factory):
    """A config, and its unbroken run on one rank."""
    assert request.param in TINY | DEEP, f"the task {request.param} needs an entry in TINY"
    config = (TINY | DEEP)[request.param](tmp_path_factory.mktemp("data")) | STEPS
    return config, train(tmp_path_factory.mktemp("unbroken"), config)


def test_two_ranks_give_the_bits_of_one(tmp_path, task):
    config, unbroken = task
    assert_same_run(train(tmp_path, config, "--ranks", 2), unbroken)


def test_a_run_that_is_killed_and_resumed_gives_the_same_bits(tmp_path, task):
    config, unbroken = task
    job = start("train", config, {"checkpoint.every": "1 step"}, "--out", tmp_path, start_new_session=True)
    wait_for_checkpoint(job, tmp_path, 1)
    os.killpg(job.pid, signal.SIGKILL)
    job.communicate()

    assert summary(tmp_path)["status"] == "running"
    assert "resumed at step" in run("train", config, "--out", tmp_path).stderr
    assert_same_run(tmp_path, unbroken)


def test_it_is_cross_validated_with_intervals_and_its_folds_are_an_ensemble(tmp_path, task):
    config = task[0] | {"train.duration": "2 steps", "data.test_fraction": 0.25}
    found = result("crossval", config, "--folds", 2, "--out", tmp_path / "folds")
    metric, scores = found["metric"], [summary(tmp_path / f"folds/fold{fold}")["test"] for fold in (0, 1)]
    assert found["mean"][metric] == pytest.approx((scores[0][metric] + scores[1][metric]) / 2)
    assert found["intervals"]["loss"][0] < found["metrics"]["loss"] < found["intervals"]["loss"][1]

    tested = result("eval", tmp_path / "folds", "--out", tmp_path / "tested")
    assert tested["models"] == 2 and metric in tested["metrics"] and (tmp_path / "tested/scores.csv").exists()
    everything = sum(split_sizes(task[0]).values())
    assert len(table(tmp_path / "folds/results/folds.csv")) == found["samples"] == everything - tested["samples"]


@needs_hollow_gpu
def test_the_whole_step_is_captured_and_gives_the_uncaptured_bits(tmp_path, task):
    config = task[0] | {"train.duration": "4 steps"}
    captured = on_gpu("train", config, "--out", tmp_path / "captured")
    assert lines(captured.log, "replay") and "uncaptured" not in captured.stderr

    plain = on_gpu("train", config, {"train.capture": False}, "--out", tmp_path / "plain")
    assert not lines(plain.log, "replay")
    assert_same_run(tmp_path / "captured", tmp_path / "plain")


def test_the_tasks_page_of_the_manual_names_each_of_its_metrics(task):
    config, unbroken = task
    page = {"graph": "graphs", "image_regression": "image-regression"}.get(config["task"], config["task"])
    text = (REPOSITORY / f"docs/{page}.md").read_text()
    metrics = {name for name, value in records(unbroken, "val")[0].items() if isinstance(value, float)} - {"epoch"}
    assert len(metrics) > 1
    assert {name for name in metrics if f"`{name}`" not in text and not name.startswith("loss")} == set()


def test_the_resolved_config_obeys_the_schema(task):
    _, unbroken = task
    assert schema_errors(unbroken / "config.yaml") == []
