"""Takes a trained classifier to ONNX, and classifies images with that file alone: to_onnx.py RUN OUT.onnx IMAGE ...

It needs onnxscript, onnxruntime, and torchvision or timm, whichever has the network.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import lockstep
import onnxruntime
import torch
import torchvision
from PIL import Image, ImageOps
from torch import nn
from torchvision.transforms import v2


def build(facts: dict[str, Any]) -> nn.Module:
    options, classes, size = facts["model"], len(facts["classes"]), facts["preprocessing"]["image_size"]
    if options["name"] == "timm":
        import timm

        sized = {"img_size": size} if timm.get_pretrained_cfg(options["timm"]).fixed_input_size else {}
        model: nn.Module = timm.create_model(options["timm"], num_classes=classes, exportable=True, **sized)
        return model
    if options["name"] not in torchvision.models.list_models() or options.get("width", 64) != 64:
        sys.exit(f"torchvision lacks this {options['name']}; have `build` return your own module of it")
    model = torchvision.models.get_model(options["name"], num_classes=classes)
    if options.get("stem") == "small":
        model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, 1, 1, bias=False), nn.Identity()
    return model


def to_onnx(run: Path, out: Path) -> dict[str, Any]:
    """Returns the class names and the preprocessing."""
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder) / "weights.pth"
        facts: dict[str, Any] = json.loads(lockstep.export(run, weights).read_text())
        model, size = build(facts), facts["preprocessing"]["image_size"]
        model.load_state_dict(torch.load(weights))
    example, any_count = torch.zeros(2, 3, size, size), [{0: torch.export.Dim.DYNAMIC}]
    torch.onnx.export(
        model.eval(),
        (example,),
        out,
        input_names=["images"],
        dynamic_shapes=any_count,
        external_data=False,
        verbose=False,
    )
    return facts


def probabilities(onnx: Path, facts: dict[str, Any], paths: list[Path]) -> torch.Tensor:
    how = facts["preprocessing"]
    resize = v2.Resize(int(how["image_size"] / how["crop_fraction"]))
    to_floats = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(how["mean"], how["std"])]
    prepare = v2.Compose([resize, v2.CenterCrop(how["image_size"]), *to_floats])
    images = torch.stack([prepare(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) for path in paths])
    logits = torch.from_numpy(onnxruntime.InferenceSession(onnx).run(None, {"images": images.numpy()})[0])
    return logits.sigmoid() if facts["multi_label"] else logits.softmax(1)


if __name__ == "__main__":
    run, out, *paths = map(Path, sys.argv[1:])
    facts = to_onnx(run, out)
    for path, row in zip(paths, probabilities(out, facts, paths) if paths else [], strict=True):
        print(f"{path}: {facts['classes'][row.argmax()]} ({row.max():.4f})")
