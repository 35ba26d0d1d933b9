"""Finds the float64 data that needs its digits, as a timestamp does. All other data becomes float32, like the model."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from lockstep.errors import InputError
from lockstep.own import eager
from lockstep.own.borrowing import narrowed, tensors_of
from lockstep.own.datasets import Layout
from lockstep.own.exporting import exporting
from lockstep.own.subject import Tensors
from lockstep.own.task import Functions, Task, named_tensors

# A few roundings of float32 stay below this share of a result.
ROUNDING = 1e-5

MOST_SAMPLES = 12


def as_given(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == torch.float64 else narrowed(tensor)


def widened(tensor: Tensor) -> Tensor:
    return tensor.double() if tensor.is_floating_point() else tensor


def rounded(tensor: Tensor) -> Tensor:
    """With the digits of float32, but still in float64, so that the same code runs and draws the same numbers."""
    return tensor.float().double() if tensor.dtype == torch.float64 else tensor


def agree(found: list[Tensor], wanted: list[Tensor], tolerance: float) -> bool:
    return [each.shape for each in found] == [each.shape for each in wanted] and all(
        (one - other).nan_to_num(0, 0, 0).norm() <= tolerance * other.nan_to_num(0, 0, 0).norm()
        and torch.equal(one.isfinite(), other.isfinite())
        for one, other in zip(found, wanted, strict=True)
    )


class Digits:
    """Tries the user's functions on the same samples in several types."""

    def __init__(self, model: nn.Module, functions: Functions, layout: Layout) -> None:
        self.model = model
        self.functions = functions
        self.layout = layout

    def results(self, examples: Tensors, convert_model: Callable[[Tensor], Tensor] = narrowed) -> list[Tensor]:
        """All that the functions give, in both modes. Empty if they fail, which the export explains if it matters."""
        few = {name: rows[:: math.ceil(len(rows) / MOST_SAMPLES)] for name, rows in examples.items()}
        with exporting(self.model, convert_model) as lent, torch.no_grad():
            eager.disturb_weights(lent)
            task = Task(lent, self.functions, self.layout, few)
            try:
                training, evaluation = (task.results_of(few, training=mode) for mode in (True, False))
            except Exception:  # The user's code may raise anything.
                return []

            values = [measure.values for measure in (*training.measures, *evaluation.measures)]
            values += named_tensors(evaluation.predicted).values()
            return [value.to(torch.float64, copy=True) for value in values if not value.is_complex()]

    def in_types_to_export(self, examples: Tensors) -> Tensors:
        """A field stays float64 if the user's code takes it so, and then gives another result."""
        chosen = {name: narrowed(rows) for name, rows in examples.items()}
        wide = [name for name, rows in examples.items() if rows.dtype == torch.float64]

        so_far = self.results(chosen) if wide else []
        for name in wide:
            found = self.results(chosen | {name: examples[name]})
            if found and not agree(so_far, found, ROUNDING):
                chosen[name], so_far = examples[name], found

        self.require_nothing_lost(examples, chosen)
        return chosen

    def require_nothing_lost(self, examples: Tensors, chosen: Tensors) -> None:
        """The model's own tensors become float32, and so does the data that goes on to its layers without a cast."""
        if not any(each.dtype == torch.float64 for each in (*tensors_of(self.model), *examples.values())):
            return

        # The first of these in which the user's code runs shows what it is meant to give.
        all_wide = {name: widened(rows) for name, rows in examples.items()}
        for given, convert in ((examples, as_given), (all_wide, widened), (chosen, as_given)):
            if wanted := self.results(given, convert):
                break
        else:
            return

        narrow = {name: rounded(rows) for name, rows in given.items() if chosen[name].dtype != torch.float64}
        if not agree(self.results(given | narrow, lambda tensor: rounded(convert(tensor))), wanted, eager.TOLERANCE):
            raise InputError(
                "it needs more digits than the seven of float32, in which lockstep keeps a model and the inputs of its "
                "layers. Subtract any large offset, such as that of a timestamp, from the data before you pass it"
            )
