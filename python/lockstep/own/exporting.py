"""Makes a program of a subject: checks it for traps, exports it in both modes, and compares the result with PyTorch."""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from lockstep.errors import InputError
from lockstep.own import eager, traps
from lockstep.own.conditions import require_any_size
from lockstep.own.graph_writer import GraphWriter, first_names
from lockstep.own.places import places_of_error, refusal
from lockstep.own.program_file import ProgramFile
from lockstep.own.subject import Case, Subject
from lockstep.own.tracing import checkpoints_inlined, trace_subject
from lockstep.own.trial import Expectation, run_trial

MODES = {True: "train", False: "eval"}


@contextmanager
def exporting() -> Iterator[None]:
    """The setting in which a user's code is run and exported. The random generators are left as they were."""
    generators = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(), torch.enable_grad(), checkpoints_inlined():
        warnings.simplefilter("ignore")
        warnings.filterwarnings(
            "error", "Using a target size"
        )  # A loss that broadcasts [N, 1] against [N] is a mistake.
        torch.default_generator.manual_seed(0)
        try:
            yield
        finally:
            random.setstate(generators[0])
            np.random.set_state(generators[1])


@contextmanager
def failures_named(case: str) -> Iterator[None]:
    """Turns an error of the user's code into a refusal that shows its line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = (str(error).strip() or repr(error)).splitlines()[0]
        raise refusal(f"it fails on {case}: {type(error).__name__}: {cause}", places_of_error(error)) from error


def describe_state(module: nn.Module, gradients: set[str]) -> dict[str, Any]:
    """PyTorch's optimizers leave alone a parameter that gets no gradient, so such a one is not trained here either."""
    stored = {
        name
        for name, value in module.state_dict().items()
        if isinstance(value, torch.Tensor) and not value.is_complex()
    }
    names = {name: first for name, first in first_names(module).items() if name in stored}
    parameters = dict(module.named_parameters())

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
    with failures_named(case.name):
        traps.check_backward_pass(subject, case.inputs)
        for training in MODES:
            traps.check_python_state(subject, case.inputs, training=training)
        return {"random_in_evaluation": traps.check_evaluation(subject, case.inputs), **subject.describe(case.inputs)}


def add_graph(program: ProgramFile, subject: Subject, expectation: Expectation) -> None:
    graphs, inputs = program.graphs[MODES[expectation.training]], expectation.case.inputs
    trace = trace_subject(subject, inputs, training=expectation.training)
    if not graphs:
        require_any_size(subject, trace, inputs)
    graphs.insert(0, GraphWriter(subject, trace, program.tensors).write(inputs))


def rule_out_single_samples(program: ProgramFile, cases: list[Case], expectations: list[Expectation]) -> None:
    """Where the module itself fails on a batch of one, the program says so before step 1."""
    name = next(iter(cases[0].inputs))
    condition = {"holds": ["ne", {"size": [name, 0]}, 1], "text": "a batch has more than one sample", "at": ""}
    for training, mode in MODES.items():
        works = [each.case.name for each in expectations if each.training == training]
        if any(case.name == "a batch of one" and case.name not in works for case in cases):
            program.graphs[mode][-1]["conditions"].append(condition)


def make_program(subject: Subject) -> ProgramFile:
    """Call this within `exporting()`. Raises InputError, with the reason, if the result would differ from PyTorch."""
    with failures_named("the example"):
        cases = subject.cases()
    facts = check_before_export(subject, cases[0])
    expectations = expectations_of(subject, cases)

    gradients = {name.removeprefix("gradient ") for name in expectations[0].sketches if name.startswith("gradient ")}
    facts |= describe_state(subject.module, gradients)
    if subject.role == "loss":
        facts["state"] = []  # Its buffers are constants, which the fingerprint covers.
    elif not facts["trained"]:
        raise refusal("no parameter gets a gradient, so there is nothing to train", traps.outermost_definition(subject))

    state = subject.module.state_dict()
    tensors = {name: state[name].detach().contiguous().clone() for name in (*facts["state"], *facts["parameters"])}
    program = ProgramFile({"role": subject.role, "channels_last": True, **facts}, {"train": [], "eval": []}, tensors)
    for expectation in expectations[: len(MODES)]:
        add_graph(program, subject, expectation)
    rule_out_single_samples(program, cases, expectations)

    # A case that the general graph gets wrong, such as a batch of one that takes another branch, gets a graph of its own.
    exported = set(expectations[: len(MODES)])
    while (outcome := run_trial(program, expectations)).problems:
        for expectation, problem in outcome.problems.items():
            if expectation in exported:
                mode = "training" if expectation.training else "evaluation"
                raise refusal(
                    f"on {expectation.case.name}, in {mode}, its exported program {problem}",
                    traps.outermost_definition(subject),
                )

        first_case = next(iter(outcome.problems)).case
        for expectation in (each for each in outcome.problems if each.case is first_case):
            add_graph(program, subject, expectation)
            exported.add(expectation)

    program.facts["channels_last"] = outcome.takes_kernels
    return program
