"""Running a module once, in a way that can be repeated and compared."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lockstep.errors import InputError

Inputs = tuple[Any, ...]


def as_tensors(output: object) -> list[Tensor]:
    items: list[Any] = list(output) if isinstance(output, list | tuple) else [output]
    if not items or not all(isinstance(item, Tensor) for item in items):
        raise InputError(f"it returns a {type(output).__name__}, where a tensor or a list of feature maps is needed")
    return items


def last_line(error: Exception) -> str:
    """TorchScript puts the cause after a traceback."""
    return (str(error).strip() or repr(error)).splitlines()[-1]


def are_close(found: Iterable[Tensor], wanted: Iterable[Tensor]) -> bool:
    """As one vector each, since a gradient that should be zero is all rounding."""
    a, b = (torch.cat([torch.zeros(1), *(t.detach().flatten().double() for t in side)]) for side in (found, wanted))
    return a.shape == b.shape and bool((a - b).norm() <= 1e-3 * b.norm())


@dataclass
class Trial:
    outputs: list[Tensor]
    gradients: list[Tensor]
    buffers: dict[str, Tensor]
    """Those that the pass changed."""


def try_once(module: nn.Module, inputs: Inputs, seed: int = 0, *, backward: bool = False) -> Trial:
    """A pass in the module's present mode. Its buffers are put back."""
    before = {name: buffer.clone() for name, buffer in module.named_buffers()}
    torch.default_generator.manual_seed(seed)
    with torch.jit.optimized_execution(False), torch.set_grad_enabled(backward):  # type: ignore[attr-defined]
        outputs = as_tensors(module(*inputs))
        wanted = [p for _, p in sorted(module.named_parameters(), key=lambda entry: entry[0]) if p.requires_grad]
        total = torch.stack([(output * torch.randn(output.shape)).sum() for output in outputs]).sum()
        gradients = torch.autograd.grad(total, wanted, materialize_grads=True) if wanted and total.requires_grad else ()
    changed = {name: now.clone() for name, now in module.named_buffers() if not torch.equal(now, before[name])}
    for name, buffer in module.named_buffers():
        buffer.detach().copy_(before[name])
    return Trial([output.detach() for output in outputs], list(gradients), changed)
