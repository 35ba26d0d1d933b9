"""Tiny tiles of nuclei that are easy to learn: discs on pink, blue or brown by their class."""

import numpy as np
import tifffile
from microscope import save_channels

COLOURS = np.array([(235, 200, 220), (50, 40, 160), (140, 70, 20)])
CHANNELS = ["A", "B", "C", "D", "DAPI"]


def draw(height, width, seed=0):
    """An image, and its [height, width, 2] of ids and classes. Ids have gaps."""
    random, labels = np.random.default_rng([seed, height]), np.zeros((height, width, 2), np.uint16)
    y, x = np.indices((height, width))
    for number, (row, column) in enumerate(np.ndindex(height // 21, width // 21)):
        centre = 21 * np.array([row, column]) + random.uniform(8, 13, 2)
        if random.random() < 0.8:
            labels[np.hypot(y - centre[0], x - centre[1]) < random.uniform(4.5, 7.5)] = (
                3 * number + 300,
                random.integers(1, 3),
            )
    return (COLOURS[labels[..., 1]] + random.integers(-15, 15, (height, width, 3))).astype(np.uint8), labels


def tiles(count, seed=0, side=64):
    return [np.stack(part) for part in zip(*(draw(side, side, 1000 * seed + k) for k in range(count)), strict=True)]


def save_tiles(folder, **counts):
    folder.mkdir(exist_ok=True)
    for seed, (split, count) in enumerate(counts.items()):
        for name, array in zip(("img", "lab"), tiles(count, seed), strict=True):
            np.save(folder / f"{split}_{name}.npy", array)
    return folder


def fluorescent(height, width, seed):
    """Five channels of 16-bit noise, of which only the fifth shows the nuclei; and their ids."""
    ids = draw(height, width, seed)[1][..., 0]
    image = np.random.default_rng(seed).integers(3000, 3100, (height, width, 5), np.uint16)
    image[..., 4] += np.uint16(120) * (ids > 0)
    return image, ids


def save_fluorescent(folder, **counts):
    """With their masks beside them, as for Cellpose."""
    for first, (split, count) in enumerate(counts.items()):
        for number in range(count):
            image, ids = fluorescent(64, 64, 100 * first + number)
            save_channels(folder / f"{split}/{number}.ome.tif", image, CHANNELS)
            tifffile.imwrite(folder / f"{split}/{number}_masks.tif", ids)
    return folder


def tiny_hover(path):
    model = {"name": "hover_next", "backbone": {"name": "resnet10", "width": 4}, "decoder_widths": [4, 4, 8, 8, 8]}
    return {"task": "nuclei", "data.path": path, "model": model, "train.threads": 1}
