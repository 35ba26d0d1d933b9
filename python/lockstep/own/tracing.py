"""Calls `torch.export` on a subject, and notes what the graph itself does not say: the user's lines and assumptions."""

import logging
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from dataclasses import dataclass, field
from io import StringIO
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.overrides import TorchFunctionMode

from lockstep.own import eager, stand_ins
from lockstep.own.places import Place, calling_places, places_of_error, refusal
from lockstep.own.subject import Subject, Tensors

# In seconds of processor time. Where windows are padded to fit an image of any size, as in DaViT, the formulas for the
# sizes can grow until SymPy takes hours.
LONGEST_EXPORT = 180


@dataclass(frozen=True)
class Guard:
    """Something that was assumed of the sizes while the code ran."""

    expression: Any  # In SymPy.
    places: list[Place]
    function: str  # The torch function that assumed it; empty if the user's own code did.
    source: str  # The line of PyTorch that did.


@dataclass
class Trace:
    program: ExportedProgram = field(init=False)
    symbols: dict[tuple[str, int], Any] = field(default_factory=dict)  # For each free axis, its symbol in SymPy.
    guards: list[Guard] = field(default_factory=list)
    shapes: Any = None  # PyTorch's ShapeEnv, which holds the assumptions.


class Annotator(TorchFunctionMode):
    """Marks each node with the user's line, and with whether gradients were on, which export can lose."""

    def __init__(self) -> None:
        super().__init__()
        self.running = ""  # The name of the torch function that is being traced.

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # noqa: ANN401
        if torch.compiler.is_dynamo_compiling():  # Within torch.cond.
            return function(*args, **(kwargs or {}))
        self.running = getattr(function, "__name__", "?")
        try:
            with torch.fx.traceback.annotate({"places": calling_places(), "no_grad": not torch.is_grad_enabled()}):
                return stand_ins.TORCH_FUNCTIONS.get(function, function)(*args, **(kwargs or {}))
        finally:
            self.running = ""


class GuardLog(list[Any]):
    """Stands in for the list of a ShapeEnv's guards, to see which code each comes from."""

    def __init__(self, trace: Trace, annotator: Annotator) -> None:
        super().__init__(trace.shapes.guards)
        self.trace = trace
        self.annotator = annotator

    def append(self, guard: Any) -> None:  # noqa: ANN401
        super().append(guard)
        self.trace.guards.append(Guard(guard.expr, calling_places(), self.annotator.running, str(guard.sloc)))


def buffers_of(module: nn.Module) -> dict[tuple[nn.Module, str], Tensor]:
    return {
        (part, name): buffer
        for part in module.modules()
        for name, buffer in part._buffers.items()
        if buffer is not None
    }


def find_replaced_buffers(subject: Subject, inputs: Tensors, *, training: bool) -> list[tuple[nn.Module, str]]:
    """The buffers that a pass assigns to, as `self.mean = 0.9 * self.mean + ...` does."""
    before = buffers_of(subject)
    with eager.buffers_kept(subject):
        eager.call(subject, inputs, training=training)
        return [key for key, buffer in buffers_of(subject).items() if key in before and buffer is not before[key]]


@contextmanager
def assignments_made_in_place(replaced: list[tuple[nn.Module, str]]) -> Iterator[None]:
    """Export drops an assignment to a buffer. So the code works on a copy, whose last value goes into the buffer."""
    originals = {(part, name): getattr(part, name) for part, name in replaced}
    for (part, name), buffer in originals.items():
        part._buffers[name] = buffer.clone()
    yield
    for (part, name), buffer in originals.items():
        part._buffers[name] = buffer.copy_(getattr(part, name).detach())


