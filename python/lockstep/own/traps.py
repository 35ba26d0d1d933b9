"""Finds what `torch.export` would leave out in silence. Each check raises an InputError with the user's line."""

import inspect
import random
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lockstep.own import eager
from lockstep.own.places import Place, calling_places, definition_of, find_change, is_model_code, refusal
from lockstep.own.subject import Subject, Tensors

STRAIGHT_THROUGH = "`y = g(x) + (f(x) - g(x)).detach()` has the value of f and the gradient of g"
HOOK = (
    f"it has a hook on a gradient, which export drops. Say it in the forward pass: {STRAIGHT_THROUGH}. "
    "To clip gradients, set train.clip_norm"
)


def outermost_definition(subject: Subject) -> list[Place]:
    return [place for function in subject.functions() for place in definition_of(function)][:1]


class GradientTricks(TorchFunctionMode):
    """Refuses the calls that change a gradient or a value behind autograd's back."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # noqa: ANN401
        if function is Tensor.register_hook:
            raise refusal(HOOK, calling_places())
        if function == Tensor.data.__set__:  # type: ignore[attr-defined]
            raise refusal(
                "it assigns to `.data`, which export drops. For a buffer, write `buffer.copy_(value.detach())`. "
                f"Elsewhere, {STRAIGHT_THROUGH}",
                calling_places(),
            )
        if function in (torch.autograd.grad, torch.autograd.backward, Tensor.backward):
            raise refusal(
                "it takes a gradient within the forward pass, which export cannot record. Write the derivative out, or "
                "use finite differences",
                calling_places(),
            )
        return function(*args, **(kwargs or {}))


def check_hooks(module: nn.Module) -> None:
    hooks: list[Any] = []
    for part in module.modules():
        hooks += [*part._backward_hooks.values(), *part._backward_pre_hooks.values()]
    for parameter in module.parameters():
        hooks += (parameter._backward_hooks or {}).values()
        hooks += (parameter._post_accumulate_grad_hooks or {}).values()
    for hook in hooks:
        raise refusal(HOOK, definition_of(hook))


def refuse_cumulative_norm(*_: object) -> None:
    raise refusal(
        "a batch norm has momentum=None, so it depends on how many passes a rank has made; "
        "give it a momentum, such as 0.1",
        calling_places(),
    )


def autograd_nodes(outputs: Tensors) -> Iterator[Any]:
    waiting = [output.grad_fn for output in outputs.values()]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            yield node


def check_backward_pass(subject: Subject, inputs: Tensors) -> None:
    norms = [
        part for part in subject.modules() if getattr(part, "track_running_stats", False) and part.momentum is None
    ]
    for norm in norms:
        norm.register_forward_pre_hook(refuse_cumulative_norm)

    if subject.role == "loss":
        inputs = inputs | {"outputs": inputs["outputs"].clone().requires_grad_()}
    with GradientTricks():
        outputs = eager.outputs_of(subject, inputs, training=True)

    own = {id(tensor) for tensor in (*subject.parameters(), *inputs.values())}
    for node in autograd_nodes(outputs):
        function = getattr(node, "_forward_cls", None)
        if function and not function.__module__.startswith("torch._higher_order_ops"):  # As torch.cond is.
            raise refusal(
                f"it uses the autograd.Function {function.__name__}, whose backward pass export drops. Write it in "
                f"plain operations: {STRAIGHT_THROUGH}",
                definition_of(function.backward),
            )
        if hasattr(node, "variable") and id(node.variable) not in own and isinstance(node.variable, nn.Parameter):
            raise refusal(
                f"it uses a parameter of shape {list(node.variable.shape)} that is not the model's, and so would "
                "not be trained. Reach the model only through the argument, and make all that trains a part of it. "
                "Freeze any other network with `requires_grad_(False)`",
                outermost_definition(subject),
            )


def python_state(value: object, name: str, depth: int = 2) -> Iterator[tuple[str, object]]:
    """The numbers, plain tensors and random generators in `value`, each as something that `==` compares."""
    if isinstance(value, int | float | np.number):
        yield name, repr(value)
    elif isinstance(value, Tensor):
        yield name, eager.sketch_of(value.abs() if value.is_complex() else value.to_dense()).numpy().tobytes()
    elif isinstance(value, random.Random):
        yield f"the generator {name}", value.getstate()
    elif isinstance(value, np.random.Generator | np.random.RandomState):
        yield f"the generator {name}", repr(value.__getstate__() or value.bit_generator.state)  # type: ignore[union-attr]
    elif depth > 0 and not isinstance(value, nn.Module | ModuleType | type):
        for key, item in items_of(value):
            yield from python_state(item, name + key, depth - 1)


def items_of(value: object) -> list[tuple[str, object]]:
    largest = 64  # Anything longer is data, and not a counter.
    if isinstance(value, Mapping | list):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        return [(f"[{key!r}]", item) for key, item in items] if len(value) <= largest else []
    return [(f".{key}", item) for key, item in getattr(value, "__dict__", {}).items()]


def variables_of(subject: Subject) -> Iterator[tuple[str, object]]:
    """The attributes of all parts of the module, and the outside variables that the user's functions name."""
    for path, part in subject.module.named_modules():
        for name, value in vars(part).items():
            if name not in ("_parameters", "_buffers", "_modules", "training"):
                yield f"self.{name} of {path}" if path else f"self.{name}", value

    for function in subject.functions():
        code = inspect.unwrap(function)
        if not inspect.isfunction(code):
            yield getattr(code, "__name__", type(code).__name__), getattr(code, "__self__", code)
        elif is_model_code(code.__code__.co_filename):
            outside = inspect.getclosurevars(code)
            yield from (*outside.nonlocals.items(), *outside.globals.items())


