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


def input_size(facts: dict[str, Any]) -> tuple[int, int]:
    """The height and the width."""
    how = facts["preprocessing"]
    return how["image_size"], how["image_width"]


def dilate(model: nn.Module, flags: list[bool]) -> None:
    """Has stages 2 to 4 of a ResNet dilate in place of striding. torchvision's own option fails on the smaller ones."""
    dilation = 1
    for number, dilated in enumerate([False] * (3 - len(flags)) + flags, start=2):
        before, dilation = dilation, dilation * (2 if dilated else 1)
        convolutions = [part for part in model.get_submodule(f"layer{number}").modules() if isinstance(part, nn.Conv2d)]
        wide = [part for part in convolutions if part.kernel_size == (3, 3)]
        for part in wide:
            part.dilation = part.padding = (before, before) if part is wide[0] else (dilation, dilation)
        for part in convolutions if dilated else []:
            part.stride = (1, 1)


def build(facts: dict[str, Any]) -> nn.Module:
    options, classes, size = facts["model"], len(facts["classes"]), input_size(facts)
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
    if "dilation" in options:
        dilate(model, options["dilation"])
    return model


def to_onnx(run: Path, out: Path) -> dict[str, Any]:
    """Returns the class names and the preprocessing."""
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder) / "weights.pth"
        facts: dict[str, Any] = json.loads(lockstep.export(run, weights).read_text())
        model = build(facts)
        model.load_state_dict(torch.load(weights))
    example, any_count = torch.zeros(2, 3, *input_size(facts)), [{0: torch.export.Dim.DYNAMIC}]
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


def prepare(path: Path, facts: dict[str, Any]) -> torch.Tensor:
    """Resizes an image until it just covers the input, over the crop fraction, and cuts out its middle."""
    how, (height, width) = facts["preprocessing"], input_size(facts)
    image = ImageOps.exif_transpose(Image.open(path))
    if how.get("scaling") != "8-bit" or "channels" in how:
        sys.exit("this model does not take plain 8-bit images; scale them as docs/images.md says")
    if image.mode.startswith(("I", "F")):
        sys.exit(f"{path} has more than 8 bits; divide its values by {how['white_level']} / 255 first")
    side, given = (height, image.height) if image.height * width <= image.width * height else (width, image.width)
    fitted = int(side / how["crop_fraction"])

    resize = v2.Resize((fitted * image.height // given, fitted * image.width // given))
    to_floats = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(how["mean"], how["std"])]
    pixels: torch.Tensor = v2.Compose([resize, v2.CenterCrop((height, width)), *to_floats])(image.convert("RGB"))
    return pixels


def probabilities(onnx: Path, facts: dict[str, Any], paths: list[Path]) -> torch.Tensor:
    images = torch.stack([prepare(path, facts) for path in paths])
    logits = torch.from_numpy(onnxruntime.InferenceSession(onnx).run(None, {"images": images.numpy()})[0])
    return logits.sigmoid() if facts["multi_label"] else logits.softmax(1)


if __name__ == "__main__":
    run, out, *paths = map(Path, sys.argv[1:])
    facts = to_onnx(run, out)
    for path, row in zip(paths, probabilities(out, facts, paths) if paths else [], strict=True):
        print(f"{path}: {facts['classes'][row.argmax()]} ({row.max():.4f})")
