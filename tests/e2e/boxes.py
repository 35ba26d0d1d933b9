"""Tiny sets of boxes, in each layout. An object is a patch of its class's colour on a dark image."""

import json

import numpy as np
from PIL import Image

CLASSES = ["cell", "dust"]
COLOURS = [(250, 40, 40), (40, 250, 40)]
TINY_DETR = {
    "name": "detr",
    "backbone": {"name": "resnet10", "width": 4},
    "width": 16,
    "heads": 2,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "ffn_width": 16,
    "queries": 5,
}


def scenes(count, seed=0, size=None, sides=(6, 20)):
    """(name, pixels, [(class, left, top, width, height)]). Some have no object. Sizes differ unless one is given."""
    random = np.random.default_rng(seed)
    for number in range(count):
        height, width = size or random.integers(40, 72, 2).tolist()
        pixels, objects = random.integers(0, 60, (height, width, 3), dtype=np.uint8), []
        for k in range((number + 1) % 4):
            w, h = random.integers(*sides, 2).tolist()
            x, y = random.integers(0, [width - w, height - h]).tolist()
            pixels[y : y + h, x : x + w] = COLOURS[k % 2]
            objects.append((k % 2, x, y, w, h))
        yield f"s{seed}-{number:02}", pixels, objects


def put(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(contents, str):
        path.write_bytes(contents.encode())
    else:
        Image.fromarray(contents).save(path, "PNG")
    return path


def coco_of(some):
    images, annotations = [], []
    for number, (name, pixels, objects) in enumerate(some):
        images.append({"id": 7 * number, "file_name": f"{name}.png", "width": pixels.shape[1], "height": len(pixels)})
        annotations += [{"image_id": 7 * number, "category_id": 3 + 5 * k, "bbox": box} for k, *box in objects]
    categories = [{"id": 3 + 5 * k, "name": name} for k, name in enumerate(CLASSES)]
    return {"images": images, "annotations": annotations, "categories": categories[::-1]}


def save_coco(folder, **splits):
    for split, some in splits.items():
        put(folder / f"annotations/instances_{split}2017.json", json.dumps(coco_of(some)))
        for name, pixels, _ in some:
            put(folder / f"{split}2017/{name}.png", pixels)
    return folder


def voc_of(objects, extra=""):
    parts = [
        f"<object>\r\n<name> {CLASSES[k]} </name>{extra}<bndbox><xmin>{x}.0</xmin><ymin>{y}</ymin>"
        f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
        for k, x, y, w, h in objects
    ]
    return f"<annotation><filename>stale.jpg</filename><size><width>0</width></size>{''.join(parts)}</annotation>"


def save_voc(folder, **splits):
    nested = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>3</ymax></bndbox></part>"
    for split, some in splits.items():
        put(folder / f"ImageSets/Main/{split}.txt", "".join(f"{name}\r\n" for name, *_ in some))
        for name, pixels, objects in some:
            put(folder / f"Annotations/{name}.xml", voc_of(objects, nested))
            put(folder / f"JPEGImages/{name}.PNG", pixels)
    return folder


def yolo_of(pixels, objects):
    height, width = pixels.shape[:2]
    return "".join(
        f"{k} {(x + w / 2) / width} {(y + h / 2) / height} {w / width} {h / height}\n" for k, x, y, w, h in objects
    )


def save_yolo(folder, **splits):
    """As Roboflow writes it."""
    put(folder / "data.yaml", "".join(f"{split}: ../{split}/images\n" for split in splits) + f"names: {CLASSES}\n")
    for split, some in splits.items():
        for name, pixels, objects in some:
            put(folder / f"{split}/images/{name}.png", pixels)
            if objects:
                put(folder / f"{split}/labels/{name}.txt", yolo_of(pixels, objects))
    return folder


def tiny_detr(path):
    return {"task": "detection", "data.path": path, "model": TINY_DETR, "train.threads": 1}
