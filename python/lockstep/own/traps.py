"""Finds what `torch.export` would leave out in silence. Each check raises an InputError with the user's line."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lockstep.own import eager
from lockstep.own.places import calling_places, definition_of, find_change, refusal
from lockstep.own.subject import Subject, Tensors

STRAIGHT_THROUGH = "`y = g(x) + (f(x) - g(x)).detach()` has the value of f and the gradient of g"
HOOK = (
    f"it has a hook on a gradient, which export drops. Say it in the forward pass: {STRAIGHT_THROUGH}. "
    "To clip gradients, set train.clip_norm"
)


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
                "not be trained. Make all that trains a part of the model, and freeze any "
                " other network with `requires_grad_(False)`",
                subject.definition(),
            )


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
