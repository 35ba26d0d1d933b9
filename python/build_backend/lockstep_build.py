"""The build backend: scikit-build-core, told which torch to build against, to fetch nvcc for, and to pin."""

import os
import re
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from installed_torch import Torch, find_torch
from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist, prepare_metadata_for_build_wheel

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

Settings = dict[str, str | list[str]] | None

OLDEST_TORCH = (2, 11)
ANY_TORCH = "torch>={}.{}".format(*OLDEST_TORCH)


def dependency_group(name: str) -> list[str]:
    return list(tomllib.loads(Path("pyproject.toml").read_text())["dependency-groups"][name])


def refuse_if_too_old(torch: Torch) -> None:
    if tuple(int(number) for number in re.findall(r"\d+", torch.release)[:2]) < OLDEST_TORCH:
        sys.exit(
            f"error: {torch.folder.parent} has torch {torch.release}, which is too old for lockstep, so run "
            f"`pip install '{ANY_TORCH}'` first or give lockstep an environment of its own."
        )


def torch_to_build_against() -> Torch:
    torch = find_torch()
    if torch is None:
        sys.exit(f"error: a build without isolation needs torch, so run `pip install '{ANY_TORCH}'` first.")
    refuse_if_too_old(torch)
    return torch


def cuda_compiler(torch: Torch) -> list[str]:
    """The parts of torch's CUDA release that torch does not bring. For CUDA 12 these hold headers, but no nvcc."""
    if not torch.cuda:
        return []
    parts = "nvcc,cccl" if torch.cuda.startswith("12.") else "nvcc,cccl,crt,nvvm"
    return [f"cuda-toolkit[{parts}]=={torch.cuda}.*"]


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    """An installed torch is used where it lies. Without one, the build gets the release that the tests run on."""
    tools = build.get_requires_for_build_wheel(config_settings)
    torch = find_torch()
    if torch is None:
        return [*tools, *dependency_group("torch")]
    refuse_if_too_old(torch)
    return [*tools, *cuda_compiler(torch)]


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    os.environ["LOCKSTEP_TORCH"] = str(torch_to_build_against().folder)  # For cmake/Torch.cmake.
    return build.build_wheel(wheel_directory, config_settings, metadata_directory)


class Dependencies:
    """Fills in `project.dependencies`. A wheel needs the very release that it was built against."""

    def build_state(self, state: str) -> None:
        self.is_source = state == "sdist"

    def dynamic_metadata(self, _settings: Mapping[str, Any], _project: Mapping[str, Any]) -> dict[str, list[str]]:
        torch = ANY_TORCH if self.is_source else f"torch=={torch_to_build_against().release}"
        return {"dependencies": [torch, *dependency_group("run")]}

    def dynamic_wheel(self, _settings: Mapping[str, Any]) -> dict[str, bool]:
        return {"dependencies": True}
