"""Makes a program of a subject: checks it for traps, exports it in both modes, and compares the result with PyTorch."""

import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from lockstep.errors import InputError
from lockstep.own import eager, traps
from lockstep.own.borrowing import borrowed, narrowed
from lockstep.own.branches import cover_sizes
from lockstep.own.conditions import require_any_size
from lockstep.own.graph_writer import GraphWriter, first_names
from lockstep.own.places import places_of_error, refusal
from lockstep.own.program_file import ProgramFile
from lockstep.own.python_state import check_python_state
from lockstep.own.roles import Backbone
from lockstep.own.stand_ins import plain_paths
from lockstep.own.subject import ONE_SAMPLE, Case, Subject, Tensors
from lockstep.own.tracing import Trace, trace_subject
from lockstep.own.trial import Expectation, run_trial

MODES = {True: "train", False: "eval"}


@contextmanager
def exporting(module: nn.Module, convert: Callable[[Tensor], Tensor] = narrowed) -> Iterator[nn.Module]:
    """The setting in which a user's code is run and exported. The module and the generators are then put back."""
    with ExitStack() as setting:
        setting.callback(random.setstate, random.getstate())
        setting.callback(np.random.set_state, np.random.get_state())
        for context in (
            torch.random.fork_rng(devices=[]),
            torch.enable_grad(),
            warnings.catch_warnings(),
            plain_paths(),
        ):
            setting.enter_context(context)
        torch.default_generator.manual_seed(0)

        # A loss that broadcasts [N, 1] against [N] is a mistake.
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "Using a target size")

        traps.check_hooks(module)
        yield setting.enter_context(borrowed(module, convert))


@contextmanager
def failures_named(case: str, hint: str = "") -> Iterator[None]:
    """Turns an error of the user's code into a refusal that shows its line. `hint` is for an error of types."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = (str(error).strip() or repr(error)).splitlines()[0]
        if hint and (isinstance(error, TypeError) or "Double" in cause):
            cause = f"{cause.removesuffix('.')}. {hint}"
        raise refusal(f"it fails on {case}: {type(error).__name__}: {cause}", places_of_error(error)) from error


def describe_state(module: nn.Module, gradients: set[str]) -> dict[str, Any]:
    """PyTorch's optimizers leave alone a parameter that gets no gradient, so such a one is not trained here either."""
    parameters = dict(module.named_parameters())
    stored = {*module.state_dict(), *parameters} - {name for name, each in module.named_buffers() if each.is_complex()}
    names = {name: first for name, first in first_names(module).items() if name in stored}

    def is_embedding(name: str) -> bool:
        path, _, last = name.rpartition(".")
        return isinstance(module.get_submodule(path), nn.Embedding | nn.EmbeddingBag) or "weight" not in last

    return {
        "state": [name for name, first in names.items() if name == first],
        "parameters": list(parameters),
        "trained": [name for name in parameters if name in gradients],
        "tied": {name: first for name, first in names.items() if name != first},
        "embeddings": sorted(
            {
                first
                for name, first in names.items()
                if first in parameters and parameters[first].dim() > 1 and is_embedding(name)
            }
        ),
    }


def expectations_of(subject: Subject, cases: list[Case]) -> list[Expectation]:
    """What PyTorch gives, for the cases and modes in which it does not fail."""
    expectations = []
    for case in cases:
        for training in MODES:
            try:
                with failures_named(case.name):
                    expectations.append(
                        Expectation(case, training, eager.run_case(subject, case.inputs, training=training))
                    )
            except InputError:
                if case.required:
                    raise
    return expectations


def check_before_export(subject: Subject, case: Case) -> dict[str, Any]:
    """Refuses what export would get wrong in silence. Returns the facts that running the module shows."""
    with failures_named(case.name, subject.hint):
        eager.fill_caches(subject, case.inputs)
        traps.check_backward_pass(subject, case.inputs)
        for training in MODES:
            check_python_state(subject, case.inputs, training=training)
        return {"random_in_evaluation": traps.check_evaluation(subject, case.inputs), **subject.describe(case.inputs)}


