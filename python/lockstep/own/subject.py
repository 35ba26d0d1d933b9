"""What is exported: a copy of the user's module, behind a wrapper that takes and returns named tensors."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from lockstep.errors import InputError

Tensors = dict[str, Tensor]

# The sizes that some axes are given, by input and axis.
Sizes = dict[tuple[str, int], int]

# The exported code must hold for any number of samples. It is tried on these.
BATCH_SIZES = (2, 3, 4, 5, 7, 16, 33, 100, 1000, 70001)

ONE_SAMPLE = "a batch of one"


@dataclass(frozen=True)
class Case:
    """Inputs on which the exported program is compared with the module."""

    name: str  # As a message would have it, such as "the example".
    inputs: Tensors
    required: bool = True  # If not, the module itself may fail on it.


class Subject(nn.Module):
    """Each role has a subclass, which says how its module is called and which sizes it must cope with."""

    role: ClassVar[str]
    may_be_random_in_evaluation: ClassVar[bool] = False

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: Tensors) -> Tensors:
        raise NotImplementedError

    def cases(self) -> list[Case]:
        """The module is exported on the first. Its sizes are at least 2, since export takes a 1 for a constant."""
        raise NotImplementedError

    def free_axes(self, name: str, tensor: Tensor) -> tuple[int, ...]:
        """The axes of an input whose sizes may vary, if the module allows it."""
        return (0,)

    def sizes_to_hold(self, inputs: Tensors) -> Iterator[tuple[str, Sizes]]:
        """Sizes that the exported code must hold for, each with the words for what varies."""
        for size in BATCH_SIZES:
            yield "the number of samples in a batch", {(name, 0): size for name in inputs}

    def functions(self) -> list[Callable[..., Any]]:
        """The user's functions that run, the outermost first."""
        return list(dict.fromkeys(type(part).forward for part in self.module.modules()))

    def describe(self, inputs: Tensors) -> dict[str, Any]:
        """What the engine must know of this role. docs/formats.md lists the entries."""
        raise NotImplementedError


def copy_on_host(module: nn.Module) -> nn.Module:
    """A copy on the CPU and in float32, without what `torch.compile` or data parallelism has wrapped around it."""
    module = getattr(module, "_orig_mod", module)
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module

    for name, part in module.named_modules():
        if isinstance(part, torch.jit.ScriptModule):
            raise InputError(f"{f'its part {name}' if name else 'it'} was traced or scripted; pass the module itself")
    for name, parameter in module.named_parameters():
        if nn.parameter.is_lazy(parameter):
            raise InputError(f"{name} has no shape yet; run the module once before you pass it")
        if parameter.is_complex():
            raise InputError(f"{name} is complex; store its two parts in a last axis, and use torch.view_as_complex")

    # `deepcopy` refuses a tensor that is the result of a computation, such as the weight that `weight_norm` leaves.
    attributes = [value for part in module.modules() for value in vars(part).values()]
    memo = {id(value): value.detach().clone() for value in attributes if isinstance(value, Tensor) and value.grad_fn}
    return copy.deepcopy(module, memo).cpu().float()


def on_host(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", torch.float32 if tensor.is_floating_point() else tensor.dtype).contiguous()
