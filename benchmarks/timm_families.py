"""Trains one small model of each of many timm families for a few steps, through `model.timm`, and says which fail."""

import argparse
import tempfile
import time
from pathlib import Path

import lockstep
import numpy as np

# Each model, and the side of the images that it is given.
MODELS = {
    "beit_base_patch16_224": 64,
    "cait_xxs24_224": 64,
    "coat_lite_tiny": 64,
    "coatnet_pico_rw_224": 224,
    "convit_tiny": 64,
    "convmixer_768_32": 64,
    "convnext_atto": 64,
    "crossvit_tiny_240": 240,
    "cs3darknet_focus_s": 64,
    "davit_tiny": 64,
    "deit_tiny_distilled_patch16_224": 64,
    "densenet121": 64,
    "dla46_c": 64,
    "dpn48b": 64,
    "eca_halonext26ts": 256,
    "edgenext_xx_small": 64,
    "efficientformerv2_s0": 224,
    "efficientvit_b0": 64,
    "ese_vovnet19b_dw": 64,
    "eva02_tiny_patch14_224": 56,
    "fastvit_t8": 64,
    "focalnet_tiny_srf": 64,
    "gcvit_xxtiny": 224,
    "ghostnet_050": 64,
    "hgnetv2_b0": 64,
    "hiera_tiny_224": 224,
    "hrnet_w18_small": 64,
    "inception_next_atto": 64,
    "inception_v3": 96,
    "levit_128s": 224,
    "mambaout_femto": 64,
    "maxvit_pico_rw_256": 256,
    "mixer_s32_224": 64,
    "mobilenetv4_conv_small": 64,
    "mobilevit_xxs": 64,
    "nf_regnet_b0": 64,
    "pit_ti_224": 64,
    "poolformer_s12": 64,
    "pvt_v2_b0": 64,
    "regnety_002": 64,
    "repvit_m0_9": 64,
    "res2net50_48w_2s": 64,
    "resnest14d": 64,
    "resnet10t": 64,
    "rexnet_100": 64,
    "skresnet18": 64,
    "swin_tiny_patch4_window7_224": 224,
    "swinv2_tiny_window8_256": 256,
    "tf_efficientnet_b0": 64,
    "twins_svt_small": 64,
    "vit_tiny_patch16_224": 64,
    "xcit_nano_12_p16_224": 64,
}


def train(name: str, side: int, folder: Path) -> str:
    """One batch of noise is the whole set, and the loss on it must fall."""
    (folder / "data").mkdir()
    np.save(folder / "data/images.npy", np.random.default_rng(0).integers(0, 256, (6, side, side, 3), np.uint8))
    np.save(folder / "data/labels.npy", np.arange(6) % 3)
    config = {
        "task": "classification",
        "data": {"path": folder / "data", "split": "none", "image_size": side},
        "model": {"timm": name},
        "augment": [],
        "optimizer": {"name": "sgd", "lr": 0.01, "momentum": 0},
        "schedule": "constant",
        "train": {"batch_size": 6, "duration": "8 steps", "clip_norm": 1},
        "log": {"every": "1 step"},
    }

    try:
        run = lockstep.train(config, out=folder / "run")
    except lockstep.LockstepError as error:
        return f"FAILS: {error}"
    first, *_, last = (record["loss"] for record in run.metrics if record["split"] == "train")
    return f"{'trains' if last < first else 'DOES NOT LEARN'}: loss {first:.3f} to {last:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help="by default one of each family")

    for name in parser.parse_args().models:
        began = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            outcome = train(name, MODELS.get(name, 224), Path(folder))
        print(f"{name:34}{time.perf_counter() - began:4.0f} s  {outcome}", flush=True)


if __name__ == "__main__":
    main()