def state_of(module: nn.Module, facts: dict[str, Any]) -> Tensors:
    state = dict(module.named_parameters()) | dict(module.named_buffers())
    return {name: state[name].detach().contiguous().clone() for name in (*facts["state"], *facts["parameters"])}


class Exporter:
    """Builds the program of one subject."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject

        # The export uses other weights than the user's, and the comparison others again. So nothing hides behind a
        # weight of zero, and a value that was derived from the weights and then frozen shows.
        self.weights = {name: each.detach().clone() for name, each in subject.module.named_parameters()}
        eager.disturb_weights(subject.module)

        with failures_named("the example", subject.hint):
            self.cases = subject.cases()
        self.example = self.cases[0].inputs

        facts = {"role": subject.role, "channels_last": True, **check_before_export(subject, self.cases[0])}
        sketches = eager.run_case(subject, self.example, training=True)
        facts |= describe_state(subject.module, {name.removeprefix("gradient ") for name in sketches})
        if subject.role == "loss":
            facts["state"] = []  # Its buffers are constants, which the fingerprint covers.
        elif not facts["trained"]:
            self.refuse("no parameter gets a gradient, so there is nothing to train")
        self.program = ProgramFile(facts, {"train": [], "eval": []}, state_of(subject.module, facts))

    def refuse(self, problem: str) -> NoReturn:
        raise refusal(problem, self.subject.definition())

    def add_graph(self, inputs: Tensors, *, training: bool) -> Trace:
        graphs = self.program.graphs[MODES[training]]
        trace = trace_subject(self.subject, inputs, training=training, trainable_inputs=self.example)
        if not graphs:
            require_any_size(self.subject, trace, inputs)
        graphs.insert(0, GraphWriter(self.subject, trace, self.program.tensors).write(inputs))
        return trace

    def add_branches(self, backbone: Backbone, first: Trace, *, training: bool) -> None:
        def export(case: Case) -> Trace:
            if all(case.name != other.name for other in self.cases):
                self.cases.append(case)
            return self.add_graph(case.inputs, training=training)

        if not cover_sizes(backbone, self.example, first, export):
            self.program.facts["needs_sides_of_32"] = True

    def rule_out_single_samples(self, expectations: list[Expectation]) -> None:
        """Where the module itself fails on a batch of one, the program says so before step 1."""
        first_input = next(iter(self.example))
        condition = {"holds": ["ne", {"size": [first_input, 0]}, 1], "text": "a batch has several samples", "at": ""}
        for training, mode in MODES.items():
            works = [each.case.name for each in expectations if each.training == training]
            if any(case.name == ONE_SAMPLE and case.name not in works for case in self.cases):
                self.program.graphs[mode][-1]["conditions"].append(condition)

    def compare_with_pytorch(self) -> None:
        """A case that the general graph gets wrong, such as a batch of one that takes another branch, gets its own."""
        expectations = expectations_of(self.subject, self.cases)
        self.rule_out_single_samples(expectations)

        exported = set(expectations[: len(MODES)])
        while (outcome := run_trial(self.program, expectations)).problems:
            for expectation in (each for each in outcome.problems if each in exported):
                mode = "training" if expectation.training else "evaluation"
                self.refuse(
                    f"on {expectation.case.name}, in {mode}, its exported program {outcome.problems[expectation]}"
                )

            first_case = next(iter(outcome.problems)).case
            for expectation in (each for each in outcome.problems if each.case is first_case):
                self.add_graph(first_case.inputs, training=expectation.training)
                exported.add(expectation)
        self.program.facts["channels_last"] = outcome.takes_kernels

    def run(self) -> ProgramFile:
        for training in MODES:
            first = self.add_graph(self.example, training=training)
            if isinstance(self.subject, Backbone):
                self.add_branches(self.subject, first, training=training)

        eager.disturb_weights(self.subject.module)
        self.program.tensors |= state_of(self.subject.module, self.program.facts)
        self.compare_with_pytorch()

        self.program.tensors |= self.weights
        return self.program


def make_program(subject: Subject) -> ProgramFile:
    """Call this within `exporting`. Raises InputError, with the reason, if the result would differ from PyTorch."""
    return Exporter(subject).run()