def state_of(subject: Subject) -> dict[str, object]:
    return dict(entry for name, value in variables_of(subject) for entry in python_state(value, name))


def check_python_state(subject: Subject, inputs: Tensors, *, training: bool) -> None:
    """Export runs the Python code once, so whatever that code counts or draws would stay as it was then."""

    def run() -> Tensors:
        return eager.outputs_of(subject, inputs, training=training)

    def global_generators() -> object:
        return random.getstate(), [np.asarray(part).tobytes() for part in np.random.get_state()]

    def draws(places: list[Place]) -> Exception:
        return refusal(
            "it draws from Python's or NumPy's random numbers, which export would freeze. Draw with torch.rand or "
            "torch.randint, and choose with torch.where",
            places,
        )

    generators = global_generators()
    run()  # The first pass may fill a cache.
    if global_generators() != generators and (places := find_change(run, global_generators)):
        raise draws(places)

    first, before = run(), state_of(subject)
    second, after = run(), state_of(subject)
    for name in (name for name in before if name in after and before[name] != after[name]):
        places = find_change(run, probe_of(subject, name))
        if name.startswith("the generator"):
            raise draws(places)
        if places:
            raise refusal(
                f"each pass changes {name}, which export would freeze and no checkpoint would hold. Make it a float "
                "buffer with `register_buffer`, and change that in place",
                places,
            )

    if not all(eager.are_close(second[name], first[name]) for name in first):
        raise refusal(
            "two passes on the same batch give different results, so it keeps something in Python, which export would "
            "freeze. Keep that in a float buffer, and change it in place",
            outermost_definition(subject),
        )


def probe_of(subject: Subject, name: str) -> Callable[[], object]:
    def probe() -> object:
        holders = ((key, value) for key, value in variables_of(subject) if key in name)
        return dict(entry for key, value in holders for entry in python_state(value, key)).get(name)

    return probe


def check_evaluation(subject: Subject, inputs: Tensors) -> bool:
    """Returns whether the subject draws random numbers in evaluation mode."""
    before = {name: buffer.clone() for name, buffer in subject.module.named_buffers()}
    with eager.buffers_kept(subject):
        first = eager.call(subject, inputs, training=False)
        changed = [
            name for name, now in subject.module.named_buffers() if not now.allclose(before[name], 0, 0, equal_nan=True)
        ]

    def run() -> Tensors:
        return eager.outputs_of(subject, inputs, seed=1)

    for name in changed:
        places = find_change(run, lambda name=name: subject.module.get_buffer(name).tolist())  # type: ignore[misc]
        raise refusal(f"it changes {name} in evaluation mode; do so only `if self.training`", places)

    second = run()
    is_random = not all(second[name].allclose(first[name], 0, 0, equal_nan=True) for name in first)
    if is_random and not subject.may_be_random_in_evaluation:
        torch.default_generator.manual_seed(1)
        raise refusal(
            "it is random in evaluation mode; F.dropout, for one, needs training=self.training",
            find_change(run, lambda: torch.get_rng_state().numpy().tobytes()),
        )
    return is_random
