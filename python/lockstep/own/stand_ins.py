"""What takes the place of some of Python's and PyTorch's functions during an export, which could not follow them."""

import builtins
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
import torch.utils.checkpoint
from torch import Tensor

# Export cannot tell the shapes of these operators' results. Each has a double in this namespace that can, and the
# stored graph names the ATen operator of the same name.
NAMESPACE = "lockstep_export"
DOUBLES: dict[str, tuple[str, Callable[..., Tensor]]] = {
    "_standard_gamma": ("(Tensor concentration) -> Tensor", torch.empty_like),
    "_sample_dirichlet": ("(Tensor concentration) -> Tensor", torch.empty_like),
    "ctc_loss.Tensor": (
        "(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int blank, int reduction, "
        "bool zero_infinity) -> Tensor",
        lambda log_probs, *rest: log_probs.new_empty(() if rest[4] else log_probs.shape[1:-1]),
    ),
}
for name, (schema, shaped_result) in DOUBLES.items():
    torch.library.define(f"{NAMESPACE}::{name}", schema)
    torch.library.register_fake(f"{NAMESPACE}::{name}", shaped_result)
doubles = getattr(torch.ops, NAMESPACE)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,  # noqa: ANN401
    target_lengths: Any,  # noqa: ANN401
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Any:  # noqa: ANN401
    lengths = (torch.as_tensor(each) for each in (input_lengths, target_lengths))
    return doubles.ctc_loss.Tensor(
        log_probs, targets, *lengths, blank, ("none", "mean", "sum").index(reduction), zero_infinity
    )


TORCH_FUNCTIONS: dict[Any, Any] = {
    Tensor.data.__get__: Tensor.detach,  # type: ignore[attr-defined]  # Export takes `.data` for a constant.
    torch._standard_gamma: lambda concentration, generator=None: doubles._standard_gamma(concentration),
    torch._sample_dirichlet: lambda concentration, generator=None: doubles._sample_dirichlet(concentration),
    torch.nn.functional.ctc_loss: ctc_loss,
}


@contextmanager
def sizes_kept_symbolic() -> Iterator[None]:
    """`len` and `math.sqrt` must return plain numbers, which would fix the size of a batch. These need not."""
    plain_len, plain_sqrt = len, math.sqrt

    def length(value: Any) -> Any:  # noqa: ANN401
        return value.size(0) if isinstance(value, Tensor) and value.dim() > 0 else plain_len(value)

    def root(value: Any) -> Any:  # noqa: ANN401
        if isinstance(value, torch.SymInt | torch.SymFloat):
            return torch.sym_sqrt(torch.sym_float(value))  # type: ignore[no-untyped-call]
        return plain_sqrt(value)

    with patch.object(builtins, "len", length), patch.object(math, "sqrt", root):
        yield


@contextmanager
def plain_paths() -> Iterator[None]:
    """Turns off what changes no result and cannot be exported, both for the export and for the comparison with it."""
    with (
        # Export drops the gradients of a reentrant checkpoint.
        patch.object(torch.utils.checkpoint.CheckpointFunction, "apply", lambda run, _, *inputs: run(*inputs)),
        # A distribution checks its arguments by a branch on their values.
        patch.object(torch.distributions.Distribution, "_validate_args", False),
        # A transformer in evaluation would use nested tensors.
        patch.object(torch.backends.mha, "_is_fastpath_enabled", False),
    ):
        yield
