"""The wheel and the git URL, each in an empty environment outside the checkout."""

import os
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
from program import REPOSITORY, command, summary

UV = Path(sys.executable).with_name("uv")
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
    subprocess.run(
        [environment / "bin/python", "-c", "import lockstep; lockstep.Run('runs/graph').plot()"], check=True, cwd=folder
    )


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
