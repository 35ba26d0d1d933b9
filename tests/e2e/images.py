"""Tiny image sets that can be learnt: class k is brighter in channel k."""

import numpy as np
from PIL import Image

CLASSES = ["cat", "dog", "eel"]


def make_images(count, size=12, seed=0):
    labels = np.arange(count) % 3
    images = np.random.default_rng([seed, count]).integers(0, 200, (count, size, size, 3), dtype=np.uint8)
    images[np.arange(count), :, :, labels] += 40
    return images, labels


def save_arrays(folder, size=12, **counts):
    folder.mkdir(exist_ok=True)
    for seed, (split, count) in enumerate(counts.items()):
        images, labels = make_images(count, size, seed)
        np.save(folder / f"{split}_images.npy", images)
        np.save(folder / f"{split}_labels.npy", labels)
    return folder


def save_folders(folder, count, classes=CLASSES, seed=0, name="{:03}.png".format):
    """A None among `classes` leaves that class out."""
    for row, (image, label) in enumerate(zip(*make_images(count, seed=seed), strict=True)):
        if classes[label] is not None:
            (folder / classes[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / classes[label] / name(row))
    return folder


def save_marked(folder, labels=("a", "b", "c"), **counts):
    """A table a split. Label k is brighter in channel k; a third of the cells are blank or uncertain."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    marks = {}
    for seed, (split, count) in enumerate(counts.items()):
        random = np.random.default_rng(seed)
        truth = random.integers(0, 2, (count, 3))
        images = (random.integers(0, 180, (count, 12, 12, 3)) + 60 * truth[:, None, None]).astype(np.uint8)
        marks[split] = np.where(random.random((count, 3)) < 1 / 3, random.choice([np.nan, -1], (count, 3)), truth)
        lines = [",".join(["path", *labels])]
        for row, (image, cells) in enumerate(zip(images, marks[split], strict=True)):
            Image.fromarray(image).save(folder / f"images/{split}{row}.png")
            lines.append(",".join([f"images/{split}{row}.png", *("" if np.isnan(c) else str(c) for c in cells)]))
        (folder / f"{split}.csv").write_text("\n".join(lines) + "\n")
    return marks


def save_noise(path, seed, shape=(12, 12, 3)):
    """An image that equals another only if their seeds do."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)).save(path)
    return path


def save_listed(path, header, rows, first=0):
    """A table, with an image for each row under images/. The column of paths comes first."""
    lines = [f"path,{header}"]
    for number, row in enumerate(rows, first):
        save_noise(path.parent / f"images/{number}.png", number)
        lines.append(f"images/{number}.png,{row}")
    path.write_text("\n".join(lines) + "\n")
    return path


def tiny(path):
    """The least config for the data at `path`."""
    return {"task": "classification", "data.path": path, "model": {"name": "resnet10", "width": 2}}
