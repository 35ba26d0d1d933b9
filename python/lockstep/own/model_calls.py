"""Watches a user's functions call their model, for the default prediction and so that the model need run only once."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_map_only


def identity_of(value: object) -> object:
    """Equal for arguments that are the same elements of the same memory, as two slices `x[:, :-1]` are."""
    if not isinstance(value, Tensor):
        return repr(value) if isinstance(value, int | float | str) else id(value)
    layout = (value.dtype, value.shape, value.stride(), value.storage_offset())
    return value.untyped_storage()._cdata, value._version, str(layout)


def copy_of(result: object) -> Any:  # noqa: ANN401
    """A caller may change the tensors of its result in place."""
    return tree_map_only(Tensor, Tensor.clone, result)


class ModelCalls:
    """Stands in for a model's `forward`."""

    def __init__(self, forward: Callable[..., Any], *, remembers: bool) -> None:
        self.forward = forward
        self.remembers = remembers
        self.first_result: object = None
        self.calls = 0

        self.results: dict[object, Any] = {}
        self.arguments: list[object] = []  # These are kept, so that no other argument gets their memory.
        self.repeats: Counter[object] = Counter()  # Within the present function, whose own calls are never merged.

    def __call__(self, *args: object, **kwargs: object) -> Any:  # noqa: ANN401
        leaves, structure = tree_flatten((args, kwargs))
        identity = (str(structure), *map(identity_of, leaves))
        self.arguments += leaves
        self.repeats[identity] += 1

        key = (identity, self.repeats[identity])
        if key not in self.results or not self.remembers:
            self.results[key] = self.forward(*args, **kwargs)

        self.calls += 1
        self.note_result(self.results[key])
        return copy_of(self.results[key]) if self.remembers else self.results[key]

    def note_result(self, result: object) -> None:
        if self.calls == 1:
            self.first_result = copy_of(result)


@contextmanager
def calls_of(model: nn.Module, *, remembers: bool) -> Iterator[ModelCalls]:
    calls = ModelCalls(model.forward, remembers=remembers)

    # The model's own hooks may change what `forward` has returned.
    with patch.object(model, "forward", calls), model.register_forward_hook(lambda *given: calls.note_result(given[2])):
        yield calls
