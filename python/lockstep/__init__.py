"""lockstep: a fast, exact training engine. These functions run the native program; docs/python.md is their manual."""

import importlib
from typing import TYPE_CHECKING, Any

from lockstep.errors import DivergedError, InputError, LockstepError, StoppedError

if TYPE_CHECKING:
    from lockstep.commands import CrossValidation, Sweep, check, cross_validate, evaluate, export, predict, sweep, train
    from lockstep.own.fit import fit, save_task
    from lockstep.own.graphs import GraphBatch, NodeNorm, example_graphs
    from lockstep.own.save import save_model
    from lockstep.runs import Run

__all__ = [
    "CrossValidation",
    "DivergedError",
    "GraphBatch",
    "InputError",
    "LockstepError",
    "NodeNorm",
    "Run",
    "StoppedError",
    "Sweep",
    "check",
    "cross_validate",
    "evaluate",
    "example_graphs",
    "export",
    "fit",
    "predict",
    "save_model",
    "save_task",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:  # noqa: ANN401
    """Imports on first use, since the `lockstep` command passes through here and torch takes seconds."""
    homes = {"GraphBatch": "own.graphs", "NodeNorm": "own.graphs", "example_graphs": "own.graphs"}
    homes |= {"save_model": "own.save", "fit": "own.fit", "save_task": "own.fit", "Run": "runs"}
    if name not in __all__:
        raise AttributeError(f"module 'lockstep' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lockstep.{homes.get(name, 'commands')}"), name)


def __dir__() -> list[str]:
    return __all__
