"""Lends a user's module to the export, and gives it back as it was.

A copy would not do. A lambda or a hook that names `self`, or a metric that names the model and not its own argument,
would still reach the original.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from lockstep.errors import InputError


def narrowed(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def on_host(tensor: Tensor, convert: Callable[[Tensor], Tensor] = narrowed) -> Tensor:
    """A copy on the CPU, by default in float32 if it holds real numbers."""
    return convert(tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format))


def unwrapped(module: nn.Module) -> nn.Module:
    """The module without what `torch.compile` or data parallelism has put around it."""
    module = getattr(module, "_orig_mod", module)
    return module.module if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) else module


def check_parts(module: nn.Module) -> None:
    for name, part in module.named_modules():
        if isinstance(part, torch.jit.ScriptModule):
            raise InputError(f"{f'its part {name}' if name else 'it'} was traced or scripted; pass the module itself")
    for name, parameter in module.named_parameters():
        if nn.parameter.is_lazy(parameter):
            raise InputError(f"{name} has no shape yet; run the module once before you pass it")
        if parameter.is_complex():
            raise InputError(f"{name} is complex; store its two parts in a last axis, and use torch.view_as_complex")


def tensors_of(module: nn.Module) -> set[Tensor]:
    """Its parameters, its buffers, and the tensors that its parts keep as plain attributes."""
    plain = [value for part in module.modules() for value in vars(part).values() if isinstance(value, Tensor)]
    return {*module.parameters(), *module.buffers(), *plain}


def refill(container: Any, contents: Any) -> None:  # noqa: ANN401
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(contents)


@contextmanager
def borrowed(module: nn.Module, convert: Callable[[Tensor], Tensor]) -> Iterator[nn.Module]:
    """Within this, the module's tensors hold converted copies of their values, on the CPU."""
    module = unwrapped(module)
    check_parts(module)
    attributes = [value for part in module.modules() for value in (vars(part), *vars(part).values())]

    with ExitStack() as restoring:
        for container in (value for value in attributes if isinstance(value, dict | list | set)):
            restoring.callback(refill, container, copy.copy(container))
        for tensor in (each for each in tensors_of(module) if each.is_leaf and each.layout == torch.strided):
            restoring.callback(setattr, tensor, "data", tensor.data)
            tensor.data = on_host(tensor, convert)
        yield module
