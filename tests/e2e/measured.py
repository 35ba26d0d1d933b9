"""Tiny images with numbers that can be learnt: how red each is, and how green, on a scale of its own."""

import numpy as np
from PIL import Image


def make_measured(count, seed=0):
    random = np.random.default_rng([seed, count])
    shares = random.random((count, 3))
    images = (random.integers(0, 100, (count, 12, 12, 3)) + 150 * shares[:, None, None]).astype(np.uint8)
    return images, np.stack([shares[:, 0], 1e6 + 5000 * shares[:, 1]], 1).round(4)


def save_measured(folder, gaps=False, **counts):
    """A table per split. With `gaps`, every third `green` is blank. Returns the images and the values of each split."""
    (folder / "images").mkdir(parents=True)
    made = {}
    for seed, (split, count) in enumerate(counts.items()):
        images, values = made[split] = make_measured(count, seed)
        if gaps:
            values[::3, 1] = np.nan
        lines = ["file,red,green"]
        for row, (image, cells) in enumerate(zip(images, values, strict=True)):
            Image.fromarray(image).save(folder / f"images/{split}{row}.png")
            lines.append(",".join([f"images/{split}{row}.png", *("" if np.isnan(c) else str(c) for c in cells)]))
        (folder / f"{split}.csv").write_text("\n".join(lines) + "\n")
    return made


def tiny_regression(path):
    return {
        "task": "image_regression",
        "data.path": path,
        "model": {"name": "resnet10", "width": 4},
        "train.threads": 1,
    }
