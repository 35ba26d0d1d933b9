"""What a module must do in order to train exactly. Each check raises the reason."""

from typing import Any

import torch
from torch import nn

from lockstep.errors import InputError
from lockstep.own.graphs import GraphBatch, padded
from lockstep.own.trials import Inputs, are_close, as_tensors, last_line, try_once


def check_parts(module: nn.Module) -> None:
    for name, part in module.named_modules():
        where = f"its part {name}" if name else "it"
        if isinstance(part, torch.jit._trace.TracedModule):
            raise InputError(f"{where} was traced, which fixes one mode and one size; pass the module itself")
        if getattr(part, "track_running_stats", False) and part.momentum is None:
            raise InputError(f"{where} has momentum=None, so it depends on how many passes a rank has made")


def check_no_assignments(script: torch.jit.ScriptModule) -> None:
    graph: Any = script.inlined_graph  # Its nodes live only as long as it does.
    for node in graph.findAllNodes("prim::SetAttr"):
        raise InputError(
            f"forward assigns to self.{node.s('name')}, which no checkpoint would hold; "
            "make it a float buffer and change that in place, or if this is in a library, use another layer"
        )


def check_evaluation(module: nn.Module, script: nn.Module, inputs: Inputs) -> None:
    first, second = (try_once(module.eval(), inputs, seed) for seed in (0, 1))
    if first.buffers:
        raise InputError(f"it changes {', '.join(first.buffers)} in evaluation mode; do so only `if self.training`")
    if not all(output.isfinite().all() for output in first.outputs):
        raise InputError("its output for the example is not finite")
    if not all(map(torch.equal, first.outputs, second.outputs)):
        raise InputError("it is random in evaluation mode; F.dropout, for one, needs training=self.training")
    if not are_close(try_once(script.eval(), inputs).outputs, first.outputs):
        raise InputError("in evaluation mode its TorchScript gives other outputs than it does in Python")


def check_training(module: nn.Module, script: nn.Module, inputs: Inputs) -> None:
    """The script's parts take the modes that `module.train()` gives them, as they will in the program."""
    modes = {name: part.training for name, part in module.train().named_modules(remove_duplicate=False)}
    for name, part in script.named_modules():
        part.training = modes.get(name, True)
    wanted, found = (try_once(each, inputs, backward=True) for each in (module, script))
    kept = module.state_dict()
    for name, buffer in wanted.buffers.items():
        if not name.endswith("num_batches_tracked") and not (name in kept and buffer.is_floating_point()):
            raise InputError(f"training changes {name}, which must then be a float buffer in the state dict")
    for what, ours, theirs in (
        ("outputs", found.outputs, wanted.outputs),
        ("gradients", found.gradients, wanted.gradients),
        ("buffers", found.buffers.values(), wanted.buffers.values()),
    ):
        if not are_close(ours, theirs):
            raise InputError(f"in training mode its TorchScript gives other {what} than it does in Python")


def check_padding(module: nn.Module, batch: GraphBatch) -> None:
    """Dropout draws by the shape, so training is checked by its gradients, and evaluation with more padding."""
    real = batch.graphs - 1
    nodes = batch.nodes.clone().requires_grad_()
    [output] = as_tensors(module.train()(batch._replace(nodes=nodes)))
    [gradient] = torch.autograd.grad((output[:real] * torch.randn_like(output[:real])).sum(), nodes)
    few, many = (try_once(module.eval(), (each,)).outputs[0][:real] for each in (batch, padded(batch, 7)))
    if gradient[~batch.node_mask].any() or not are_close([many], [few]):
        raise InputError(
            "padding reaches the outputs of real graphs. In place of BatchNorm1d, use LayerNorm, "
            "or after the layer `lockstep.NodeNorm(width)(x, batch.node_mask)`"
        )


def check_other_size(module: nn.Module, images: torch.Tensor) -> None:
    try:
        try_once(module.eval(), (nn.functional.pad(images[:1], (0, 32, 0, 64)),))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"a backbone must take images of any size, but: {last_line(error)}") from None
