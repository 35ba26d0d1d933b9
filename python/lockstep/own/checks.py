"""What a module must do in order to train exactly. Each check raises an InputError that gives the reason."""

from typing import Any

import torch
from torch import nn

from lockstep.errors import InputError
from lockstep.own.graphs import GraphBatch, padded
from lockstep.own.passes import Inputs, are_close, as_tensors, last_line, run_pass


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
    first = run_pass(module.eval(), inputs, seed=0)
    second = run_pass(module.eval(), inputs, seed=1)

    if first.changed_buffers:
        names = ", ".join(first.changed_buffers)
        raise InputError(f"it changes {names} in evaluation mode; do so only `if self.training`")
    if not all(output.isfinite().all() for output in first.outputs):
        raise InputError("its output for the example is not finite")
    if not all(map(torch.equal, first.outputs, second.outputs)):
        raise InputError("it is random in evaluation mode; F.dropout, for one, needs training=self.training")
    if not are_close(run_pass(script.eval(), inputs).outputs, first.outputs):
        raise InputError("in evaluation mode its TorchScript gives other outputs than it does in Python")


def check_training(module: nn.Module, script: nn.Module, inputs: Inputs) -> None:
    # The script's parts take the modes that `module.train()` gives them, as they will in the program.
    modes = {name: part.training for name, part in module.train().named_modules(remove_duplicate=False)}
    for name, part in script.named_modules():
        part.training = modes.get(name, True)

    wanted = run_pass(module, inputs, backward=True)
    found = run_pass(script, inputs, backward=True)

    state = module.state_dict()
    for name, buffer in wanted.changed_buffers.items():
        is_checkpointed = name in state and buffer.is_floating_point()
        if not is_checkpointed and not name.endswith("num_batches_tracked"):
            raise InputError(f"training changes {name}, which must then be a float buffer in the state dict")

    for what, ours, theirs in (
        ("outputs", found.outputs, wanted.outputs),
        ("gradients", found.gradients, wanted.gradients),
        ("buffers", found.changed_buffers.values(), wanted.changed_buffers.values()),
    ):
        if not are_close(ours, theirs):
            raise InputError(f"in training mode its TorchScript gives other {what} than it does in Python")


def check_padding(module: nn.Module, batch: GraphBatch) -> None:
    """The padding of a batch must not affect the outputs of its real graphs."""
    real = batch.graphs - 1

    # Dropout's draws depend on the shape, so in training the test is that no gradient reaches a padded node.
    nodes = batch.nodes.clone().requires_grad_()
    [output] = as_tensors(module.train()(batch._replace(nodes=nodes)))
    [gradient] = torch.autograd.grad((output[:real] * torch.randn_like(output[:real])).sum(), nodes)

    # In evaluation, more padding must change nothing.
    outputs = run_pass(module.eval(), (batch,)).outputs[0][:real]
    with_more_padding = run_pass(module.eval(), (padded(batch, count=7),)).outputs[0][:real]

    if gradient[~batch.node_mask].any() or not are_close([with_more_padding], [outputs]):
        raise InputError(
            "padding reaches the outputs of real graphs. In place of BatchNorm1d, use LayerNorm, "
            "or after the layer `lockstep.NodeNorm(width)(x, batch.node_mask)`"
        )


def check_other_size(module: nn.Module, images: torch.Tensor) -> None:
    larger = nn.functional.pad(images[:1], (0, 32, 0, 64))
    try:
        run_pass(module.eval(), (larger,))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"a backbone must take images of any size, but: {last_line(error)}") from None
