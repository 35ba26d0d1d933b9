"""Tiny images with masks that are easy to learn: red rings and blue bars on grey."""

import json

import numpy as np
from boxes import put
from program import first_batches

CLASSES = ["background", "ring", "bar"]
COLOURS = np.array([(120, 120, 120), (220, 40, 40), (30, 60, 210)])


def scene(height, width, seed=0):
    """An image, and the class of each of its pixels."""
    random, mask = np.random.default_rng([seed, height]), np.zeros((height, width), np.uint8)
    y, x = np.indices(mask.shape)
    for _ in range(1 + mask.size // 3000):
        row, column = random.integers(4, height - 8), random.integers(0, width - 8)
        mask[row : row + 7, column : column + 40] = 2
        distance = np.hypot(y - random.uniform(0, height), x - random.uniform(0, width))
        mask[(distance > 5) & (distance < 13)] = 1
    return (COLOURS[mask] + random.integers(-20, 20, (height, width, 3))).astype(np.uint8), mask


def save_scenes(folder, size=(64, 64), **counts):
    for first, (split, count) in enumerate(counts.items()):
        for number in range(count):
            for kind, array in zip(("images", "masks"), scene(*size, 100 * first + number), strict=True):
                put(folder / split / kind / f"{number}.png", array)
    return folder


def tiny_unet(path):
    model = {"backbone": {"name": "resnet10", "width": 4}, "decoder_widths": [4, 4, 8, 8, 8]}
    return {"task": "segmentation", "data.path": path, "model": model, "train.threads": 1}


def feature(rings, name=None, kind="annotation", **more):
    """An object as QuPath exports it."""
    properties = {"objectType": kind} | ({"classification": {"name": name, "color": [200, 0, 0]}} if name else {})
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]] for ring in rings]}
    return {"type": "Feature", "geometry": geometry, "properties": properties} | more


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def save_geojson(path, features):
    return put(path, json.dumps({"type": "FeatureCollection", "features": features}))


def as_trained_on(config, count=1, augment=(), **data):
    """A batch of `count` tiles as arrays, by default with no augmentation."""
    plain = {"augment": list(augment), "train.batch_size": count, "data.split": "none", "data.sampling": "shuffle"}
    [batch] = first_batches(config | plain | {f"data.{key}": value for key, value in data.items()})
    return {name: tensor.numpy() for name, tensor in batch.items()}
