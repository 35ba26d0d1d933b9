"""`fit` and `save_task`: any model with any loss, on the user's own data."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from torch import nn

from lockstep import commands
from lockstep.calls import Pathlike, as_nested
from lockstep.errors import InputError
from lockstep.own import datasets
from lockstep.own.digits import Digits
from lockstep.own.exporting import exporting, make_program
from lockstep.own.program_file import ProgramFile
from lockstep.own.save import publish
from lockstep.own.task import Function, Functions, Task
from lockstep.runs import Run


def as_function(given: Any) -> Function:  # noqa: ANN401
    """One of PyTorch's own losses is applied to the model's output, in a batch of (input, target)."""
    if not isinstance(given, nn.modules.loss._Loss) and getattr(given, "__module__", "") != "torch.nn.functional":
        function: Function = given
        return function

    def criterion(model: nn.Module, batch: object) -> Any:  # noqa: ANN401
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise InputError(
                "one of PyTorch's losses needs samples that are pairs (input, target); or pass a function(model, batch)"
            )
        return given(model(batch[0]), batch[1])

    return criterion


def export_task(
    model: nn.Module, functions: Functions, splits: Mapping[str, object], inputs: Path
) -> tuple[ProgramFile, dict[str, Path]]:
    """Stores the data in `inputs`. Returns the program, and the config's `data` section."""
    if not isinstance(model, nn.Module):
        raise InputError(f"the model is a {type(model).__name__}, where an nn.Module is needed")

    stored = {}
    for split, data in splits.items():
        try:
            if data is not None or split == "train":
                stored[split] = datasets.store(data, inputs)
        except InputError as error:
            raise InputError(f"cannot use the data in `{split}`: {error}") from None

    path, layout = stored["train"]
    examples = datasets.read_examples(path, layout.names if layout else ())
    layout = layout or datasets.fields_of(examples)[0]
    try:
        examples = Digits(model, functions, layout).in_types_to_export(examples)
        with exporting(model) as lent:
            program = make_program(Task(lent, functions, layout, examples))
    except InputError as error:
        raise InputError(f"cannot train this {type(model).__name__}: {error}") from error.__cause__
    return program, {"path" if split == "train" else split: path for split, (path, _) in stored.items()}


def functions_of(loss: Function, metrics: Mapping[str, Function] | None, predict: Function | None) -> Functions:
    if not isinstance(metrics or {}, Mapping):
        raise InputError('give the metrics as a dict of functions, as in {"mae": mae}')
    return Functions(
        as_function(loss), {name: as_function(metric) for name, metric in (metrics or {}).items()}, predict
    )


def fit(
    model: nn.Module,
    loss: Function,
    *,
    train: object,
    val: object = None,
    test: object = None,
    metrics: Mapping[str, Function] | None = None,
    predict: Function | None = None,
    out: Pathlike | None = None,
    ranks: int | None = None,
    device: commands.Device = "auto",
    overwrite: bool = False,
    **overrides: object,
) -> Run:
    """Trains a copy of `model`, or resumes the run in `out`. The run's `state_dict()` has the trained weights.

    The loss, each metric and `predict` are called as `function(model, batch)`. The data is a dict or a tuple of arrays,
    a Dataset, or a path. docs/custom.md has the rules.
    """
    folder = Path(out or Path("runs", type(model).__name__.lower())).absolute()
    inputs = folder.parent / datasets.INPUTS_FOLDER
    program, data = export_task(
        model, functions_of(loss, metrics, predict), {"train": train, "val": val, "test": test}, inputs
    )

    # A run that is resumed keeps the file that it began with, and so the weights that it began from.
    file = inputs / f"{folder.name}-{program.fingerprint()}.pt"
    if overwrite or not file.exists() or not (folder / "run.json").exists():
        publish(file, program.to_bytes())

    config = {"task": "custom", "model": {"name": file}, "data": data}
    return commands.train(config, out=folder, ranks=ranks, device=device, overwrite=overwrite, **overrides)  # type: ignore[arg-type]


def save_task(
    model: nn.Module,
    loss: Function,
    path: Pathlike,
    *,
    train: object,
    val: object = None,
    test: object = None,
    metrics: Mapping[str, Function] | None = None,
    predict: Function | None = None,
    **overrides: object,
) -> Path:
    """Does what `fit` does before it trains, and writes a config for `lockstep train` and `lockstep sweep`.

    The program and any data from Python are stored beside the config, so their folder can move to another machine.
    """
    target = Path(path)
    if target.suffix not in (".yaml", ".yml"):
        raise InputError(f"{path}: the name of the config must end in .yaml")

    inputs = target.absolute().parent / datasets.INPUTS_FOLDER
    program, data = export_task(
        model, functions_of(loss, metrics, predict), {"train": train, "val": val, "test": test}, inputs
    )
    file = publish(target.with_suffix(".pt"), program.to_bytes())

    paths = {key: os.path.relpath(each, inputs.parent) if each.parent == inputs else each for key, each in data.items()}
    config = as_nested({"task": "custom", "model": {"name": file.name}, "data": paths}, overrides)
    return publish(target, yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode())
