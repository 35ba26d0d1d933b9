"""Finds the line of the user's code that a refusal is about."""

import inspect
import linecache
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import torch

from lockstep.errors import InputError

LOCKSTEP = Path(__file__).parents[1]
FRAMEWORKS = tuple(f"{folder}/" for folder in (LOCKSTEP, Path(torch.__file__).parent))


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def short(self) -> str:
        """Without the folders, which a stored file should not give away."""
        return f"{Path(self.file).name}:{self.line}"


def is_installed(file: str) -> bool:
    return "-packages/" in file


@cache
def is_model_code(file: str) -> bool:
    """Whether this file is the user's or that of a library of models, and not of Python, PyTorch or lockstep."""
    if file.startswith((*FRAMEWORKS, "<frozen", "<eval_with_key")):
        return False
    if is_installed(file):
        return not any(f"-packages/{name}/" in file for name in ("numpy", "sympy", "mpmath"))
    return not file.startswith(sysconfig.get_path("stdlib"))


def calling_places(frame: FrameType | None = None) -> list[Place]:
    """The lines of model code that are running, the innermost first."""
    frames = traceback.walk_stack(frame or sys._getframe())
    return [Place(each.f_code.co_filename, line) for each, line in frames if is_model_code(each.f_code.co_filename)]


def places_of_error(error: BaseException) -> list[Place]:
    """The lines of model code that were running when this was raised, the innermost first."""
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    return [Place(each.f_code.co_filename, line) for each, line in frames if is_model_code(each.f_code.co_filename)]


def definition_of(function: Any) -> list[Place]:  # noqa: ANN401
    """The line that defines a function, if that is model code."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return [Place(code.co_filename, code.co_firstlineno)] if code and is_model_code(code.co_filename) else []


def refusal(problem: str, places: Iterable[Place]) -> InputError:
    """An error that shows the innermost of `places`. If that is in a library, it shows the user's own line too."""
    found = [*places, *calling_places()]
    own = [place for place in found if not is_installed(place.file)]
    shown = dict.fromkeys(found[:1] + own[:1])
    lines = [f"\n  {place}: {linecache.getline(*place).strip()}" for place in shown]
    return InputError(problem + "".join(lines))


def find_change(run: Callable[[], object], probe: Callable[[], object]) -> list[Place]:
    """Calls `run`, and returns the lines of model code that were running when `probe` first gave another value."""
    before = probe()
    running: list[Place] = []
    found: list[Place] = []

    def trace(frame: FrameType, event: str, _: object) -> Any:  # noqa: ANN401
        if found or not is_model_code(frame.f_code.co_filename):
            return None
        if running and probe() != before:
            found.extend(running)
        running[:] = calling_places(frame.f_back if event == "return" else frame)
        return trace

    debugger = sys.gettrace()
    sys.settrace(trace)
    try:
        run()
    finally:
        sys.settrace(debugger)
    return found
