"""Configs in the formats of the trainers that `convert` reads."""

from program import REPOSITORY

FOLDER = REPOSITORY / "tests/foreign"
CVNETS = (FOLDER / "cvnets.yaml").read_text()
HOROVOD = (FOLDER / "horovod.yaml").read_text()
XRAY = (FOLDER / "horovod-x-rays.yaml").read_text()
HOVER_NEXT = (FOLDER / "hover-next.toml").read_text()
RAY_DETR = (FOLDER / "ray-detr.json").read_text()
