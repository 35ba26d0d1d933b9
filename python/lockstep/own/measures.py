"""A loss term or a metric, as a user's function returns it, and the check that it can be averaged over batches."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from lockstep.own import eager
from lockstep.own.places import definition_of, refusal
from lockstep.own.subject import Tensors

# The records of metrics.jsonl have these names already.
RESERVED = re.compile(r"loss(_.*)?|train_loss|split|step|epoch|weights|samples")


@dataclass(frozen=True)
class Measure:
    kind: str  # "loss" or "metric".
    name: str
    values: Tensor
    count: Tensor | None  # What the sum of the values is divided by. Without it, the measure is their mean.
    function: object

    @classmethod
    def of(cls, kind: str, name: str, result: Any, function: object) -> Self:  # noqa: ANN401
        values, count = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        if not isinstance(values, Tensor):
            raise refusal(
                f"the {kind} function returns a {type(values).__name__}. Return a tensor with a value for each "
                "sample, or a pair of values and the count to divide their sum by",
                definition_of(function),
            )
        if not re.fullmatch(r"[\w@-]+", name) or (kind == "metric" and RESERVED.fullmatch(name)):
            raise refusal(
                f"'{name}' cannot be the name of a {kind}; choose another, of letters and digits",
                definition_of(function),
            )

        if count is not None:
            count = count.detach().sum() if isinstance(count, Tensor) else torch.ones((), dtype=torch.float64) * count
        return cls(kind, name, values, count, function)

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.name}"

    def value(self) -> Tensor:
        return self.values.float().mean() if self.count is None else self.values.float().sum()

    def total(self, samples: int) -> Tensor:
        """The sum and the count, which must both add up over the parts of a batch."""
        value = self.value().item()
        return torch.tensor([value * samples, samples] if self.count is None else [value, self.count.item()])


def terms_of(result: object, loss: object) -> list[Measure]:
    terms = result if isinstance(result, Mapping) else {"loss": result}
    if not terms:
        raise refusal("the loss function returns no term", definition_of(loss))
    return [Measure.of("loss", str(name), term, loss) for name, term in terms.items()]


def check_averaging(measure: Callable[[Tensors], list[Measure]], rows: Callable[[int, int], Tensors]) -> bool:
    """Refuses a number for a whole batch that would change with the way in which the batch is cut.

    `rows` gives so many samples from a first one. Returns whether the loss of one sample depends on the others.
    """
    count, cut = 23, 7
    batch = rows(0, count)
    whole, head, tail = measure(batch), measure(rows(0, cut)), measure(rows(cut, count - cut))
    among_others = measure(
        {name: torch.cat([batch[name][:cut], others]) for name, others in rows(count, count - cut).items()}
    )

    # Each part of a batch would get the same random numbers, so then a larger batch must show a sum from a mean.
    before = torch.default_generator.manual_seed(0).get_state()
    four_times = measure({name: torch.cat([tensor] * 4) for name, tensor in batch.items()})
    is_random = not torch.equal(before, torch.get_rng_state())

    mixes_samples = False
    for each, first, second, other, larger in zip(whole, head, tail, among_others, four_times, strict=True):
        if each.values.shape[:1] == (count,) and first.values.shape[:1] == (cut,):
            mixes_samples |= each.kind == "loss" and not eager.are_close(other.values[:cut], each.values[:cut])
            continue

        total = each.total(count)
        if is_random:
            adds_up = not abs(larger.total(4 * count)[0]) > 10 * abs(total[0])
        else:
            parts = first.total(cut) + second.total(count - cut)
            adds_up = all(map(is_near, parts.tolist(), total.tolist()))

        if not adds_up:
            raise refusal(
                f"the {each.kind} '{each.name}' is not a mean over the samples, so it would change with the size of a "
                'micro-batch. Return a value for each sample, as with reduction="none". If some values do not count, '
                "return a pair: the values, with zeros for those, and the number that do count. If it is meant to "
                "compare the samples of a batch, return `value.expand(number_of_samples)`",
                definition_of(each.function),
            )
    return mixes_samples


def is_near(found: float, wanted: float) -> bool:
    return math.isclose(found, wanted, rel_tol=1e-4, abs_tol=1e-6) or not math.isfinite(wanted)
