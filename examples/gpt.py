"""A small GPT that learns a text byte by byte: gpt.py [TEXT_FILE]. By default the text is Python's own reference."""

import sys
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import lockstep
import numpy as np
import torch
from torch import Tensor, nn

CONTEXT = 128
SETTINGS: dict[str, Any] = {
    "optimizer": {"name": "adamw", "lr": 0.003},
    "train__batch_size": 32,
    "train__clip_norm": 1.0,
    "train__duration": "6 epochs",
}


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.norm, self.qkv, self.out = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.qkv(self.norm(x)).chunk(3, 2)
        )
        dropout = self.dropout.p if self.training else 0.0
        attended = nn.functional.scaled_dot_product_attention(query, key, value, dropout_p=dropout, is_causal=True)

        x = x + self.dropout(self.out(attended.transpose(1, 2).flatten(2)))
        y: Tensor = x + self.dropout(self.mlp(x))
        return y


class Model(nn.Module):
    def __init__(self, width: int = 128, layers: int = 4, dropout: float = 0.1) -> None:
        super().__init__()
        self.embed = nn.Embedding(256, width)
        self.positions = nn.Parameter(0.02 * torch.randn(CONTEXT, width))
        self.blocks = nn.Sequential(*(Block(width, 4, dropout) for _ in range(layers)), nn.LayerNorm(width))
        self.head = nn.Linear(width, 256, bias=False)

        nn.init.normal_(self.embed.weight, std=0.02)
        self.head.weight = self.embed.weight

    def forward(self, text: Tensor) -> Tensor:
        logits: Tensor = self.head(self.blocks(self.embed(text.long()) + self.positions[: text.size(1)]))
        return logits


def loss(model: nn.Module, batch: dict[str, Tensor]) -> Tensor:
    logits, following = model(batch["text"][:, :-1]), batch["text"][:, 1:].long()
    return nn.functional.cross_entropy(logits.flatten(0, 1), following.flatten(), reduction="none")


def accuracy(model: nn.Module, batch: dict[str, Tensor]) -> Tensor:
    right: Tensor = model(batch["text"][:, :-1]).argmax(2) == batch["text"][:, 1:]
    return right


METRICS = {"accuracy": accuracy}


def data(path: str | None = None) -> dict[str, Any]:
    """The text in pieces that do not overlap. The last tenth is for validation."""
    text = Path(path).read_bytes() if path else "\n".join(dict.fromkeys(topics.values())).encode()
    pieces = np.frombuffer(text, np.uint8, count=len(text) // (CONTEXT + 1) * (CONTEXT + 1)).reshape(-1, CONTEXT + 1)
    cut = len(pieces) * 9 // 10
    return {"train": {"text": pieces[:cut]}, "val": {"text": pieces[cut:]}}


if __name__ == "__main__":
    torch.manual_seed(0)
    lockstep.fit(Model(), loss, **data(*sys.argv[1:]), metrics=METRICS, out="runs/gpt", **SETTINGS)
