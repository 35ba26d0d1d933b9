"""A user's model with its loss, metrics and predictions, as one subject. src/tasks/custom/ runs the result."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lockstep.own import eager
from lockstep.own.averaging import check_metrics, loss_mixes_samples
from lockstep.own.datasets import Layout
from lockstep.own.measures import Averages, Measure
from lockstep.own.model_calls import calls_of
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


@dataclass(frozen=True)
class Results:
    measures: list[Measure]
    model_output: object = None  # Of the loss's first call.
    predicted: object = None


def named_tensors(value: object, name: str = "") -> Tensors:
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
    hint = "Each of your functions is called as `function(model, batch)`, with the model and the batch in float32"

    def __init__(self, model: nn.Module, functions: Functions, layout: Layout, examples: Tensors) -> None:
        """`examples` are some real samples."""
        super().__init__(model)
        self.given = functions
        self.layout = layout
        self.examples = examples
        self.predictions: dict[str, torch.Size] = {}  # The shape of one sample's row in each.
        self.remembers_calls = False  # Whether the metrics may take over the results of the loss's calls.

    def functions(self) -> list[Callable[..., Any]]:
        return [self.given.loss, *super().functions()]

    def rows(self, first: int, count: int) -> Tensors:
        return {name: tensor[(first + torch.arange(count)) % len(tensor)] for name, tensor in self.examples.items()}

    def cases(self) -> list[Case]:
        self.predictions = self.find_predictions()
        self.remembers_calls = self.may_remember_calls()
        return [
            Case("a batch", self.rows(0, 3)),
            Case(ONE_SAMPLE, self.rows(3, 1), required=False),
            Case("a batch of 5", self.rows(4, 5)),
        ]

    def forward(self, inputs: Tensors) -> Tensors:
        results = self.call_functions(inputs)
        outputs = {}
        for measure in results.measures:
            outputs[f"value/{measure.key}"] = measure.value()
            if measure.counts is not None:
                outputs[f"count/{measure.key}"] = measure.counts.sum()
        if self.training:
            return outputs

        # The fields that the model's own output depends on are its inputs, by which the engine tells copies.
        outputs |= {
            f"model/{name}": each.abs().sum()
            for name, each in named_tensors(results.model_output).items()
            if each.dim() > 0 and each.dtype != torch.bool
        }

        samples = next(iter(inputs.values())).size(0)
        predicted = named_tensors(results.predicted)
        for name, shape in self.predictions.items():
            rows = predicted[name].reshape(samples, *shape)  # A `squeeze()` may have taken the axis of a lone sample.
            may_be_half = rows.is_floating_point() and rows.dtype != torch.float64  # In mixed precision.
            outputs[f"prediction/{name}"] = rows.float() if may_be_half else rows.clone()
        return outputs

    def call_functions(self, inputs: Tensors) -> Results:
        """The loss terms and, in evaluation, also the metrics and what is predicted."""
        batch, given = self.layout.as_batch(inputs), self.given
        if self.training:
            with Averages() as averages:
                return Results(averages.terms(given.loss(self.module, batch), given.loss))

        with Averages() as averages, calls_of(self.module, remembers=self.remembers_calls) as calls:

            def call(function: Function) -> Any:  # noqa: ANN401
                calls.repeats.clear()
                return function(self.module, batch)

            measures = averages.terms(call(given.loss), given.loss)
            model_output = calls.first_result
            measures += [averages.measure("metric", name, call(each), each) for name, each in given.metrics.items()]
            return Results(measures, model_output, call(given.predict) if given.predict else model_output)

    def results_of(self, inputs: Tensors, *, training: bool = False) -> Results:
        """Batch norm is left in evaluation mode, since it is no fault of the loss that it mixes the samples."""
        self.train(training)
        for norm in norms_of(self.module):
            self.module.get_submodule(norm).eval()
        with eager.buffers_kept(self):
            return self.call_functions({name: tensor.clone() for name, tensor in inputs.items()})

    def find_predictions(self) -> dict[str, torch.Size]:
        three, two = (named_tensors(self.results_of(self.rows(0, count)).predicted) for count in (3, 2))
        shapes = {}
        for name, rows in three.items():
            if rows.shape[:1] == (3,) and two[name].shape == (2, *rows.shape[1:]) and not rows.is_complex():
                shapes[name] = rows.shape[1:]
            elif self.given.predict:
                raise refusal(
                    f"the prediction '{name}' has the shape {list(rows.shape)} for 3 samples; "
                    "it needs a row of real numbers for each",
                    definition_of(self.given.predict),
                )
        return shapes

    def may_remember_calls(self) -> bool:
        """Not if that changes anything, as it does when a metric sets a flag of the model or reads what it has kept."""
        outputs = []
        for self.remembers_calls in (False, True):
            outputs.append(eager.outputs_of(self, self.rows(0, 3)))
        return all(outputs[1][name].allclose(wanted, 0, 0, equal_nan=True) for name, wanted in outputs[0].items())

    def describe(self, inputs: Tensors) -> dict[str, Any]:
        def measure(rows: Tensors, training: bool) -> list[Measure]:
            return self.results_of(rows, training=training).measures

        terms = measure(inputs, training=True)
        if [term.key for term in terms] != [
            each.key for each in measure(inputs, training=False) if each.kind == "loss"
        ]:
            raise refusal("the loss must have the same terms in training and in evaluation", self.definition())

        check_metrics(functools.partial(measure, training=False), self.rows)
        return {
            "terms": [term.name for term in terms],
            "inferred_counts": [term.name for term in terms if term.is_inferred and term.counts is not None],
            "metrics": list(self.given.metrics),
            "predictions": list(self.predictions),
            "norms": norms_of(self.module),
            "head": last_layer_of(self, inputs),
            "mixes_samples": loss_mixes_samples(functools.partial(measure, training=True), self.rows),
        }
