"""`save_model`: stores a user's module for one of the roles that the built-in tasks have."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from lockstep.calls import Pathlike
from lockstep.errors import InputError
from lockstep.own import roles
from lockstep.own.borrowing import on_host
from lockstep.own.exporting import exporting, failures_named, make_program
from lockstep.own.graphs import GraphBatch
from lockstep.own.program_file import ProgramFile
from lockstep.own.subject import Subject

Example = Tensor | GraphBatch | tuple[Tensor, Tensor]


def subject_of(module: nn.Module, example: Example, other_sizes: Sequence[roles.Size] | None) -> Subject:
    """Tells the module's role from the example."""
    if isinstance(example, GraphBatch):
        fields: list[Any] = [on_host(field) if isinstance(field, Tensor) else field for field in example]
        return roles.GraphNetwork(module, GraphBatch(*fields))

    items = tuple(example) if isinstance(example, tuple | list) else (example,)
    if len(items) not in (1, 2) or not all(isinstance(item, Tensor) for item in items):
        raise InputError("the example must be images, (outputs, targets) for a loss, or lockstep.example_graphs()")
    if len(items) == 2:
        return roles.Loss(module, on_host(items[0]), on_host(items[1]))
    with failures_named("the example"):
        return roles.image_subject(module, items[0], other_sizes)


def export_module(module: nn.Module, example: Example, other_sizes: Sequence[roles.Size] | None = None) -> ProgramFile:
    """With `other_sizes`, a classifier need take only those sizes of images and the example's, which exports faster."""
    with exporting(module) as lent:
        return make_program(subject_of(lent, example, other_sizes))


def publish(path: Path, contents: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    partial.write_bytes(contents)
    return partial.replace(path)


def save_model(module: nn.Module, example: Example, path: Pathlike) -> Path:
    """Stores a model or a loss, with its present weights, for `model.name`, `model.backbone` or `loss`.

    The example is a batch of images [N, C, H, W] for a classifier or a backbone, `example_graphs()` for a graph
    network, and (outputs, targets) for a loss. Raises InputError, with the reason, if the module would not train as it
    does in PyTorch.
    """
    target = Path(path)
    if not isinstance(module, nn.Module):
        raise InputError(f"this is a {type(module).__name__}; make it the `forward` of an nn.Module")
    if target.suffix != ".pt":
        raise InputError(f"{path}: the name must end in .pt, which is how a config tells it from a built-in model")

    try:
        program = export_module(module, example)
    except InputError as error:
        raise InputError(f"cannot save this {type(module).__name__}: {error}") from error.__cause__
    return publish(target, program.to_bytes())
