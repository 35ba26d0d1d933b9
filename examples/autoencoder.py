"""A variational autoencoder of Fashion-MNIST, from Debian's package dataset-fashion-mnist."""

import gzip
from pathlib import Path
from typing import Any

import lockstep
import numpy as np
import torch
from torch import Tensor, nn

FOLDER = Path("/usr/share/datasets/fashion-mnist")
SETTINGS: dict[str, Any] = {
    "optimizer": {"name": "adamw", "lr": 0.002},
    "train__batch_size": 128,
    "train__duration": "3 epochs",
}


class Model(nn.Module):
    def __init__(self, width: int = 32, code: int = 16, dropout: float = 0.1) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            *(nn.Conv2d(1, width, 3, 2, 1), nn.ReLU(), nn.Conv2d(width, 2 * width, 3, 2, 1), nn.ReLU()),
            *(nn.Flatten(), nn.Dropout(dropout), nn.Linear(2 * width * 49, 2 * code)),
        )
        self.decoder = nn.Sequential(
            *(nn.Linear(code, 2 * width * 49), nn.ReLU(), nn.Unflatten(1, (2 * width, 7, 7))),
            *(nn.ConvTranspose2d(2 * width, width, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(width, 1, 4, 2, 1)),
        )

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        mean, log_variance = self.encoder(images).chunk(2, 1)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean
        return {"logits": self.decoder(code), "code": mean, "log_variance": log_variance}


def loss(model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Two terms, which are logged apart and added up. Both are in nats for an image."""
    images = batch["image"].unsqueeze(1) / 255
    result = model(images)
    return {
        "pixels": nn.functional.binary_cross_entropy_with_logits(result["logits"], images, reduction="none").sum(
            (1, 2, 3)
        ),
        "kl": (result["code"].square() + result["log_variance"].exp() - result["log_variance"] - 1).sum(1) / 2,
    }


METRICS: dict[str, Any] = {}


def data() -> dict[str, Any]:
    def images(name: str) -> dict[str, Any]:
        pixels = gzip.decompress((FOLDER / f"{name}-images-idx3-ubyte.gz").read_bytes())
        return {"image": np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28)}

    return {"train": images("train"), "val": images("t10k")}


if __name__ == "__main__":
    torch.manual_seed(0)
    lockstep.fit(Model(), loss, **data(), metrics=METRICS, out="runs/autoencoder", **SETTINGS)
