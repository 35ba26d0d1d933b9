"""Which torch a build chooses, what it fetches and pins, and what a wheel says to another. Nothing is compiled here."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import venv
from pathlib import Path

import pytest
import torch
from program import REPOSITORY, run

BACKEND = REPOSITORY / "python/build_backend"
UV = shutil.which("uv", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
GROUPS = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["dependency-groups"]

# A project that needs nothing from an index, and whose build stops as soon as it has looked for torch.
PROBE_PROJECT = '[build-system]\nrequires = []\nbuild-backend = "probe"\nbackend-path = ["."]\n'
PROBE = """
from installed_torch import find_torch

def get_requires_for_build_wheel(config_settings=None):
    torch = find_torch()
    raise SystemExit(f"found {torch and torch.release}")
"""


def save_torch(packages, release, cuda=None):
    (packages / "torch").mkdir(parents=True)
    (packages / "torch/__init__.py").touch()
    (packages / "torch/version.py").write_text(f"__version__ = {release!r}\ncuda: Optional[str] = {cuda!r}\n")
    return packages


def make_environment(folder, release=None):
    venv.create(folder, symlinks=True)
    if release:
        save_torch(next(folder.glob("lib/*/site-packages")), release)
    return folder


def call_backend(packages, code, status=0):
    """Runs code that uses the module `backend`, where the torch in `packages` hides the installed one."""
    done = subprocess.run(
        [sys.executable, "-c", f"import lockstep_build as backend; {code}"],
        env=os.environ | {"PYTHONPATH": f"{BACKEND}:{packages}"},
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stderr
    return done


def fetched_for_build(packages, before="pass"):
    listed = call_backend(packages, f"{before}; print(*backend.get_requires_for_build_wheel())").stdout.split()
    return [requirement for requirement in listed if not requirement.startswith(("cmake", "ninja"))]


def found_by(folder, *installer, **variables):
    """The release of torch that an isolated build finds, when that command installs a project."""
    project = folder / "project"
    project.mkdir()
    (project / "pyproject.toml").write_text(PROBE_PROJECT)
    (project / "probe.py").write_text(PROBE)
    shutil.copy(BACKEND / "installed_torch.py", project)

    variables = {"PATH": os.defpath, "HOME": folder} | variables
    done = subprocess.run(
        [*installer, "--no-index", project], env=variables, cwd=folder, capture_output=True, text=True
    )
    found = re.search(r"found (\S+)$", done.stderr, re.MULTILINE)
    assert found, done.stderr
    return found[1]


def assert_one_sentence(said):
    assert said.startswith("error: ") and said.count("\n") == 1 and ". " not in said


@pytest.mark.parametrize("release", ["2.13.1", None])
def test_an_isolated_build_by_pip_sees_the_torch_of_its_destination(tmp_path, release):
    environment = make_environment(tmp_path / "environment", release)
    assert found_by(tmp_path, sys.executable, "-m", "pip", "--python", environment, "install") == str(release)


def test_an_isolated_build_sees_a_torch_on_the_python_path(tmp_path):
    environment, module = make_environment(tmp_path / "environment"), save_torch(tmp_path / "module", "2.12.0")
    pip = [sys.executable, "-m", "pip", "--python", environment]
    assert found_by(tmp_path, *pip, "install", PYTHONPATH=module) == "2.12.0"


@pytest.mark.parametrize(
    ("arguments", "variable", "release"),
    [
        ([], None, "2.12.0"),
        ([], "VIRTUAL_ENV", "2.13.1"),
        ([], "UV_PYTHON", "2.13.1"),
        (["--python", "other"], None, "2.13.1"),
        (["--python=other/bin/python"], None, "2.13.1"),
        (["-p", "empty"], "VIRTUAL_ENV", "None"),
    ],
)
def test_an_isolated_build_by_uv_sees_the_torch_of_its_destination(tmp_path, arguments, variable, release):
    make_environment(tmp_path / ".venv", "2.12.0")
    make_environment(tmp_path / "empty")
    other = make_environment(tmp_path / "other", "2.13.1")
    assert found_by(tmp_path, UV, "pip", "install", *arguments, **({variable: other} if variable else {})) == release


@pytest.mark.quick
@pytest.mark.parametrize(
    ("release", "cuda", "fetched"),
    [
        ("2.16.0+cu132", "13.2", ["cuda-toolkit[nvcc,cccl,crt,nvvm]==13.2.*"]),
        ("2.11.0+cu128", "12.8", ["cuda-toolkit[nvcc,cccl]==12.8.*"]),
        ("2.12.1+cpu", None, []),
        ("3.0.0.dev20270101+cpu", None, []),
    ],
)
def test_a_build_fetches_only_the_compiler_of_the_installed_torchs_cuda(tmp_path, release, cuda, fetched):
    assert fetched_for_build(save_torch(tmp_path, release, cuda)) == fetched


def test_a_build_without_a_torch_fetches_the_one_of_a_checkout(tmp_path):
    fetched = fetched_for_build(tmp_path, before="backend.find_torch = lambda: None")
    assert fetched == GROUPS["torch"] and "torch==2.11.0" in fetched


@pytest.mark.quick
def test_the_wheel_pins_the_release_that_it_is_built_against(tmp_path):
    packages = save_torch(tmp_path / "packages", "2.14.1+cpu")
    call_backend(packages, f"backend.prepare_metadata_for_build_wheel({str(tmp_path)!r})")
    metadata = next(tmp_path.glob("*.dist-info/METADATA")).read_text()
    assert re.findall(r"^Requires-Dist: ([^;\n]+)$", metadata, re.MULTILINE) == ["torch==2.14.1", *GROUPS["run"]]


def test_the_source_archive_holds_the_backend_and_leaves_the_release_open(tmp_path):
    call_backend(tmp_path, f"backend.build_sdist({str(tmp_path)!r})")
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        files = {member.name.partition("/")[2]: member for member in archive}
        metadata = archive.extractfile(files["PKG-INFO"]).read().decode()
    assert "python/build_backend/lockstep_build.py" in files
    assert "Requires-Dist: torch>=2.11\n" in metadata and "dynamic: requires-dist\n" in metadata.lower()


@pytest.mark.parametrize("hook", ["get_requires_for_build_wheel", "prepare_metadata_for_build_wheel", "build_wheel"])
def test_an_old_torch_is_refused_in_one_sentence(tmp_path, hook):
    arguments = "" if hook.startswith("get") else repr(str(tmp_path))
    said = call_backend(save_torch(tmp_path, "2.9.1+cu128", "12.8"), f"backend.{hook}({arguments})", status=1).stderr
    assert_one_sentence(said)
    assert "torch 2.9.1, which is too old" in said and "pip install 'torch>=2.11'" in said


@pytest.mark.quick
@pytest.mark.parametrize(
    ("release", "cuda", "named"),
    [
        ("2.10.0", "13.0", "torch 2.10.0 for CUDA 13"),
        (str(torch.__version__), None, "without CUDA"),
        (str(torch.__version__), "11.8", "for CUDA 11"),
    ],
    ids=["release", "without_cuda", "another_cuda"],
)
def test_a_wheel_that_meets_another_torch_says_so_in_one_sentence(tmp_path, release, cuda, named):
    if release == torch.__version__ and not torch.version.cuda:
        pytest.skip("a build without CUDA runs on any torch of its release")

    variables = os.environ | {"PYTHONPATH": str(save_torch(tmp_path, release, cuda))}
    said = run("--version", afresh=True, status=1, env=variables).stderr
    assert_one_sentence(said)
    needed = f"torch {torch.__version__.partition('+')[0]} "
    assert f"built against {needed}" in said and f"{named}, so either install {needed}" in said
