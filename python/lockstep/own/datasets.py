"""Stores the data that a user has in Python as a folder of .npy files, which the program maps into memory."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch.utils._pytree import TreeSpec, tree_flatten_with_path, tree_unflatten
from torch.utils.data import DataLoader, IterableDataset

from lockstep.calls import call
from lockstep.errors import InputError
from lockstep.own.subject import Tensors

Array = np.ndarray[Any, Any]
Fields = dict[str, Array]

INPUTS_FOLDER = "lockstep-inputs"


@dataclass(frozen=True)
class Layout:
    """How the fields of a sample are put together: as a dict, a tuple or one tensor."""

    names: tuple[str, ...]
    structure: TreeSpec

    def as_batch(self, fields: Tensors) -> object:
        """A field of text is None in a batch."""
        return tree_unflatten([fields.get(name) for name in self.names], self.structure)


def as_array(value: Any, name: str) -> Array:  # noqa: ANN401
    if isinstance(value, torch.Tensor):
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"the rows of {name} differ in their shapes; pad them to one, and add a mask") from None

    # Dates, and text with gaps, do not reach the model. They may still name a sample's group.
    if array.dtype.kind in "MS" or (
        array.dtype.kind == "O" and any(isinstance(item, str | date) for item in array.flat)
    ):
        return array.astype(str)
    if array.dtype.kind not in "biufU":
        kind = type(array.flat[0]).__name__ if array.size else array.dtype
        raise InputError(f"{name} holds a {kind}, where real numbers or text are needed, or a dict or a tuple of those")
    if array.dtype.kind != "f":
        return array
    return array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)


def as_plain(value: Any) -> Any:  # noqa: ANN401
    """Any kind of mapping becomes a dict, and so does a pandas table."""
    return dict(value.items()) if isinstance(value, Mapping) or hasattr(value, "columns") else value


def fields_of(value: object) -> tuple[Layout, Fields]:
    """The arrays in a sample, or in data that is given whole. A list of numbers is one array."""

    def is_array(item: object) -> bool:
        return isinstance(item, list) and (not item or isinstance(item[0], int | float | str | list | np.generic))

    leaves, structure = tree_flatten_with_path(as_plain(value), is_leaf=is_array)
    fields = {}
    for path, leaf in leaves:
        steps = [str(getattr(step, "key", getattr(step, "name", f"item_{getattr(step, 'idx', 0)}"))) for step in path]
        name = re.sub(r"\W", "_", "_".join(steps)) or "input"
        if name in fields:
            raise InputError(f"two fields would both be stored as {name}; rename one")
        fields[name] = as_array(leaf, name)
    return Layout(tuple(fields), structure), fields


def write_arrays(data: object, folder: Path) -> Layout:
    layout, fields = fields_of(data)
    lengths = {name: len(array) if array.ndim else None for name, array in fields.items()}
    if len(set(lengths.values())) != 1 or not all(lengths.values()):
        raise InputError(f"each array needs a row for each sample, but their lengths are {lengths}")

    for name, array in fields.items():
        np.save(folder / f"{name}.npy", np.ascontiguousarray(array))
    return layout


def checked_samples(dataset: Any) -> Iterator[Fields]:  # noqa: ANN401
    """Each sample's fields. Some are read twice, to see that they stay the same."""
    first = fields_of(dataset[0])[1]
    read_twice = set(np.linspace(0, len(dataset) - 1, 64).astype(int))

    for index in range(len(dataset)):
        fields = fields_of(dataset[index])[1]
        if fields.keys() != first.keys():
            raise InputError(f"sample {index} has the fields {', '.join(fields)}, but sample 0 has {', '.join(first)}")

        for name, array in fields.items():
            if array.shape != first[name].shape:
                raise InputError(
                    f"{name} has the shape {list(array.shape)} in sample {index}, but {list(first[name].shape)} in "
                    "sample 0; pad or resize all samples to one shape. Pass whole arrays as a tuple, and not as a list"
                )
            if array.dtype.kind != first[name].dtype.kind or (
                array.dtype.kind != "U" and array.itemsize > first[name].itemsize
            ):
                raise InputError(f"{name} holds {array.dtype} in sample {index}, but {first[name].dtype} in sample 0")

        if index in read_twice:
            again = fields_of(dataset[index])[1]
            for name in (name for name, array in fields.items() if array.tobytes() != again[name].tobytes()):
                raise InputError(
                    f"{type(dataset).__name__} gives another {name} each time that sample {index} is read. "
                    "lockstep reads each sample once, so random augmentation would be frozen. Take it out of the "
                    "dataset, and do it in the loss with torch functions, `if model.training`"
                )
        yield fields


def write_dataset(dataset: Any, folder: Path) -> Layout:  # noqa: ANN401
    """Writes a sample at a time, so that the data need not fit in memory."""
    if len(dataset) == 0:
        raise InputError("it has no samples")

    layout, first = fields_of(dataset[0])
    texts: dict[str, list[Array]] = {name: [] for name, array in first.items() if array.dtype.kind == "U"}
    with ExitStack() as open_files:
        files = {
            name: open_files.enter_context((folder / f"{name}.npy").open("wb")) for name in first if name not in texts
        }
        for name, file in files.items():
            header = {
                "descr": first[name].dtype.str,
                "fortran_order": False,
                "shape": (len(dataset), *first[name].shape),
            }
            np.lib.format.write_array_header_1_0(file, header)

        for fields in checked_samples(dataset):
            for name, file in files.items():
                file.write(fields[name].astype(first[name].dtype, copy=False).tobytes())
            for name, items in texts.items():
                items.append(fields[name])

    for name, items in texts.items():
        np.save(folder / f"{name}.npy", np.stack(items))
    return layout


def digest_of(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def store(data: Any, inputs: Path) -> tuple[Path, Layout | None]:  # noqa: ANN401
    """Returns a path that holds the data. Unless it is a path already, that is a folder in `inputs`.

    The folder is named after its contents, so runs on the same data share it, and changed data never replaces it.
    """
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser().absolute(), None
    if isinstance(data, DataLoader):
        raise InputError("this is a DataLoader; pass its `.dataset`, and set train__batch_size")
    is_whole = isinstance(as_plain(data), dict | tuple | np.ndarray | torch.Tensor)
    if not is_whole and (
        isinstance(data, IterableDataset) or not hasattr(data, "__getitem__") or not hasattr(data, "__len__")
    ):
        raise InputError(
            f"this is a {type(data).__name__}; pass a dict of arrays, a path, or a Dataset that has a length"
        )

    inputs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=inputs, prefix=".partial-") as scratch:
        made = Path(scratch, "data")
        made.mkdir(mode=0o700)
        layout = write_arrays(data, made) if is_whole else write_dataset(data, made)

        folder = (inputs / digest_of(made)).absolute()
        if folder.exists() and digest_of(folder) != folder.name:
            folder.rename(Path(scratch, "damaged"))
        if not folder.exists():
            made.rename(folder)
    return folder, layout


def read_examples(path: Path, names: Sequence[str]) -> Tensors:
    """Some training samples, spread over the data, in the types that the program can give the model.

    `names` are those of the arrays, if they are known. No part of one is then taken for the name of a split.
    """
    with tempfile.TemporaryDirectory() as folder:
        call("sample-arrays", [str(path), f"{folder}/examples", *names])
        return {name: tensor.clone() for name, tensor in load_file(f"{folder}/examples").items()}
