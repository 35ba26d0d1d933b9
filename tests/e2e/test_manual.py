"""The commands, code and configs of the README and the docs, on tiny data under the names that they use."""

import functools
import re
import shlex
import shutil

import lockstep
import numpy as np
import pytest
import tifffile
from areas import save_scenes, tiny_unet
from boxes import TINY_DETR, put, save_coco, scenes
from cells import draw, save_tiles, tiny_hover
from chemistry import save_table
from foreign_configs import CVNETS, HOVER_NEXT, RAY_DETR
from images import save_listed
from microscope import five_channels, save_classes, save_dicom
from PIL import Image
from program import REPOSITORY, refusal, run

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
SHORT = {"train.duration": "2 steps", "train.batch_size": 4, "train.threads": 1, "model.pretrained": False}
SMALL = {
    "task=detection": {"model": TINY_DETR},
    "nuclei.yaml": {"model": tiny_hover("")["model"], "eval.metric": "loss"},
    "segmentation.yaml": {"model": tiny_unet("")["model"]},
}


def blocks(page):
    """The language and the text of each, and the last file that was named before it."""
    text = page.read_text()
    for block in re.finditer(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        named = re.search(r"`(\w+\.yaml)`:\s*$", text[: block.start()])
        yield block[1], block[2], named[1] if named else "fragment.yaml"


def save_stack(path, image):
    names = ["DAPI", "GFP", "RFP", "Mito", "Cy5"]
    tifffile.imwrite(
        path, np.stack([image.T, image.T // 2]), ome=True, metadata={"axes": "ZCYX", "Channel": {"Name": names}}
    )


def save_ct_slice(path, image):
    save_dicom(path, image[..., 4].copy(), Modality="CT", RescaleSlope=1, RescaleIntercept=-1024)


def save_data(folder):
    shutil.copytree(
        save_classes(folder / "screen", five_channels, save_stack, train=20) / "train/a", folder / "new-screen"
    )
    save_classes(folder / "ct-slices", five_channels, save_ct_slice, ".dcm", train=20)
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (50, 72, 72, 3), np.uint8)):
        put(folder / f"photos/kind-{number % 5}/{number}.png", pixels)
    shutil.copytree(folder / "photos/kind-0", folder / "new-photos")
    shutil.copytree(folder / "new-photos", folder / "new-cells")
    save_listed(folder / "wells/labels.csv", "confluence,cells", [f"{k / 12},{k % 5}" for k in range(12)])
    shutil.copytree(folder / "wells/images", folder / "new-wells")
    save_coco(folder / "cells", train=list(scenes(6)), val=list(scenes(3, 1)))
    save_tiles(folder / "tiles", train=4, val=2)
    save_scenes(folder / "sections", train=4, val=2)
    Image.fromarray(draw(96, 96)[0]).save(folder / "slide.tif")
    save_table(folder / "assays.csv", "logp")
    save_table(folder / "candidates.csv")
    for name, text in {"theirs.yaml": CVNETS, "params.toml": HOVER_NEXT, "hyperparmeters.json": RAY_DETR}.items():
        put(folder / name, text)


def run_line(line):
    words = shlex.split(line.partition(">")[0].replace("step-900", "step-2"), comments=True)[1:]
    changes = (
        SHORT | next((SMALL[word] for word in words if word in SMALL), {})
        if words[0] in ("train", "check", "crossval")
        else {}
    )
    changes |= {"train.duration": "3 steps"} if "--from" in words else {}
    run(*[word for word in words if word.partition("=")[0] not in changes], changes)


def test_the_manual_runs(tmp_path, monkeypatch):
    """What needs a cluster or a tracker is in tests/cluster."""
    save_data(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lockstep, "train", functools.partial(lockstep.train, **SHORT), raising=False)
    base = {"task": "classification", "data.path": "photos", "model.name": "resnet18"}
    for language, text, name in (block for page in PAGES for block in blocks(page)):
        if language == "yaml" and "apiVersion" not in text:
            run("check", put(tmp_path / name, text), {} if "task:" in text else base, {"model.pretrained": False})
        elif language == "python":
            exec(text, {})
        elif language == "sh":
            for line in re.findall(r"^lockstep (?!.*--upload).*", text, re.MULTILINE):
                run_line(line)
    made = [
        "results/photos/predictions.csv",
        "results/wells/predictions.csv",
        "results/cells/detections.json",
        "results/slide.nuclei/nuclei.geojson",
        "results/areas/slide.segmentation/mask.geojson",
        "results/ages/output.npy",
        "curves.png",
    ]
    assert [name for name in [*made, "flowers.pth", "runs/regnet", "runs/net"] if not (tmp_path / name).exists()] == []


@pytest.mark.quick
def test_the_listed_flags_exist():
    usage = next(blocks(REPOSITORY / "docs/running.md"))[1].splitlines()
    assert {line.split()[1] for line in usage} == set(re.findall(r"^  (\w+)  ", run("--help").stdout, re.MULTILINE))
    for line in usage:
        told = run(line.split()[1], "--help").stdout
        assert [flag for flag in re.findall(r"--[\w-]+", line) if flag not in told] == []


@pytest.mark.quick
def test_the_option_reference_is_current():
    assert (REPOSITORY / "docs/options.md").read_text() == run("options", "--markdown").stdout


@pytest.mark.quick
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}, name


@pytest.mark.quick
@pytest.mark.parametrize("example", sorted(REPOSITORY.glob("examples/*.yaml")), ids=lambda path: path.name)
def test_an_example_lacks_only_its_data(tmp_path, example):
    said = refusal("check", example, {"data.path": tmp_path / "absent", "model.pretrained": False})
    assert len(said.splitlines()) == 1 and "absent" in said
