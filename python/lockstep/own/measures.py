"""A loss term or a metric, as a user's function returns it."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from lockstep.own.places import definition_of, refusal

# The records of metrics.jsonl have these names already.
RESERVED = re.compile(r"loss(_.*)?|train_loss|split|step|epoch|weights|samples")


@dataclass(frozen=True)
class Measure:
    kind: str  # "loss" or "metric".
    name: str
    values: Tensor
    counts: Tensor | None  # The sum of the values is divided by the sum of these. Without them, it is their mean.
    function: object
    is_inferred: bool  # Whether lockstep has seen how the user's one number was averaged.

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.name}"

    def value(self) -> Tensor:
        return self.values.float().mean() if self.counts is None else self.values.float().sum()


class Averages(TorchFunctionMode):
    """Watches a user's functions for the calls that reduce a batch to one number."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[tuple[Tensor, Tensor, Tensor | None]] = []  # Each number, with its values and counts.

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # noqa: ANN401
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():  # Within torch.cond.
            return function(*args, **kwargs)
        if function in (functional.cross_entropy, functional.nll_loss):
            return self.class_loss(function, inspect.signature(function).bind(*args, **kwargs))

        result = function(*args, **kwargs)
        if (
            function in (Tensor.mean, torch.mean) or kwargs.get("reduction") in ("mean", "batchmean")
        ) and result.dim() == 0:
            self.seen.append((result, result, None))
        return result

    def class_loss(self, function: Any, call: inspect.BoundArguments) -> Any:  # noqa: ANN401
        """The mean of these losses is over the labels that are not ignored, each with the weight of its class."""
        call.apply_defaults()
        given = call.arguments
        is_mean = given["reduction"] == "mean" and given["size_average"] is None and given["reduce"] is None
        if not is_mean or given["target"].is_floating_point():
            result = function(**given)
            self.seen += [(result, result, None)] * is_mean
            return result

        labels = given["target"].long()
        known = labels != given["ignore_index"]
        count = (known if given["weight"] is None else given["weight"][labels * known] * known).sum()
        total = function(**given | {"reduction": "sum"})
        self.seen.append((total / count, total, count))
        return self.seen[-1][0]

    def measure(self, kind: str, name: str, result: Any, function: object) -> Measure:  # noqa: ANN401
        values, counts = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        if not isinstance(values, Tensor) or not isinstance(counts, Tensor | int | float | torch.SymInt | None):
            returned = (
                type(values).__name__ if counts is None else f"{type(values).__name__} and a {type(counts).__name__}"
            )
            raise refusal(
                f"the {kind} function returns a {returned}. Return a tensor with a value for each sample, or a pair of "
                "values and the count to divide their sum by. Give anything else that is to be logged as a metric",
                definition_of(function),
            )
        if not re.fullmatch(r"[\w@-]+", name) or (kind == "metric" and RESERVED.fullmatch(name)):
            raise refusal(
                f"'{name}' cannot be the name of a {kind}; choose another, of letters and digits",
                definition_of(function),
            )

        if counts is not None:
            one: Any = torch.ones((), dtype=torch.float64)
            return Measure(kind, name, values, (one * counts).detach(), function, is_inferred=False)
        for number, its_values, its_counts in self.seen:
            if number is values:
                return Measure(kind, name, its_values, its_counts, function, is_inferred=True)
        return Measure(kind, name, values, None, function, is_inferred=False)

    def terms(self, result: object, loss: object) -> list[Measure]:
        terms = result if isinstance(result, Mapping) else {"loss": result}
        if not terms:
            raise refusal("the loss function returns no term", definition_of(loss))
        return [self.measure("loss", str(name), term, loss) for name, term in terms.items()]
