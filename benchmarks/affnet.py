"""The AFFNet step. lockstep runs the whole augmentation recipe; PyTorch is handed one batch, ready on the device."""

from collections import OrderedDict
from pathlib import Path

import torch
from resnets import batches, save_noise
from torch import Tensor, nn
from torch.nn import functional
from workload import Config, Workload

SIDE, CLASSES, GROUPS = 256, 1000, 8


def chain(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def conv(channels: int, width: int, kernel: int, stride: int = 1, groups: int = 1, act: bool = True) -> nn.Module:
    plain = nn.Conv2d(channels, width, kernel, stride, kernel // 2, groups=groups, bias=False)
    return chain(block=chain(conv=plain, norm=nn.BatchNorm2d(width), act=nn.SiLU() if act else nn.Identity()))


class Inverted(nn.Module):
    def __init__(self, channels: int, width: int, stride: int, expansion: int) -> None:
        super().__init__()
        hidden, self.residual = channels * expansion, stride == 1 and channels == width
        self.block = chain(
            exp_1x1=conv(channels, hidden, 1),
            conv_3x3=conv(hidden, hidden, 3, stride, hidden),
            red_1x1=conv(hidden, width, 1, act=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.as_tensor(x + self.block(x) if self.residual else self.block(x))


class Filter(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        d = channels // GROUPS
        self.w1, self.w2 = (nn.Parameter(0.02 * torch.randn(2, GROUPS, d, d)) for _ in range(2))
        self.b1, self.b2 = (nn.Parameter(0.02 * torch.randn(2, GROUPS, d)) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        def linear(parts: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
            (re_re, re_im), (im_re, im_im) = torch.einsum("pngihw,qgio->pqngohw", parts, weight)
            return torch.stack([re_re - im_im, re_im + im_re]) + bias[:, None, :, :, None, None]

        with torch.autocast(x.device.type, enabled=False):
            x = x.to(self.w1.dtype)
            spectrum = torch.fft.rfft2(x, norm="ortho").unflatten(1, (GROUPS, -1))
            hidden = functional.silu(linear(torch.stack([spectrum.real, spectrum.imag]), self.w1, self.b1))
            mask = torch.complex(*functional.softshrink(linear(hidden, self.w2, self.b2), 0.01))
            return torch.as_tensor(x + torch.fft.irfft2((mask * spectrum).flatten(1, 2), x.shape[2:], norm="ortho"))


class Unit(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.GroupNorm(1, channels), nn.GroupNorm(1, channels)
        self.mlp, self.filter = Inverted(channels, channels, 1, 2), Filter(channels)

    def forward(self, x: Tensor) -> Tensor:
        return torch.as_tensor(x + self.filter(self.norm2(self.mlp(self.norm1(x)))))


class Block(nn.Module):
    def __init__(self, channels: int, units: int) -> None:
        super().__init__()
        self.global_rep = nn.Sequential(*(Unit(channels) for _ in range(units)), nn.GroupNorm(1, channels))
        self.conv_proj, self.fusion = conv(channels, channels, 1, act=False), conv(2 * channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.as_tensor(self.fusion(torch.cat([x, self.conv_proj(self.global_rep(x))], 1)))


def network(classes: int, expansion: int = 4, widths: tuple[int, ...] = (32, 64, 128, 256, 320)) -> nn.Module:
    second = [Inverted(widths[i > 0], widths[1], 1 + (i == 0), expansion) for i in range(3)]
    filtered = {
        f"layer_{i + 1}": nn.Sequential(Inverted(widths[i - 1], widths[i], 2, expansion), Block(widths[i], units))
        for i, units in {2: 2, 3: 4, 4: 3}.items()
    }
    last = min(4 * widths[4], 960)
    return chain(
        conv_1=conv(3, 16, 3, 2),
        layer_1=nn.Sequential(Inverted(16, widths[0], 1, expansion)),
        layer_2=nn.Sequential(*second),
        **filtered,
        conv_1x1_exp=conv(widths[4], last, 1),
        classifier=chain(pool=nn.AdaptiveAvgPool2d(1), flat=nn.Flatten(), fc=nn.Linear(last, classes)),
    )


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = network(CLASSES).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.net(images), labels)


def config(folder: Path, count: int) -> Config:
    return {
        "task": "classification",
        "data": save_noise(folder, count, SIDE, CLASSES),
        "model": "affnet",
        "augment": ["random_resized_crop", "flip", "rand_augment", "random_erase", "mixup", "cutmix"],
        "optimizer": "adamw",
        "train": {"ema_decay": 0.9995},
    }


WORKLOADS = {
    "affnet": Workload(
        batch_size=128,
        cpu_batch_size=4,
        config=config,
        plain={"augment": []},
        model=Classifier,
        optimizer=lambda model: torch.optim.AdamW(model.parameters(), fused=True),
        batches=batches,
        mixed_precision=True,
        fills_gpu=True,
        ema_decay=0.9995,
    )
}
