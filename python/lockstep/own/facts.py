"""Finds out what the program must be told of a module, by running it. docs/formats.md lists the entries."""

import copy
import hashlib
import math
import re
from typing import Any

import torch
from torch import Tensor, nn

from lockstep.errors import InputError
from lockstep.own.graphs import GraphBatch
from lockstep.own.passes import Inputs, are_close, as_tensors, run_pass

FORMAT = 1


def role_of(inputs: Inputs, outputs: list[Tensor]) -> str:
    """Tells what kind of module this is from what it takes and returns."""
    first = inputs[0]
    dimensions = [output.dim() for output in outputs]

    if isinstance(first, GraphBatch):
        if dimensions != [2] or len(outputs[0]) != first.graphs:
            raise InputError(f"it returns {list(outputs[0].shape)}, where [batch.graphs, outputs] is needed")
        return "graph network"

    if len(inputs) == 2:
        if [output.shape for output in outputs] != [inputs[1].shape]:
            raise InputError('a loss must return one value for each target, as with reduction="none"')
        return "loss"

    if first.dim() != 4 or first.shape[1] != 3:
        raise InputError(f"the example is {list(first.shape)}, but images come as [N, 3, H, W], even grey ones")
    if dimensions != [2] and set(dimensions) != {4}:
        shapes = [list(output.shape) for output in outputs]
        raise InputError(f"it returns {shapes}, where [N, classes] or feature maps [N, C, H, W] are needed")
    if dimensions == [2] and outputs[0].shape[1] > 1 and are_close([outputs[0].sum(1)], [torch.ones(len(first))]):
        raise InputError("it returns probabilities, where logits are needed; leave out the softmax")
    return "classifier" if dimensions == [2] else "backbone"


def head_of(module: nn.Module, images: Tensor, classes: int) -> str:
    """The last layer to run that has a row of weights for each class."""
    ran = [""]  # The empty name stands if there is no such layer.
    probe = copy.deepcopy(module).eval()
    for name, part in probe.named_modules():
        if isinstance(part, nn.Linear | nn.Conv2d) and len(part.weight) == classes:
            part.register_forward_hook(lambda *_, name=name: ran.append(name))

    run_pass(probe, (images,))
    return ran[-1]


def describe_feature_maps(module: nn.Module, images: Tensor) -> dict[str, Any]:
    """The channels and stride of each map, and for each parameter the stride of the first map that depends on it."""
    maps = as_tensors(module.eval()(images))
    strides = [2 ** round(math.log2(images.shape[2] / each.shape[2])) for each in maps]
    if strides != sorted(strides):
        raise InputError(f"its maps have the strides {strides}; return the largest map first")

    trained = {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}
    first_strides: dict[str, int] = {}
    for each, stride in zip(maps, strides, strict=True):
        if not each.requires_grad:
            continue
        gradients = torch.autograd.grad(each.sum(), list(trained.values()), retain_graph=True, allow_unused=True)
        reached = {name: stride for name, gradient in zip(trained, gradients, strict=True) if gradient is not None}
        first_strides = reached | first_strides

    described = [{"channels": each.shape[1], "stride": stride} for each, stride in zip(maps, strides, strict=True)]
    return {"maps": described, "first_strides": first_strides}


def takes_channels_last(module: nn.Module, images: Tensor) -> bool:
    """Whether the module works in that memory format. Code such as `x.view(len(x), -1)` does not."""
    converted = copy.deepcopy(module).train()
    images = images.clone()
    for tensor in (*converted.parameters(), *converted.buffers(), images):
        if tensor.dim() == 4:
            tensor.data = tensor.data.contiguous(memory_format=torch.channels_last)

    try:
        run_pass(converted, (images,), backward=True)
        found = run_pass(converted.eval(), (images,))
        wanted = run_pass(module.eval(), (images.contiguous(),))
        return are_close(found.outputs, wanted.outputs)
    except RuntimeError:
        return False


def fingerprint_of(module: nn.Module, script: torch.jit.ScriptModule, facts: dict[str, Any]) -> str:
    """A hash of all that training does not set. It stays the same when a model is saved again, from any file."""
    code = re.sub(r"__torch__[\w.]*| # .*", "", str(script.inlined_graph))  # Without class names and source lines.
    digest = hashlib.sha256(f"{code}{facts['stays_in_eval']}".encode())

    weights = set() if facts["role"] == "loss" else set(module.state_dict())
    for path, part in module.named_modules():
        for name, value in sorted({**vars(part), **part._parameters, **part._buffers}.items()):
            key = f"{path}.{name}"
            if isinstance(value, Tensor):
                digest.update(f"{key}{value.shape}{value.requires_grad}".encode())
                if key.lstrip(".") not in weights:
                    digest.update(value.detach().numpy().tobytes())
            elif isinstance(value, int | float | str) and name != "training":
                digest.update(f"{key}={value}".encode())
    return digest.hexdigest()[:16]


def describe(module: nn.Module, script: torch.jit.ScriptModule, inputs: Inputs) -> dict[str, Any]:
    outputs = run_pass(module.eval(), inputs).outputs
    role = role_of(inputs, outputs)
    if role == "loss" and any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError("a loss has nothing that trains; keep its constants in buffers")

    parts = dict(module.train().named_modules(remove_duplicate=False))
    state = module.state_dict()
    facts: dict[str, Any] = {
        "format": FORMAT,
        "role": role,
        "state": [name for name, _ in (*module.named_parameters(), *module.named_buffers()) if name in state],
        "stays_in_eval": [name for name, part in parts.items() if not part.training],
    }

    batch = inputs[0]
    if role == "graph network":
        facts |= {"widths": [batch.nodes.shape[1], batch.edges.shape[1]], "outputs": outputs[0].shape[1]}
    if role in ("backbone", "classifier"):
        facts["size"] = list(batch.shape[2:])
        facts["norms"] = [name for name, part in parts.items() if isinstance(part, nn.modules.batchnorm._BatchNorm)]
        facts["channels_last"] = takes_channels_last(module, batch)
    if role == "backbone":
        facts |= describe_feature_maps(module, batch)
    if role == "classifier":
        classes = outputs[0].shape[1]
        facts |= {"maps": [], "outputs": classes, "head": head_of(module, batch, classes)}

    return facts | {"fingerprint": fingerprint_of(module, script, facts)}
