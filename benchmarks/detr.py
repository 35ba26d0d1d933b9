"""The DETR step. lockstep gathers and flips its images; PyTorch is handed one batch, ready on the device."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from detr_peer import Detector, Size
from PIL import Image
from workload import Batch, Config, Workload

SIDE, CLASSES, SIZE = 320, 3, Size()


def config(folder: Path, count: int) -> Config:
    """Noise with 1 to 12 boxes an image, in YOLO's layout."""
    random = np.random.default_rng(0)
    (folder / "classes.txt").write_text("\n".join(map(str, range(CLASSES))))
    for number in range(count):
        Image.fromarray(random.integers(0, 256, (SIDE, SIDE, 3), np.uint8)).save(folder / f"{number:05}.bmp")
        boxes = random.uniform([0.2, 0.2, 0.05, 0.05], [0.8, 0.8, 0.4, 0.4], (random.integers(1, 13), 4))
        np.savetxt(folder / f"{number:05}.txt", np.column_stack([random.integers(0, CLASSES, len(boxes)), boxes]))
    layers = {"encoder_layers": SIZE.layers, "decoder_layers": SIZE.layers, "ffn_width": SIZE.ffn_width}
    frozen = {"frozen_norms": True, "frozen_stages": 1}
    return {
        "task": "detection",
        "data": {"path": str(folder), "mean": 0.5, "std": 0.5},
        "model": {"name": "detr", "backbone": "resnet18", "queries": SIZE.queries} | layers | frozen,
        "augment": ["flip"],
    }


def batches(folder: Path, size: int, device: torch.device) -> Iterator[Batch]:
    files = sorted(folder.glob("*.bmp"))[:size]
    images = torch.tensor(np.stack([np.asarray(Image.open(file)) for file in files]), device=device)
    objects = [np.loadtxt(file.with_suffix(".txt"), ndmin=2) for file in files]
    table = torch.tensor(np.concatenate(objects), device=device).float()
    counts = [len(rows) for rows in objects]
    return itertools.repeat((images.permute(0, 3, 1, 2) / 127.5 - 1, table[:, 0].long(), table[:, 1:], counts))


WORKLOADS = {
    "detr": Workload(
        batch_size=32,
        cpu_batch_size=8,
        config=config,
        plain={"augment": [], "model.dropout": 0},
        model=lambda: Detector(SIZE, CLASSES),
        optimizer=lambda model: torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=1e-4, fused=True),
        batches=batches,
        mixed_precision=True,
        clip_norm=0.1,
    )
}
