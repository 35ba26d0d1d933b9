"""Finds what a user's code counts or draws in Python. Export runs that code once, so it would stay as it was then."""

import functools
import itertools
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

from lockstep.errors import InputError
from lockstep.own import eager
from lockstep.own.places import Place, find_change, is_installed, is_model_code, refusal
from lockstep.own.subject import Subject, Tensors

# Anything larger is data, and not a counter.
MOST_ITEMS = 64
MOST_ELEMENTS = 100_000

GENERATOR = "the generator "


def state_in(value: object, name: str, depth: int = 2) -> Iterator[tuple[str, object]]:
    """The numbers, small tensors and random generators in `value`, each as something that `==` compares."""
    if isinstance(value, int | float | np.number | itertools.count):
        yield name, repr(value)
    elif isinstance(value, np.ndarray) and value.size <= MOST_ELEMENTS:
        yield name, value.tobytes()
    elif isinstance(value, Tensor):
        if value.numel() <= MOST_ELEMENTS:
            yield (
                name,
                eager.sketch_of(value.to_dense().cpu().abs() if value.is_complex() else value.to_dense().cpu())
                .numpy()
                .tobytes(),
            )
    elif isinstance(value, random.Random):
        yield GENERATOR + name, value.getstate()
    elif isinstance(value, np.random.Generator):
        yield GENERATOR + name, repr(value.bit_generator.state)
    elif isinstance(value, np.random.RandomState):
        yield GENERATOR + name, [np.asarray(part).tobytes() for part in value.get_state()]
    elif depth > 0 and not isinstance(value, ModuleType):
        for key, item in items_of(value):
            yield from state_in(item, name + key, depth - 1)


def items_of(value: object) -> list[tuple[str, object]]:
    if isinstance(value, Mapping | list):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        return [(f"[{key!r}]", item) for key, item in items] if len(value) <= MOST_ITEMS else []

    # A module's own tensors are not Python's state, and its parts are looked at by themselves.
    attributes = {**vars(type(value)), **getattr(value, "__dict__", {})}
    left_out = vars(nn.Module()) if isinstance(value, nn.Module) else {}
    return [(f".{key}", item) for key, item in attributes.items() if key not in left_out and not key.startswith("__")]


@dataclass(frozen=True)
class Variable:
    name: str
    read: Callable[[], object]
    definition: list[Place]  # Of the function that uses it.
    state: dict[str, object]  # When that function was first called.

    @classmethod
    def of(cls, name: str, read: Callable[[], object], definition: list[Place]) -> "Variable":
        return cls(name, read, definition, dict(state_in(read(), name)))

    def part_now(self, part: str) -> object:
        return dict(state_in(self.read(), self.name)).get(part)


def variables_in(frame: FrameType) -> Iterator[Variable]:
    """The arguments of a function that has just been called, and the outside variables that it names."""
    code, scope = frame.f_code, frame.f_globals
    definition = [Place(code.co_filename, code.co_firstlineno)]
    for name in code.co_names:
        if name in scope:
            yield Variable.of(name, functools.partial(scope.get, name), definition)
    for name, value in frame.f_locals.items():
        if name in code.co_freevars or not isinstance(value, Tensor):
            yield Variable.of(name, lambda value=value: value, definition)  # type: ignore[misc]


def watch(subject: Subject, run: Callable[[], Tensors]) -> tuple[Tensors, dict[object, Variable]]:
    """The outputs of a pass, and the variables that it began with: those of all parts, and of the user's functions."""
    variables: dict[object, Variable] = {
        path: Variable.of("self", lambda part=part: part, [])  # type: ignore[misc]
        for path, part in subject.module.named_modules()
    }
    seen: set[CodeType] = set()

    def note_call(frame: FrameType, event: str, _: object) -> None:
        code = frame.f_code
        if event == "call" and code not in seen and is_model_code(frame) and not is_installed(code.co_filename):
            seen.add(code)
            variables.update({(code, variable.name): variable for variable in variables_in(frame)})

    profiler: Any = sys.getprofile()
    sys.setprofile(note_call)
    try:
        return run(), variables
    finally:
        sys.setprofile(profiler)


def draws_in_python(places: list[Place]) -> InputError:
    return refusal(
        "it draws from Python's or NumPy's random numbers, which export would freeze. Draw with torch.rand or "
        "torch.randint, and choose with torch.where",
        places,
    )


def global_generators() -> object:
    return random.getstate(), [np.asarray(part).tobytes() for part in np.random.get_state()]


def check_python_state(subject: Subject, inputs: Tensors, *, training: bool) -> None:
    def run() -> Tensors:
        return eager.outputs_of(subject, inputs, training=training)

    generators = global_generators()
    run()  # The first pass may fill a cache.
    if global_generators() != generators and (places := find_change(run, global_generators)):
        raise draws_in_python(places)

    first, before = watch(subject, run)
    second, after = watch(subject, run)
    for key in (key for key in after if key in before):
        variable = after[key]
        for part in (part for part, state in variable.state.items() if before[key].state.get(part, state) != state):
            places = find_change(run, functools.partial(variable.part_now, part)) or variable.definition
            if part.startswith(GENERATOR):
                raise draws_in_python(places)
            if places:
                raise refusal(
                    f"each pass changes {part}, which export would freeze and no checkpoint would hold. Make it a "
                    "float buffer of the model with `register_buffer`, and change that in place",
                    places,
                )

    if not all(eager.are_close(second[name], first[name]) for name in first):
        raise refusal(
            "two passes on the same batch give different results, so it keeps something in Python, which export would "
            "freeze. Keep that in a float buffer, and change it in place",
            subject.definition(),
        )
