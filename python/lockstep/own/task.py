"""A user's model with its loss, metrics and predictions, as one subject. src/tasks/custom/ runs the result."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_map_only

from lockstep.own import eager
from lockstep.own.datasets import Layout
from lockstep.own.measures import Measure, check_averaging, terms_of
from lockstep.own.places import definition_of, refusal
from lockstep.own.roles import last_layer_of, norms_of
from lockstep.own.subject import ONE_SAMPLE, Case, Subject, Tensors

# Each of the user's functions takes the model and a batch.
Function = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Functions:
    loss: Function
    metrics: Mapping[str, Function]
    predict: Function | None


def identity_of(value: object) -> object:
    """Equal for arguments that are the same elements of the same memory, as two slices `x[:, :-1]` are."""
    if not isinstance(value, Tensor):
        return id(value) if not isinstance(value, int | float | str) else repr(value)
    return (
        value.untyped_storage()._cdata,
        value._version,
        str((value.dtype, value.shape, value.stride(), value.storage_offset())),
    )


class RememberedCalls:
    """Stands in for a model's `forward`. The loss and each metric call the model, which need run only once."""

    def __init__(self, forward: Callable[..., Any]) -> None:
        self.forward = forward
        self.results: dict[object, Any] = {}
        self.arguments: list[object] = []  # These are kept, so that no other argument gets their memory.
        self.calls: Counter[object] = Counter()  # By the present function. It may want two random draws for one input.

    def __call__(self, *args: object, **kwargs: object) -> Any:  # noqa: ANN401
        leaves, structure = tree_flatten((args, kwargs))
        identity = (str(structure), *map(identity_of, leaves))
        self.arguments += leaves
        self.calls[identity] += 1

        key = (identity, self.calls[identity])
        if key not in self.results:
            self.results[key] = self.forward(*args, **kwargs)
        return tree_map_only(Tensor, Tensor.clone, self.results[key])  # A caller may change its copy in place.


def named_tensors(value: object, name: str) -> Tensors:
    """The tensors in a dict, a tuple or the like, under names that can be those of files."""
    if isinstance(value, Tensor):
        return {re.sub(r"\W", "_", name or "output"): value}

    items: Any = ()
    if isinstance(value, Mapping) or hasattr(value, "_asdict"):
        items = (value if isinstance(value, Mapping) else value._asdict()).items()
        items = [(f"{name}_{key}" if name else str(key), item) for key, item in items]
    elif isinstance(value, list | tuple):
        items = [(f"{name or 'output'}_{number}", item) for number, item in enumerate(value)]
    return {key: tensor for inner, item in items for key, tensor in named_tensors(item, inner).items()}


class Task(Subject):
    role = "task"
    may_be_random_in_evaluation = True

    def __init__(self, model: nn.Module, functions: Functions, layout: Layout, examples: Tensors) -> None:
        """`examples` are some real samples."""
        super().__init__(model)
        self.given = functions
        self.layout = layout
        self.examples = examples
        self.predictions: list[str] | None = None  # Those that have a row for each sample, once that is known.

    def functions(self) -> list[Callable[..., Any]]:
        given = [self.given.loss, *self.given.metrics.values(), self.given.predict]
        return [function for function in given if function] + super().functions()

    def rows(self, first: int, count: int) -> Tensors:
        return {name: tensor[(first + torch.arange(count)) % len(tensor)] for name, tensor in self.examples.items()}

    def cases(self) -> list[Case]:
        self.predictions = self.find_predictions()
        return [
            Case("a batch", self.rows(0, 3)),
            Case(ONE_SAMPLE, self.rows(3, 1), required=False),
            Case("a batch of 5", self.rows(4, 5)),
        ]

    def forward(self, inputs: Tensors) -> Tensors:
        measures, predicted = self.call_functions(inputs)
        outputs = {}
        for measure in measures:
            outputs[f"value/{measure.key}"] = measure.value()
            if measure.count is not None:
                outputs[f"count/{measure.key}"] = measure.count

        for name, tensor in named_tensors(predicted, "").items():
            if self.predictions is None or name in self.predictions:
                outputs[f"prediction/{name}"] = tensor.float() if tensor.is_floating_point() else tensor.clone()
        return outputs

    def call_functions(self, inputs: Tensors) -> tuple[list[Measure], object]:
        """The loss terms and, in evaluation, also the metrics and what is predicted."""
        batch, given = self.layout.as_batch(inputs), self.given
        if self.training:
            return terms_of(given.loss(self.module, batch), given.loss), ()

        remembered = RememberedCalls(self.module.forward)

        def call(function: Function) -> Any:  # noqa: ANN401
            remembered.calls.clear()
            return function(self.module, batch)

        with patch.object(self.module, "forward", remembered):
            measures = terms_of(call(given.loss), given.loss)
            first_result = next(iter(remembered.results.values()), ())
            measures += [Measure.of("metric", name, call(metric), metric) for name, metric in given.metrics.items()]
            return measures, call(given.predict) if given.predict else first_result

    def measure(self, inputs: Tensors) -> list[Measure]:
        """In evaluation, with the same random numbers each time."""
        torch.default_generator.manual_seed(0)
        with eager.buffers_kept(self):
            return self.eval().call_functions({name: tensor.clone() for name, tensor in inputs.items()})[0]

    def find_predictions(self) -> list[str]:
        three, two = (eager.outputs_of(self, self.rows(0, count)) for count in (3, 2))
        names = []
        for key in (key for key in three if key.startswith("prediction/")):
            name = key.removeprefix("prediction/")
            if (
                three[key].dim() > 0
                and not three[key].is_complex()
                and (len(three[key]), *two[key].shape) == (3, 2, *three[key].shape[1:])
            ):
                names.append(name)
            elif self.given.predict:
                raise refusal(
                    f"the prediction '{name}' has the shape {list(three[key].shape)} for 3 samples; "
                    "it needs a row of real numbers for each",
                    definition_of(self.given.predict),
                )
        return names

    def describe(self, inputs: Tensors) -> dict[str, Any]:
        measures = self.measure(inputs)
        in_training = eager.outputs_of(self, inputs, training=True)
        if {key for key in eager.outputs_of(self, inputs) if "/loss/" in key} != set(in_training):
            raise refusal(
                "the loss must have the same terms in training and in evaluation", definition_of(self.given.loss)
            )

        return {
            "terms": [measure.name for measure in measures if measure.kind == "loss"],
            "metrics": [measure.name for measure in measures if measure.kind == "metric"],
            "predictions": self.predictions,
            "norms": norms_of(self.module),
            "head": last_layer_of(self, inputs),
            "mixes_samples": check_averaging(self.measure, self.rows),
        }
