"""Exports a backbone again for each way that it takes through its branches on the size of an image."""

import random
from collections.abc import Callable

import sympy
import torch

from lockstep.own.conditions import guards_that_matter, holds, size_refusal
from lockstep.own.roles import Backbone
from lockstep.own.subject import Case, Sizes, Tensors
from lockstep.own.tracing import Guard, Trace

MOST_GRAPHS = 6


def sample_sizes(example: Tensors, step: int) -> list[Sizes]:
    """Some sizes above the example's, whose sides are multiples of `step`."""
    draws = random.Random(0)
    images = example["images"]
    return [{("images", axis): images.size(axis) + draws.randrange(0, 192, step) for axis in (2, 3)} for _ in range(48)]


def cover_sizes(backbone: Backbone, example: Tensors, first: Trace, export: Callable[[Case], Trace]) -> bool:
    """Calls `export` on further sizes, until each has a graph that holds for it.

    Refuses a backbone for which that fails with sides that are multiples of 32. Returns whether any side will do.
    """
    graphs = [(first, guards_that_matter(first))]

    def broken(sizes: Sizes, trace: Trace, guards: list[Guard]) -> tuple[Guard, ...]:
        return tuple(guard for guard in guards if not holds(guard, trace, example, sizes))

    def cover(step: int) -> Guard | None:
        """Returns an assumption that stands in the way, if one does."""
        candidates = sample_sizes(example, step)
        ways = {tuple(guard.expression for guard in broken(sizes, *graphs[0])) for sizes in candidates}

        for sizes in candidates:
            height, width = sizes.values()
            if not all(broken(sizes, *graph) for graph in graphs) or not backbone.takes((height, width)):
                continue

            obstacle = broken(sizes, *graphs[0])[0]
            fixes_a_side = isinstance(obstacle.expression, sympy.Eq) and obstacle.expression.lhs.is_Symbol
            if fixes_a_side or len(ways) > MOST_GRAPHS or len(graphs) == MOST_GRAPHS:
                return obstacle
            trace = export(Case(f"images of {height} x {width}", {"images": torch.randn(2, 3, height, width)}))
            graphs.append((trace, guards_that_matter(trace)))
        return None

    if obstacle := cover(step=32):
        raise size_refusal("an image's height and width", obstacle, first)
    return cover(step=1) is None
