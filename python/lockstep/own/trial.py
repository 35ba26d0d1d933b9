"""Has the native program run a program on test cases. src/program/trial.cpp is the other side."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from lockstep.calls import call
from lockstep.own.eager import first_difference
from lockstep.own.program_file import ProgramFile
from lockstep.own.subject import Case, Tensors


@dataclass(frozen=True, eq=False)
class Expectation:
    """What PyTorch gives for a case, in one mode."""

    case: Case
    training: bool
    sketches: Tensors


@dataclass(frozen=True)
class Outcome:
    problems: dict[Expectation, str]  # How the program falls short of some expectations.
    takes_kernels: bool  # Whether it also works with channels-last images and with our kernels.


def run_trial(program: ProgramFile, expectations: list[Expectation]) -> Outcome:
    numbered = {str(number): expectation for number, expectation in enumerate(expectations)}
    plan = {"threads": torch.get_num_threads(), "training": {key: each.training for key, each in numbered.items()}}
    inputs = {
        f"{key}/{name}": tensor.contiguous().clone()
        for key, each in numbered.items()
        for name, tensor in each.case.inputs.items()
    }

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "program.pt").write_bytes(program.to_bytes())
        (folder / "cases.json").write_text(json.dumps(plan))
        save_file(inputs, folder / "cases.safetensors")

        answer = call("try-program", [name])
        results = {key: tensor.clone() for key, tensor in load_file(folder / "results.safetensors").items()}

    problems = {}
    for key, expectation in numbered.items():
        found = {name.removeprefix(f"{key}/"): sketch for name, sketch in results.items() if name.startswith(f"{key}/")}
        if key in answer["errors"]:
            problems[expectation] = f"fails: {answer['errors'][key].strip().splitlines()[0]}"
        elif difference := first_difference(found, expectation.sketches):
            problems[expectation] = f"gives another {difference} than the module does"
    return Outcome(problems, answer["takes_kernels"])
