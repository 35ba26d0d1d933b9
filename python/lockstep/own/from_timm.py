"""Exports a timm model for `timm: NAME`. src/models/own/timm.cpp runs this.

usage: python -m lockstep.own.from_timm RECIPE_AS_JSON PATH

It writes the file, or prints one line on why it cannot.
"""

import difflib
import json
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lockstep.errors import InputError
from lockstep.own.save import export_module


class ChannelsFirst(nn.Module):
    """Turns the maps of models such as Swin from [N, H, W, C] into [N, C, H, W]."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> list[Tensor]:
        return [each.permute(0, 3, 1, 2) for each in self.model(images)]


def make(recipe: dict[str, Any]) -> bytes:
    """The file of a backbone or a classifier; or, for the role "weights", the hub name of the default weights."""
    try:
        import timm
    except ImportError:
        raise InputError("this needs the timm package: pip install timm") from None

    name = recipe["name"]
    if not timm.is_model(name):
        near = difflib.get_close_matches(name, timm.list_models(), 3)
        raise InputError(f"timm {timm.__version__} has no '{name}'" + (f"; it has {', '.join(near)}" if near else ""))

    published = timm.get_pretrained_cfg(name)
    if recipe["role"] == "weights":
        return str(getattr(published, "hf_hub_id", None) or "").encode()

    torch.manual_seed(recipe["seed"])
    channels = recipe.get("channels", 3)
    if recipe["role"] == "backbone":
        size = published.input_size[1:] if published else (224, 224)
        model = timm.create_model(name, features_only=True, in_chans=channels)
        if getattr(model, "output_fmt", None) == "NHWC":
            model = ChannelsFirst(model)
    else:
        size = tuple(recipe["size"])
        options = {"img_size": size} if published and published.fixed_input_size else {}
        model = timm.create_model(
            name, num_classes=recipe["classes"], drop_rate=recipe["dropout"], in_chans=channels, **options
        )

    other_sizes = [(height, width) for height, width in recipe.pop("other_sizes", [])]
    program = export_module(model, torch.empty(2, channels, *size), other_sizes)
    program.facts["recipe"] = recipe
    return program.to_bytes()


def main() -> None:
    try:
        Path(sys.argv[2]).write_bytes(make(json.loads(sys.argv[1])))
    except (InputError, RuntimeError, AssertionError, TypeError, ValueError) as error:
        print(" ".join(str(error).split())[:900])
        sys.exit(InputError.exit_code)


if __name__ == "__main__":
    main()
