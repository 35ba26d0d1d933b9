"""Tests whether a user's loss and metrics can be averaged over the parts of a batch, as ranks and evaluation do."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from lockstep.own.eager import are_close
from lockstep.own.measures import Measure
from lockstep.own.places import definition_of, refusal
from lockstep.own.subject import Tensors

Measuring = Callable[[Tensors], list[Measure]]
Rows = Callable[[int, int], Tensors]  # So many samples, from a first one.

# A batch of so many samples is cut into a part of CUT and the rest.
SAMPLES, CUT = 23, 7

REAL_DRAWS = {"rand", "rand_like", "randn", "randn_like", "normal", "uniform", "bernoulli", "exponential", "poisson"}
REAL_DRAWS |= {"cauchy", "log_normal", "_standard_gamma", "_sample_dirichlet"}


class EqualDraws(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Gives every sample the same random numbers, wherever it lies in whichever batch."""

    # These two let torch.cond through.
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # noqa: ANN401
        result = op(*args, **(kwargs or {}))
        name = op.__name__.partition(".")[0].removesuffix("_")
        if name in REAL_DRAWS:
            return result.fill_(0.6 if result.is_floating_point() else 1)
        if name in ("randint", "randint_like", "random", "multinomial"):
            bounds = [each for each in args if isinstance(each, int)]
            return result.fill_(bounds[-1] - 1 if bounds and name != "multinomial" else 0)
        return result.copy_(torch.arange(len(result))) if name == "randperm" else result


def total_of(measure: Measure, samples: int) -> Tensor:
    """The sum and the count, which must both add up over the parts of a batch."""
    value = measure.value().item()
    return torch.tensor([value * samples, samples] if measure.counts is None else [value, measure.counts.sum().item()])


def has_row_per_sample(whole: Measure, first: Measure) -> bool:
    return whole.values.shape[:1] == (SAMPLES,) and first.values.shape == (CUT, *whole.values.shape[1:])


def adds_up(whole: Measure, first: Measure, rest: Measure) -> bool:
    """A metric that the user gives for each sample is averaged as it is, even if it compares the samples."""
    if has_row_per_sample(whole, first):
        return whole.kind == "metric" or are_close(torch.cat([first.values, rest.values]), whole.values)

    parts = total_of(first, CUT) + total_of(rest, SAMPLES - CUT)
    return all(
        math.isclose(found, wanted, rel_tol=2e-5, abs_tol=1e-6) or not math.isfinite(wanted)
        for found, wanted in zip(parts.tolist(), total_of(whole, SAMPLES).tolist(), strict=True)
    )


def check_counts(measure: Measure) -> None:
    if measure.counts is None:
        return
    is_left_out = measure.counts == 0
    if (measure.counts < 0).any() or (
        measure.counts.shape == measure.values.shape and measure.values[is_left_out].any()
    ):
        raise refusal(
            f"the {measure.kind} '{measure.name}' is a pair, but not one of values and counts. A count cannot be "
            "negative, and a value whose count is 0 must be 0, as in `return errors * known, known`",
            definition_of(measure.function),
        )


def measure_parts(measure: Measuring, rows: Rows) -> list[tuple[Measure, bool]]:
    """Each measure of a whole batch, and whether those of its two parts add up to it."""
    with EqualDraws():  # type: ignore[no-untyped-call]
        measured = [measure(rows(*part)) for part in ((0, SAMPLES), (0, CUT), (CUT, SAMPLES - CUT))]
    for whole in measured[0]:
        check_counts(whole)
    return [(whole, adds_up(whole, first, rest)) for whole, first, rest in zip(*measured, strict=True)]


def check_metrics(measure: Measuring, rows: Rows) -> None:
    """A number of unknown making is refused even if it adds up, as an F1 of 0 on every batch would."""
    for metric, is_average in measure_parts(measure, rows):
        is_unknown = metric.values.dim() == 0 and metric.counts is None and not metric.is_inferred
        if metric.kind == "metric" and (is_unknown or not is_average):
            raise refusal(
                f"the metric '{metric.name}' cannot be averaged over batches as it is. Return a value for each sample, "
                "such as `predicted == labels`, or a pair of values and counts, such as `(2 * hits, predicted + true)` "
                "for F1. For RMSE, return the squared errors and take the root of the result",
                definition_of(metric.function),
            )


def loss_mixes_samples(measure: Measuring, rows: Rows) -> bool:
    """Whether the loss would change with the way in which a batch is cut."""
    return not all(is_average for _, is_average in measure_parts(measure, rows))
