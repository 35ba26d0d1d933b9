"""What a benchmark needs to know of a training step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

Config = dict[str, object]
Batch = tuple[object, ...]


@dataclass(frozen=True)
class Workload:
    """One step, described twice: as a lockstep config and as PyTorch code."""

    batch_size: int  # On a GPU.
    cpu_batch_size: int
    config: Callable[[Path, int], Config]  # Writes this many samples into a folder, and returns the config.
    plain: Config | None  # The overrides that turn off augmentation and dropout. Without any, evaluation is checked.
    model: Callable[[], torch.nn.Module]  # Maps a batch to its loss, and has lockstep's weight names under `net`.
    optimizer: Callable[[torch.nn.Module], torch.optim.Optimizer]
    batches: Callable[[Path, int, torch.device], Iterator[Batch]]  # From that folder, of this size, without end.
    mixed_precision: bool  # On a GPU.
    clip_norm: float | None = None
    ema_decay: float | None = None
    cpu_steps: int = 1  # In one timing.
    fills_gpu: bool = False  # Its kernels are so long that launching them costs nothing, and CUDA graphs gain nothing.
