"""The program's commands. An override is `optimizer={"lr": 0.1}`, `optimizer__lr=0.1` or `**{"optimizer.lr": 0.1}`."""

import csv
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lockstep.calls import Pathlike, as_flags, as_overrides, call
from lockstep.runs import Run, Weights

Config = Pathlike | Mapping[str, object]
Device = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True)
class Sweep:
    """The outcome of a sweep."""

    path: Path
    status: str
    best: Run | None
    """The best trial, if any has a score."""
    best_values: dict[str, Any]
    """The values that the sweep chose for that trial."""

    @property
    def trials(self) -> list[dict[str, str]]:
        """The rows of trials.csv."""
        with (self.path / "trials.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))


@dataclass(frozen=True)
class CrossValidation:
    """The outcome of a cross-validation. As a model, it is the ensemble of its folds."""

    path: Path
    status: str
    summary: dict[str, Any]
    """Once it is finished: the `mean` and `std` over the `folds`, and the `metrics` and `intervals` of all samples."""

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def runs(self) -> list[Run]:
        """The run of each fold, once it is finished."""
        return [Run(self.path / f"fold{fold['fold']}") for fold in self.summary.get("folds", [])]


def as_path(path: Pathlike) -> str:
    """The path as an argument that the program cannot mistake for a flag or for KEY=VALUE."""
    text = os.fspath(path)
    return f"./{text}" if text.startswith("-") or "=" in text.partition("/")[0] else text


@contextmanager
def as_paths(data: Any, out: Pathlike | None) -> Iterator[list[str]]:  # noqa: ANN401
    """The paths of some data. Arrays and Datasets, which a model from `fit` takes, are first stored as files."""
    items = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(item, str | os.PathLike) for item in items):
        yield [as_path(item) for item in items]
        return

    from lockstep.own import datasets

    # A folder of results knows its inputs by their path, so with `out` the same data must get the same path.
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Path(out).absolute().parent / datasets.INPUTS_FOLDER if out else Path(scratch)
        yield [str(datasets.store(data, inputs)[0])]


def config_words(config: Config, overrides: Mapping[str, object]) -> list[str]:
    if isinstance(config, Mapping):
        return as_overrides(config, overrides)
    return [as_path(config), *as_overrides(overrides)]


def train(
    config: Config,
    *,
    out: Pathlike | None = None,
    ranks: int | None = None,
    device: Device = "auto",
    from_checkpoint: Pathlike | None = None,
    overwrite: bool = False,
    **overrides: object,
) -> Run:
    """Trains, or resumes the run in `out`. Paths in a dict are relative to the working directory."""
    origin = {"from": from_checkpoint and as_path(from_checkpoint)}  # `from` cannot be a keyword argument.
    flags = as_flags(out=out and as_path(out), ranks=ranks, device=device, overwrite=overwrite, **origin)
    return Run(call("train", [*config_words(config, overrides), *flags, "--supervised"])["run"])


def cross_validate(
    config: Config,
    *,
    folds: int | None = None,
    out: Pathlike | None = None,
    resamples: int | None = None,
    confidence: float | None = None,
    ranks: int | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    **overrides: object,
) -> CrossValidation:
    """Trains and scores a model for each fold, or resumes the cross-validation in `out`."""
    flags = as_flags(folds=folds, out=out and as_path(out), ranks=ranks, device=device, overwrite=overwrite)
    flags += as_flags(resamples=resamples, confidence=confidence)
    summary = call("crossval", [*config_words(config, overrides), *flags, "--supervised"])
    return CrossValidation(path=Path(summary.pop("folder")).absolute(), status=summary["status"], summary=summary)


def check(config: Config, *, device: Device = "auto", quick: bool = False, **overrides: object) -> dict[str, Any]:
    """Reads the config and all data, and returns what it found.

    Unless `quick`, that includes the "duplicates" among the images, and an "estimate" of the run's time and memory.
    """
    return call("check", [*config_words(config, overrides), *as_flags(device=device, quick=quick)])


def evaluate(
    model: Pathlike,
    *,
    split: Literal["train", "val", "test"] | None = None,
    data: object = None,
    out: Pathlike | None = None,
    intervals: bool = False,
    resamples: int | None = None,
    confidence: float | None = None,
    weights: Weights | None = None,
    ranks: int | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    **overrides: object,
) -> dict[str, Any]:
    """The metrics on a split of the model's own data, or on all of `data`.

    With `intervals`, `resamples` or `confidence`, their confidence intervals stand under the key "intervals".
    """
    intervals = intervals or bool(resamples) or confidence is not None
    flags = as_flags(
        split=split, weights=weights, ranks=ranks, device=device, overwrite=overwrite, out=out and as_path(out)
    )
    flags += as_flags(resamples=resamples if intervals or out else 0, confidence=confidence)
    with as_paths([] if data is None else data, out) as paths:
        flags += [f"--data={path}" for path in paths]
        result = call("eval", [as_path(model), *as_overrides(overrides), *flags])
    return dict(result["metrics"]) | ({"intervals": result.get("intervals", {})} if intervals else {})


def predict(
    model: Pathlike,
    inputs: object,
    *,
    out: Pathlike,
    ensemble: Sequence[Pathlike] = (),
    embeddings: bool = False,
    weights: Weights | None = None,
    ranks: int | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    **overrides: object,
) -> Path:
    """Writes the task's result files into `out`, and returns the path of the main one.

    `inputs` is a path or several. For a model from `fit`, it may also be data in any form that `fit` takes.
    With `embeddings`, `out` also gets embeddings.npy, which has a row for each row of the table.
    """
    flags = as_flags(
        out=as_path(out), embeddings=embeddings, weights=weights, ranks=ranks, device=device, overwrite=overwrite
    )
    flags += [f"--ensemble={as_path(member)}" for member in ensemble]
    with as_paths(list(inputs) if isinstance(inputs, Iterator | Set) else inputs, out) as paths:
        return Path(call("predict", [as_path(model), *paths, *as_overrides(overrides), *flags])["predictions"])


def export(
    model: Pathlike, out: Pathlike, *, weights: Weights | None = None, backbone: bool = False, overwrite: bool = False
) -> Path:
    """Writes a plain state dict, and returns the path of the description beside it."""
    flags = as_flags(out=as_path(out), weights=weights, backbone=backbone, overwrite=overwrite)
    return Path(call("export", [as_path(model), *flags])["description"])


def sweep(
    config: Config,
    *,
    out: Pathlike | None = None,
    engine: Literal["local", "ray"] = "local",
    device: Device = "auto",
    retry_failed: bool = False,
    **overrides: object,
) -> Sweep:
    """Runs the config's `sweep` section, or continues the sweep in `out`."""
    if isinstance(config, Mapping):
        # The sweep's keys go last, since an override that follows the space would count as a change to it.
        config = dict(sorted(config.items(), key=lambda item: item[0].startswith("sweep")))

    flags = as_flags(out=out and as_path(out), engine=engine, device=device, retry_failed=retry_failed)
    result = call("sweep", [*config_words(config, overrides), *flags, "--supervised"])

    best = result["best"]
    return Sweep(
        path=Path(result["sweep"]).absolute(),
        status=result["status"],
        best=Run(best["run"]) if best else None,
        best_values=best["values"] if best else {},
    )
