"""Compiles a user's module to TorchScript, checks it, and stores it with the facts that the program needs."""

import copy
import io
import json
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lockstep.calls import Pathlike
from lockstep.errors import InputError
from lockstep.own import checks
from lockstep.own.facts import describe
from lockstep.own.graphs import GraphBatch
from lockstep.own.passes import Inputs, last_line

Example = Tensor | GraphBatch | tuple[Tensor, Tensor]
GRAPH_HINT = (
    f"\n\nAnnotate `batch: lockstep.GraphBatch`; its fields are {', '.join(GraphBatch._fields)}. "
    "docs/own-models.md says which layers of PyTorch Geometric work."
)


def on_host(value: Any) -> Any:  # noqa: ANN401
    if not isinstance(value, Tensor):
        return value
    return value.detach().to("cpu", torch.float32 if value.is_floating_point() else value.dtype)


def inputs_of(example: Example) -> Inputs:
    """The arguments to run the module with, on the CPU and in float32."""
    if isinstance(example, GraphBatch):
        return (GraphBatch(*map(on_host, example)),)

    items = tuple(map(on_host, example if isinstance(example, tuple | list) else (example,)))
    if len(items) not in (1, 2) or not all(isinstance(item, Tensor) for item in items):
        raise InputError("the example must be images, (outputs, targets) for a loss, or lockstep.example_graphs()")
    if len(items) == 2 or items[0].dim() != 4:
        return items

    # Only the images' shape is used, since zeros would hide faults. Batch norm needs two of them.
    return (torch.randn(2, *items[0].shape[1:]),)


def to_bytes(script: torch.jit.ScriptModule, facts: dict[str, Any]) -> bytes:
    stream = io.BytesIO()
    torch.jit.save(script, stream, {"lockstep.json": json.dumps(facts)})
    return stream.getvalue()


def scriptable_copy(original: nn.Module) -> nn.Module:
    module = copy.deepcopy(original).to("cpu", torch.float32)
    for part in module.modules():
        if isinstance(part, nn.modules.dropout._DropoutNd):
            part.p = float(part.p)  # TorchScript refuses Dropout(0).
    return module


def compile_and_reload(module: nn.Module, inputs: Inputs) -> tuple[torch.jit.ScriptModule, torch.jit.ScriptModule]:
    """The module's TorchScript, and a copy of that which has been saved and loaded as the program will load it."""
    try:
        script = torch.jit.script(module)
        return script, torch.jit.load(io.BytesIO(to_bytes(script, facts={})))  # type: ignore[no-untyped-call]
    except Exception as error:  # The compiler raises many kinds.
        torch.jit._recursive.concrete_type_store.type_store.clear()  # Or the next try meets half-compiled classes.
        hint = GRAPH_HINT if isinstance(inputs[0], GraphBatch) else ""
        raise InputError(f"TorchScript cannot compile it:\n{str(error).strip()[:1500]}{hint}") from None


def checked_script(original: nn.Module, example: Example, more_facts: dict[str, Any]) -> bytes:
    inputs = inputs_of(example)
    checks.check_parts(original)

    module = scriptable_copy(original)
    script, reloaded = compile_and_reload(module, inputs)
    checks.check_no_assignments(script)

    try:
        checks.check_evaluation(module, reloaded, inputs)
        checks.check_training(module, reloaded, inputs)
        facts = describe(module, script, inputs)
        if facts["role"] == "graph network":
            checks.check_padding(copy.deepcopy(module), inputs[0])
        if facts["role"] == "backbone":
            checks.check_other_size(module, inputs[0])
    except (RuntimeError, AssertionError, ValueError, TypeError, torch.jit.Error) as error:
        raise InputError(f"it fails on the example: {last_line(error)}") from error
    return to_bytes(script, facts | more_facts)


def script_bytes(module: nn.Module, example: Example, **more_facts: object) -> bytes:
    """The contents of the module's file. The module and the random generator are left as they were."""
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(), torch.enable_grad():
        warnings.filterwarnings("ignore", ".*torch.jit.*deprecated")
        torch.default_generator.manual_seed(0)
        return checked_script(module, example, more_facts)


def save_model(module: nn.Module, example: Example, path: Pathlike) -> Path:
    """Stores a model or a loss, with its present weights, for `model.name`, `model.backbone` or `loss`.

    The example is a batch of images [N, 3, H, W] for a classifier or a backbone, `example_graphs()` for a graph
    network, and (outputs, targets) for a loss. Raises InputError, with the reason, if the module would not train as it
    does in PyTorch.
    """
    target = Path(path)
    if not isinstance(module, nn.Module):
        raise InputError(f"this is a {type(module).__name__}; make it the `forward` of an nn.Module")
    if target.suffix != ".pt":
        raise InputError(f"{path}: the name must end in .pt, which is how a config tells it from a built-in model")

    try:
        contents = script_bytes(module, example)
    except InputError as error:
        raise InputError(f"cannot save this {type(module).__name__}: {error}") from error.__cause__

    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    partial.write_bytes(contents)
    return partial.replace(target)
