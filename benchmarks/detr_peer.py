"""DETR and its loss in PyTorch, with SciPy's matcher: post-norm, sine positions and no padding."""

import math
from dataclasses import dataclass

import torch
import torchvision
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torchvision.ops import FrozenBatchNorm2d, box_convert, generalized_box_iou, generalized_box_iou_loss


@dataclass(frozen=True)
class Size:
    width: int = 256
    heads: int = 8
    layers: int = 3
    ffn_width: int = 1024
    queries: int = 25
    dropout: float = 0.1


class Layer(nn.Module):
    def __init__(self, size: Size, decoder: bool) -> None:
        super().__init__()
        self.self_attn = nn.MultiheadAttention(size.width, size.heads, size.dropout, batch_first=True)
        self.linear1, self.linear2 = nn.Linear(size.width, size.ffn_width), nn.Linear(size.ffn_width, size.width)
        self.norm1, self.norm2 = nn.LayerNorm(size.width), nn.LayerNorm(size.width)
        self.drop = nn.Dropout(size.dropout)
        if decoder:
            self.multihead_attn = nn.MultiheadAttention(size.width, size.heads, size.dropout, batch_first=True)
            self.norm3 = nn.LayerNorm(size.width)

    def forward(self, x: Tensor, positions: Tensor, memory: tuple[Tensor, Tensor] | None = None) -> Tensor:
        placed = x + positions
        x = self.norm1(x + self.drop(self.self_attn(placed, placed, x, need_weights=False)[0]))
        if memory:
            x = self.norm2(x + self.drop(self.multihead_attn(x + positions, *memory, need_weights=False)[0]))
        x = x + self.drop(self.linear2(self.drop(self.linear1(x).relu())))
        return torch.as_tensor((self.norm3 if memory else self.norm2)(x))


def named(**children: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(children)


def sine_positions(features: Tensor, width: int) -> Tensor:
    rows, columns = features.shape[2:]
    channel = torch.arange(width // 2, dtype=torch.promote_types(features.dtype, torch.float32), device=features.device)

    def along(count: int) -> Tensor:
        place = torch.arange(1, count + 1, dtype=channel.dtype, device=channel.device) * 2 * math.pi / (count + 1e-6)
        angles = place[:, None] / 10000 ** (channel // 2 * 4 / width)
        return torch.where(channel % 2 == 0, angles.sin(), angles.cos())

    return torch.cat([along(rows)[:, None].expand(-1, columns, -1), along(columns).expand(rows, -1, -1)], 2).flatten(
        0, 1
    )


class Detr(nn.Module):
    """On a ResNet-18 with frozen norms and a frozen first stage."""

    def __init__(self, size: Size, classes: int, numbers: int = 4) -> None:
        super().__init__()
        resnet = torchvision.models.resnet18(norm_layer=FrozenBatchNorm2d)
        resnet.conv1.requires_grad_(False)
        resnet.layer1.requires_grad_(False)
        self.body = [nn.Sequential()]  # In a list, so that it is registered under one name only.
        for name, child in list(resnet.named_children())[:-2]:
            self.body[0].add_module(name, child)
        self.backbone = nn.ModuleList([named(body=self.body[0])])
        self.input_proj = nn.Conv2d(512, size.width, 1)
        self.stacks = [nn.ModuleList(Layer(size, decoder) for _ in range(size.layers)) for decoder in (False, True)]
        self.transformer = named(
            encoder=named(layers=self.stacks[0]), decoder=named(layers=self.stacks[1], norm=nn.LayerNorm(size.width))
        )
        self.query_embed = nn.Embedding(size.queries, size.width)
        self.class_embed = nn.Linear(size.width, classes + 1)
        self.place_layers = [nn.Linear(size.width, out) for out in (size.width, size.width, numbers)]
        self.bbox_embed = named(layers=nn.ModuleList(self.place_layers))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and places, each [layers, images, queries, ...]."""
        features = self.input_proj(self.body[0](images))
        memory, positions = features.flatten(2).transpose(1, 2), sine_positions(features, features.shape[1])
        for layer in self.stacks[0]:
            memory = layer(memory, positions)
        queries, keys = self.query_embed.weight.expand(len(images), -1, -1), memory + positions
        states = [torch.zeros_like(queries)]
        for layer in self.stacks[1]:
            states.append(layer(states[-1], queries, (keys, memory)))
        x = self.get_submodule("transformer.decoder.norm")(torch.stack(states[1:]))
        first, second, last = self.place_layers
        return self.class_embed(x), last(second(first(x).relu()).relu()).sigmoid()


def corners(boxes: Tensor) -> Tensor:
    return torch.as_tensor(box_convert(boxes, "cxcywh", "xyxy"))


@torch.compiler.disable  # type: ignore[untyped-decorator]
@torch.no_grad()
def match(logits: Tensor, boxes: Tensor, labels: Tensor, wanted: Tensor, counts: list[int]) -> Tensor:
    """[4, pairs]: layer, image, query and target. All costs reach the host in one copy."""
    flat = boxes.flatten(0, 2)
    costs = 5 * torch.cdist(flat, wanted, p=1) - 2 * generalized_box_iou(corners(flat), corners(wanted))
    costs = (costs.view(*boxes.shape[:3], -1) - logits.softmax(3)[..., labels]).cpu().numpy()
    pairs, first = [], 0
    for image, count in enumerate(counts):
        for layer in range(len(costs)):
            solved = linear_sum_assignment(costs[layer, image, :, first : first + count])
            pairs += [(layer, image, query, first + target) for query, target in zip(*solved, strict=True)]
        first += count
    return torch.tensor(pairs, device=logits.device).T


class Detector(nn.Module):
    """From a batch to its loss. The targets of all images are given end to end."""

    def __init__(self, size: Size, classes: int) -> None:
        super().__init__()
        self.net = Detr(size, classes)
        self.class_weights = nn.Buffer(torch.tensor([1] * classes + [0.1]), persistent=False)
        self.net.backbone.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor, labels: Tensor, wanted: Tensor, counts: list[int]) -> Tensor:
        logits, boxes = (output.to(wanted.dtype) for output in self.net(images))
        layer, image, query, target = match(logits, boxes, labels, wanted, counts)
        classes = torch.full(logits.shape[:3], logits.shape[3] - 1, device=logits.device)
        classes[layer, image, query] = labels[target]
        named_right = nn.functional.cross_entropy(logits.flatten(0, 2), classes.flatten(), self.class_weights)
        found, wanted = boxes[layer, image, query], wanted[target]
        overlap = generalized_box_iou_loss(corners(found), corners(wanted), "sum", eps=0)
        return torch.as_tensor(
            len(logits) * named_right + (5 * (found - wanted).abs().sum() + 2 * overlap) / len(labels)
        )
