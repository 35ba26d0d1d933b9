"""The HoVer-NeXt step. lockstep also augments its tiles and builds their targets; PyTorch is handed both, ready."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional
from workload import Batch, Config, Workload

SIDE, CLASSES = 256, 5


class Block(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Sequential(nn.Conv2d(channels, width, 3, padding=1), nn.ReLU())
        self.conv2 = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU())

    def forward(self, x: Tensor, *skip: Tensor) -> Tensor:
        x = functional.interpolate(x, scale_factor=2)
        return torch.as_tensor(self.conv2(self.conv1(torch.cat([x, *skip], 1) if skip else x)))


class Segmenter(nn.Module):
    """From a batch to its loss, with lockstep's default settings."""

    def __init__(self, encoder: str, classes: int, widths: tuple[int, ...] = (256, 128, 64, 32, 16)) -> None:
        import timm  # Only this workload needs it.

        super().__init__()
        model = timm.create_model(encoder, features_only=True, drop_path_rate=0.25)
        deepest, *skips = model.feature_info.channels()[::-1]
        shapes = [(a + b, c) for a, b, c in zip((deepest, *widths), (*skips, 0, 0), widths, strict=False)]
        self.decoders = [nn.ModuleList(Block(*shape) for shape in shapes) for _ in range(2)]
        self.heads = [nn.Sequential(nn.Conv2d(widths[-1], out, 1)) for out in (5, 1 + classes)]
        decoders = nn.ModuleList(nn.ModuleDict({"blocks": blocks}) for blocks in self.decoders)
        parts = {"encoder": nn.ModuleDict({"model": model}), "decoders": decoders, "heads": nn.ModuleList(self.heads)}
        self.net = nn.ModuleDict(parts)
        self.net.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.border_counts_twice = nn.Buffer(torch.tensor([1.0, 1, 2]))

    def forward(self, images: Tensor, vectors: Tensor, three_class: Tensor, classes: Tensor) -> Tensor:
        deepest, *skips = self.net.get_submodule("encoder.model")(images)[::-1]
        outputs = []
        for blocks, head in zip(self.decoders, self.heads, strict=True):
            x = deepest
            for number, block in enumerate(blocks):
                x = block(x, *skips[number : number + 1])
            outputs.append(head(x).to(images.dtype))
        instance = functional.smooth_l1_loss(outputs[0][:, :2], vectors)
        instance = instance + functional.cross_entropy(outputs[0][:, 2:], three_class, self.border_counts_twice)
        log_p = outputs[1].log_softmax(1)
        wanted = functional.one_hot(classes, log_p.shape[1]).permute(0, 3, 1, 2).to(log_p.dtype) + 1e-6
        return torch.as_tensor(0.1 * instance - 0.9 * (wanted * (1 - log_p.exp()) ** 2 * log_p).mean())


def batch_of(images: np.ndarray, labels: np.ndarray) -> list[Tensor]:
    """In float64."""
    ids = labels[..., 0].astype(np.int64)
    uneven = ndimage.maximum_filter(ids, (1, 3, 3)) != ndimage.minimum_filter(ids, (1, 3, 3))
    vectors = np.zeros((len(ids), 2, *ids.shape[1:]))
    for tile, vector in zip(ids, vectors, strict=True):
        for place in ndimage.value_indices(tile, ignore_value=0).values():
            vector[:, *place] = np.mean(place, 1, keepdims=True) - place
    parts = images.transpose(0, 3, 1, 2) / 255, vectors, (ids > 0) * (1 + uneven), labels[..., 1].astype(np.int64)
    return [torch.tensor(part) for part in parts]


def config(folder: Path, count: int) -> Config:
    """Noise, with a grid of square nuclei."""
    random, (y, x) = np.random.default_rng(0), np.indices((SIDE, SIDE))
    ids = np.stack(
        [(y // 32 * 8 + x // 32 + 1) * (y % 32 < side) * (x % 32 < 20) for side in random.integers(8, 30, count)]
    )
    np.save(folder / "images.npy", random.integers(0, 256, (count, SIDE, SIDE, 3), np.uint8))
    np.save(folder / "labels.npy", np.stack([ids, (ids > 0) * (1 + ids % CLASSES)], 3).astype(np.uint16))
    return {"task": "nuclei", "data": {"path": str(folder)}, "model": "hover_next"}


def batches(folder: Path, size: int, device: torch.device) -> Iterator[Batch]:
    parts = batch_of(*(np.load(folder / f"{name}.npy")[:size] for name in ("images", "labels")))
    return itertools.repeat(tuple((part.float() if part.is_floating_point() else part).to(device) for part in parts))


WORKLOADS = {
    "nuclei": Workload(
        batch_size=48,
        cpu_batch_size=2,
        config=config,
        plain={"augment": [], "model.drop_path": 0, "data.sampling": "shuffle"},
        model=lambda: Segmenter("convnextv2_tiny", CLASSES),
        optimizer=lambda model: torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=1e-4, fused=True),
        batches=batches,
        mixed_precision=True,
        clip_norm=2,
        fills_gpu=True,
    )
}
