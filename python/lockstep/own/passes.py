"""Runs a module once, in a way that can be repeated and compared."""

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
    """The cause of an error, which TorchScript puts after a traceback."""
    return (str(error).strip() or repr(error)).splitlines()[-1]


def as_vector(tensors: Iterable[Tensor]) -> Tensor:
    """The leading zero is there because `torch.cat` refuses an empty list."""
    return torch.cat([torch.zeros(1), *(tensor.detach().flatten().double() for tensor in tensors)])


def are_close(found: Iterable[Tensor], wanted: Iterable[Tensor]) -> bool:
    """Compares all tensors as one vector, since a single gradient that should be zero holds only rounding errors."""
    actual, expected = as_vector(found), as_vector(wanted)
    return actual.shape == expected.shape and bool((actual - expected).norm() <= 1e-3 * expected.norm())


@dataclass
class PassResult:
    outputs: list[Tensor]
    gradients: list[Tensor]
    changed_buffers: dict[str, Tensor]


def run_pass(module: nn.Module, inputs: Inputs, seed: int = 0, *, backward: bool = False) -> PassResult:
    """Runs the module in its present mode, and then puts its buffers back."""
    before = {name: buffer.clone() for name, buffer in module.named_buffers()}
    by_name = sorted(module.named_parameters(), key=lambda entry: entry[0])
    trained = [parameter for _, parameter in by_name if parameter.requires_grad]

    torch.default_generator.manual_seed(seed)
    with torch.jit.optimized_execution(False), torch.set_grad_enabled(backward):  # type: ignore[attr-defined]
        outputs = as_tensors(module(*inputs))
        loss = torch.stack([(output * torch.randn(output.shape)).sum() for output in outputs]).sum()
        gradients = []
        if trained and loss.requires_grad:
            gradients = list(torch.autograd.grad(loss, trained, materialize_grads=True))

    changed = {name: now.clone() for name, now in module.named_buffers() if not torch.equal(now, before[name])}
    for name, buffer in module.named_buffers():
        buffer.detach().copy_(before[name])
    return PassResult([output.detach() for output in outputs], gradients, changed)
