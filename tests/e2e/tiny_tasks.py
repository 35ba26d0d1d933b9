"""A little data and a tiny config for each task."""

import lockstep
import numpy as np
import yaml
from areas import save_scenes, tiny_unet
from boxes import save_coco, scenes, tiny_detr
from cells import save_fluorescent, save_tiles, tiny_hover
from chemistry import save_table
from chemistry import tiny as tiny_graphs
from images import save_arrays, tiny
from measured import save_measured, tiny_regression
from microscope import five_channels, save_classes, save_dicom
from PIL import Image
from plain_loop import squared_error, table_data
from torch import nn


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
