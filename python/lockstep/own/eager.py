"""Runs a subject in PyTorch, in a way that can be repeated and compared. src/program/trial.cpp does the same."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from lockstep.own.subject import Subject, Tensors

SKETCHED_ELEMENTS = 1024
TOLERANCE = 1e-3


def sketch_of(tensor: Tensor) -> Tensor:
    """Some evenly spaced elements and the norm of all."""
    elements = tensor.detach().flatten().double()
    return torch.cat([elements[:: len(elements) // SKETCHED_ELEMENTS + 1], elements.norm().view(1)])


@contextmanager
def buffers_kept(module: nn.Module) -> Iterator[None]:
    """Puts the buffers back afterwards, whether they were changed in place or replaced."""
    kept = [
        (part, name, buffer, buffer.clone())
        for part in module.modules()
        for name, buffer in part._buffers.items()
        if buffer is not None
    ]
    try:
        yield
    finally:
        for part, name, buffer, value in kept:
            part._buffers[name] = buffer.detach_()
            buffer.data.copy_(value)


def call(subject: Subject, inputs: Tensors, *, training: bool, seed: int = 0) -> Tensors:
    """The outputs. The inputs are copied, since a module may change them in place."""
    torch.default_generator.manual_seed(seed)
    outputs: Tensors = subject.train(training)({name: tensor.clone() for name, tensor in inputs.items()})
    return outputs


def outputs_of(subject: Subject, inputs: Tensors, *, training: bool = False, seed: int = 0) -> Tensors:
    with buffers_kept(subject):
        return call(subject, inputs, training=training, seed=seed)


def fill_caches(subject: Subject, inputs: Tensors) -> None:
    """Runs a first pass, and keeps the buffers that it sets outside the state dict, such as a table of positions."""
    with buffers_kept(subject):
        call(subject, inputs, training=True)
        filled = [
            (part, name, getattr(part, name)) for part in subject.modules() for name in part._non_persistent_buffers_set
        ]
    for part, name, buffer in filled:
        part._buffers[name] = buffer


def drop_stale_caches(subject: Subject, inputs: Tensors) -> None:
    """Some modules keep, in evaluation, what they derive from their weights. They drop it when training goes on."""
    outputs_of(subject, inputs, training=True)


def disturb_weights(module: nn.Module) -> None:
    """Moves the weights as training would. None stays at zero, where it could hide a part of the network."""
    for parameter in module.parameters():
        if parameter.requires_grad:
            noise = torch.rand_like(parameter)
            parameter.detach().add_(0.1 * noise * parameter if parameter.any() else 0.1 * noise)


def gradients_of(outputs: Tensors, sources: Tensors) -> Tensors:
    """The gradients of a fixed, uneven sum of the outputs. A source that does not affect them has none."""
    total = torch.zeros(())
    for name in sorted(outputs):
        total = total + (outputs[name].flatten() * torch.arange(outputs[name].numel()).cos()).sum()
    if not total.requires_grad or not sources:
        return {}

    gradients = torch.autograd.grad(total, list(sources.values()), allow_unused=True)
    return {
        name: gradient.to_dense() for name, gradient in zip(sources, gradients, strict=True) if gradient is not None
    }


def run_case(subject: Subject, inputs: Tensors, *, training: bool, seed: int = 0) -> Tensors:
    """The sketches of the outputs, the gradients and the buffers after one pass."""
    sources: Tensors = {name: each for name, each in subject.module.named_parameters() if each.requires_grad}
    if subject.role == "loss":
        sources["outputs"] = inputs["outputs"].clone().requires_grad_()
        inputs = inputs | {"outputs": sources["outputs"]}

    # Any other buffer is a constant of the program.
    stored = set() if subject.role == "loss" else set(subject.module.state_dict())

    with buffers_kept(subject), torch.set_grad_enabled(training):
        outputs = call(subject, inputs, training=training, seed=seed)
        buffers = {name: each for name, each in subject.module.named_buffers() if name in stored}
        results = {
            "output": outputs,
            "gradient": gradients_of(outputs, sources) if training else {},
            "buffer": {name: each for name, each in buffers.items() if each.is_floating_point()},
        }
        return {f"{kind} {name}": sketch_of(each) for kind, named in results.items() for name, each in named.items()}


def first_difference(found: Tensors, wanted: Tensors) -> str | None:
    """The name of the first sketch that differs by more than rounding can explain."""
    largest: dict[str, float] = {}
    for name, sketch in wanted.items():
        kind = name.partition(" ")[0]
        largest[kind] = max(largest.get(kind, 0), sketch[-1].nan_to_num(0, 0, 0).item())

    for name, expected in wanted.items():
        # A gradient that should be zero, as that of a bias before a norm, holds only the others' rounding errors.
        floor = 1e-5 * largest["gradient"] if name.startswith("gradient ") else 1e-7
        actual = found.get(name, torch.zeros_like(expected))
        if actual.shape != expected.shape or not torch.equal(actual.isfinite(), expected.isfinite()):
            return name

        # The norm is judged apart, since it would outweigh the elements.
        errors, sizes = (actual - expected).nan_to_num(0, 0, 0), expected.nan_to_num(0, 0, 0)
        if any(errors[part].norm() > TOLERANCE * sizes[part].norm() + floor for part in (slice(-1), -1)):
            return name
    return next((name for name in found if name.startswith("gradient ") and name not in wanted), None)


def are_close(found: Tensor, wanted: Tensor) -> bool:
    return first_difference({"output": sketch_of(found)}, {"output": sketch_of(wanted)}) is None