class Traced(nn.Module):
    def __init__(self, subject: Subject, trace: Trace, replaced: list[tuple[nn.Module, str]]) -> None:
        super().__init__()
        self.subject = subject
        self.notes: Callable[[], Any] = lambda: (
            trace,
            replaced,
        )  # Export resets attributes, but does not look into a function.

    def forward(self, inputs: Tensors) -> Tensors:
        trace, replaced = self.notes()
        for name, tensor in inputs.items():
            trace.shapes = tensor.fake_mode.shape_env  # type: ignore[attr-defined]
            sizes: list[Any] = list(tensor.shape)
            trace.symbols |= {
                (name, axis): size.node.expr for axis, size in enumerate(sizes) if isinstance(size, torch.SymInt)
            }

        annotator = Annotator()
        trace.shapes.guards = GuardLog(trace, annotator)
        try:
            with (
                torch.fx.traceback.preserve_node_meta(),
                annotator,
                stand_ins.sizes_kept_symbolic(),
                assignments_made_in_place(replaced),
            ):
                outputs: Tensors = self.subject(inputs)
        finally:
            trace.shapes.guards = list(trace.shapes.guards)
        return outputs


@contextmanager
def quietly() -> Iterator[None]:
    """A failed export prints the partial graph and pages of advice for PyTorch's own developers."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(level)


class TookTooLong(BaseException):
    """Not an `Exception`, which SymPy and PyTorch would catch and carry on from."""


@contextmanager
def time_limit() -> Iterator[None]:
    """Only a signal can end a long call of SymPy's, and only the main thread gets signals."""

    def give_up(*_: object) -> None:
        raise TookTooLong

    with ExitStack() as timer:
        if threading.current_thread() is threading.main_thread():
            timer.callback(signal.signal, signal.SIGVTALRM, signal.signal(signal.SIGVTALRM, give_up))
            timer.callback(signal.setitimer, signal.ITIMER_VIRTUAL, 0)
            signal.setitimer(signal.ITIMER_VIRTUAL, LONGEST_EXPORT)
        yield


def explain(error: BaseException) -> str:
    message = str(error).strip() or repr(error)
    if isinstance(error, TookTooLong):
        return "torch.export takes too long to follow its arithmetic on sizes; take sizes from tensors where you can"
    if "FakeTensor" in message and "modules/rnn.py" in "".join(traceback.format_exception(error)):
        return "packed sequences cannot be exported. Run the padded ones, and mask or gather the steps that count"
    if "data-dependent" in message:
        return (
            "what it does depends on the values in a tensor, as with `if x.sum() > 0`, `int(x.max())` or a loop over a "
            "selection. Compute both ways and choose with torch.where, or use torch.cond; take sizes from shapes"
        )
    if "numpy" in message or "data pointer" in message:
        return "it hands a tensor to NumPy or to other code outside PyTorch. Write this part with torch functions"
    return f"torch.export cannot follow it: {message.splitlines()[0][:300]}"


def trace_subject(subject: Subject, inputs: Tensors, *, training: bool, trainable_inputs: Tensors) -> Trace:
    """Exports with every free axis left open or, if that fails and the role allows it, with only the first.

    `trainable_inputs` are any that the subject can take in training.
    """
    replaced = find_replaced_buffers(subject, inputs, training=training)

    def attempt(axes: dict[str, tuple[int, ...]]) -> Trace:
        trace = Trace()
        dynamic = {name: dict.fromkeys(axes[name], Dim.AUTO) for name in inputs}
        copies = {name: tensor.clone() for name, tensor in inputs.items()}
        eager.drop_stale_caches(subject, trainable_inputs)
        traced = Traced(subject.train(training), trace, replaced)

        # Nothing is decomposed, so the graph keeps the very calls that the module makes.
        with time_limit(), quietly(), eager.buffers_kept(subject), torch.set_grad_enabled(training):
            trace.program = torch.export.export(traced, (copies,), dynamic_shapes=(dynamic,), strict=False)
        return trace

    free = {name: subject.free_axes(name, tensor) for name, tensor in inputs.items()}
    fewest = {name: axes[:1] for name, axes in free.items()}
    try:
        return attempt(free)
    except (Exception, TookTooLong) as error:  # Export raises many kinds.
        if fewest != free and subject.role != "backbone":
            with suppress(Exception, TookTooLong):
                return attempt(fewest)
        raise refusal(explain(error), places_of_error(error)) from error
