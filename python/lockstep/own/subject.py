"""What is exported: the user's module, behind a wrapper that takes and returns named tensors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from lockstep.own.places import Place, definition_of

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
    hint: ClassVar[str] = ""  # How the code is called, for when it fails on the example.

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

    def definition(self) -> list[Place]:
        """Where the outermost of those is defined, for a refusal that no one line is to blame for."""
        return [place for function in self.functions() for place in definition_of(function)][:1]

    def describe(self, inputs: Tensors) -> dict[str, Any]:
        """What the engine must know of this role. docs/formats.md lists the entries."""
        raise NotImplementedError
