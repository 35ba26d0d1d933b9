"""The ResNet steps. lockstep gathers, crops and flips its images; PyTorch is handed one batch, ready on the device."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import lockstep
import numpy as np
import torch
import torchvision
from torch import nn
from workload import Batch, Config, Workload


class Classifier(nn.Module):
    def __init__(self, name: str, classes: int, small_stem: bool) -> None:
        super().__init__()
        self.net = torchvision.models.get_model(name, num_classes=classes)
        if small_stem:
            self.net.conv1, self.net.maxpool = nn.Conv2d(3, 64, 3, 1, 1, bias=False), nn.Identity()
        self.net.to(memory_format=torch.channels_last)

    def forward(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(self.net(images), labels)


def batches(folder: Path, size: int, device: torch.device) -> Iterator[Batch]:
    images, labels = (torch.tensor(np.load(folder / f"{name}.npy")[:size]) for name in ("images", "labels"))
    return itertools.repeat((images.to(device).permute(0, 3, 1, 2) / 127.5 - 1, labels.to(device)))


def save_noise(folder: Path, count: int, side: int, classes: int) -> Config:
    """Returns the `data` section for it."""
    np.save(folder / "images.npy", np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8))
    np.save(folder / "labels.npy", np.arange(count) % classes)
    names = [str(number) for number in range(classes)]
    return {"path": str(folder), "classes": names, "image_size": side, "mean": 0.5, "std": 0.5}


def resnet(
    name: str, batch_size: int, cpu_batch_size: int, side: int, classes: int, crop: str, exported: bool = False
) -> Workload:
    """With `exported`, lockstep trains torchvision's network from `save_model`, in place of its own."""

    def config(folder: Path, count: int) -> Config:
        model = name
        if exported:
            network = Classifier(name, classes, small_stem=side <= 64).net
            model = str(lockstep.save_model(network, torch.zeros(1, 3, side, side), folder.parent / "net.pt"))

        return {
            "task": "classification",
            "data": save_noise(folder, count, side, classes),
            "model": model,
            "augment": [crop, "flip"],
            "optimizer": {"name": "sgd", "lr": 0.01},
        }

    return Workload(
        batch_size=batch_size,
        cpu_batch_size=cpu_batch_size,
        config=config,
        plain={"augment": []},
        model=lambda: Classifier(name, classes, small_stem=side <= 64),
        optimizer=lambda model: torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=5e-4, fused=True),
        batches=batches,
        mixed_precision=True,
        fills_gpu=side > 64,
    )


WORKLOADS = {
    "resnet18": resnet("resnet18", 128, 128, 32, 10, "padded_crop"),
    "exported18": resnet("resnet18", 128, 128, 32, 10, "padded_crop", exported=True),
    "resnet50": resnet("resnet50", 256, 16, 224, 1000, "random_resized_crop"),
}
