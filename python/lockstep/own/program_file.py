"""The file that holds a program: a zip of its description and its tensors. docs/formats.md describes it."""

import hashlib
import io
import json
import zipfile
from dataclasses import dataclass
from typing import Any

import safetensors.torch

from lockstep.own.subject import Tensors

FORMAT = 2


@dataclass
class ProgramFile:
    facts: dict[str, Any]
    graphs: dict[str, list[dict[str, Any]]]  # For "train" and "eval". Those for special sizes come first.
    tensors: Tensors

    def fingerprint(self) -> str:
        """A hash of all that training does not set. It stays the same when a model is saved again, from any file."""

        def code_of(graph: dict[str, Any]) -> object:
            nodes = [{key: value for key, value in node.items() if key != "at"} for node in graph["nodes"]]
            return graph["state"], graph["inputs"], nodes, graph["outputs"]

        # A constant's name is a hash of its values.
        code = [code_of(graph) for graphs in self.graphs.values() for graph in graphs]
        shapes = {name: list(tensor.shape) for name, tensor in self.tensors.items()}
        return hashlib.sha256(json.dumps([code, shapes, self.facts["trained"]]).encode()).hexdigest()[:16]

    def to_bytes(self) -> bytes:
        description = {"format": FORMAT, **self.facts, "fingerprint": self.fingerprint(), "graphs": self.graphs}
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w") as archive:  # A bare ZipInfo has no date, so equal programs are equal files.
            archive.writestr(
                zipfile.ZipInfo("program.json"), json.dumps(description, allow_nan=False), zipfile.ZIP_DEFLATED
            )
            archive.writestr(zipfile.ZipInfo("tensors.safetensors"), safetensors.torch.save(self.tensors))
        return stream.getvalue()
