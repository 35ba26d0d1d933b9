"""The wheel, the git URL and builds against other torches, each in an environment of its own outside the checkout."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from boxes import save_coco, scenes, tiny_detr
from cells import save_tiles, tiny_hover
from chemistry import save_table
from chemistry import tiny as tiny_gine
from images import save_folders, save_listed, tiny
from measured import tiny_regression
from program import REPOSITORY, assert_same_run, command, summary, wait_for_checkpoint

UV = Path(sys.executable).with_name("uv")
CONDA = shutil.which("micromamba") or shutil.which("conda")
RUNTIMES = (
    "libc.",
    "libm.",
    "libdl.",
    "librt.",
    "libutil.",
    "libpthread.",
    "libresolv.",
    "libstdc++.",
    "libgcc_s.",
)


def install(folder, requirement, path=os.environ["PATH"]):
    subprocess.run([UV, "venv", "--python", sys.executable, folder], check=True)
    variables = os.environ | {"VIRTUAL_ENV": str(folder), "PATH": path}
    subprocess.run([UV, "pip", "install", requirement], check=True, env=variables, cwd=folder)
    return folder


def assert_trains_all_tasks(environment, folder):
    configs = [
        tiny(save_folders(folder / "photos", 30)),
        tiny_detr(save_coco(folder / "boxes", train=list(scenes(6)), val=list(scenes(3, 1)))),
        tiny_hover(save_tiles(folder / "tiles", train=4, val=2)),
        tiny_regression(save_listed(folder / "wells/labels.csv", "cells", range(12))),
        tiny_gine(save_table(folder / "set.csv", "weight")),
    ]
    for config in configs:
        words = command("train", config, {"train.duration": "2 steps", "train.batch_size": 4}, "--ranks", 2)[1:]
        subprocess.run([environment / "bin/lockstep", *words], check=True, cwd=folder, env={"HOME": str(folder)})
        assert summary(folder / "runs" / config["task"])["status"] == "finished"

    fit = "lockstep.fit(torch.nn.Linear(3, 3), torch.nn.MSELoss(), train=(torch.rand(20, 3),) * 2, ranks=2).plot()"
    subprocess.run([environment / "bin/python", "-c", f"import lockstep, torch; {fit}"], check=True, cwd=folder)


def assert_resumes_to_the_same_bits(environment, folder):
    config = tiny(save_folders(folder / "more_photos", 30)) | {"train.duration": "100 steps", "train.threads": 1}
    config |= {"train.batch_size": 4, "train.micro_batch_size": 2, "checkpoint.every": "5 steps"}
    train = [environment / "bin/lockstep", *command("train", config, "--out")[1:]]
    subprocess.run([*train, folder / "unbroken"], check=True)

    job = subprocess.Popen([*train, folder / "killed"], start_new_session=True)
    wait_for_checkpoint(job, folder / "killed", 5)
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()
    assert summary(folder / "killed")["status"] == "running"

    subprocess.run([*train, folder / "killed", "--ranks", "2"], check=True)
    assert_same_run(folder / "killed", folder / "unbroken")


def assert_pip_builds_against_the_installed_torch(environment, folder):
    """Returns what `lockstep --version` says."""
    python = environment / "bin/python"
    [version_file] = {path.resolve() for path in environment.glob("lib/*/site-packages/torch/version.py")}
    before = version_file.stat()
    subprocess.run([python, "-m", "pip", "install", REPOSITORY], check=True)
    assert (version_file.stat().st_ino, version_file.stat().st_mtime) == (before.st_ino, before.st_mtime)

    ask = "import importlib.metadata as m; print(m.version('torch').split('+')[0], m.requires('lockstep-torch')[0])"
    release, pin = subprocess.check_output([python, "-c", ask], text=True).split()
    version = subprocess.check_output([environment / "bin/lockstep", "--version"], text=True)
    assert pin == f"torch=={release}" and f"(torch {release}," in version

    assert_trains_all_tasks(environment, folder)
    assert_resumes_to_the_same_bits(environment, folder)
    return version


def test_the_wheel_needs_no_compiler_and_no_library_of_the_system(tmp_path):
    subprocess.run([REPOSITORY / "scripts/wheel"], check=True)
    wheel = max((REPOSITORY / "dist").glob("*manylinux*.whl"), key=os.path.getmtime)
    environment = install(tmp_path / "environment", wheel, path="")
    [packages] = environment.glob("lib/*/site-packages")
    linked = subprocess.check_output(["ldd", packages / "lockstep/bin/lockstep"], text=True).splitlines()
    outside = [line.split()[0] for line in linked if "=>" in line and str(environment) not in line]
    assert [name for name in outside if not name.startswith(RUNTIMES)] == []
    assert [*packages.glob("lockstep_torch.libs/libcuda*"), *packages.glob("lockstep_torch.libs/libnv*")] == []
    [licences] = packages.glob("lockstep_torch-*.dist-info/licenses/bundled")
    for library in ("librdkit", "libopenslide", "libprotozero", "libcli11"):
        assert "copyright" in next(licences.glob(f"{library}*")).read_text().lower()
    assert_trains_all_tasks(environment, tmp_path)


@pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="this is not a git checkout")
def test_the_last_commit_installs_from_a_git_url(tmp_path):
    assert_trains_all_tasks(install(tmp_path / "environment", f"git+{REPOSITORY.as_uri()}"), tmp_path)


def test_pip_builds_against_the_newest_torch(tmp_path):
    environment = install(tmp_path / "environment", "torch")
    subprocess.run([UV, "pip", "install", "--python", environment, "pip"], check=True)
    assert "with fused" in assert_pip_builds_against_the_installed_torch(environment, tmp_path)


@pytest.mark.skipif(not CONDA, reason="neither micromamba nor conda is installed")
def test_pip_builds_against_a_torch_without_cuda_from_conda(tmp_path):
    # Pillow brings conda's own libjpeg and libtiff, whose headers the build must not pick up.
    packages = ["pytorch-cpu", "python=3.13", "pip", "pillow"]
    create = [CONDA, "create", "--yes", "--override-channels", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", tmp_path / "environment", *packages], check=True)
    assert "CUDA none" in assert_pip_builds_against_the_installed_torch(tmp_path / "environment", tmp_path)
