"""JPEG files to random crops: lockstep's loader against PyTorch's DataLoader, and how it scales with the files."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from torchvision.transforms import v2

BATCH, TIMINGS, DISTINCT = 64, 5, 512
CORES = len(os.sched_getaffinity(0))


def save_photos(folder: Path, count: int) -> Path:
    """500 x 375, with detail at several scales, so that they are about as large as ImageNet's files. Most are links."""
    random = np.random.default_rng(0)
    paths = [folder / f"{number % 100}/{number}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if number >= DISTINCT:
            path.hardlink_to(paths[number % DISTINCT])
            continue
        noise = (Image.fromarray(random.integers(0, 256, (3 * n, 4 * n, 3), np.uint8)) for n in (2, 12, 100))
        layers = [np.asarray(layer.resize((500, 375), Image.Resampling.BICUBIC)) for layer in noise]
        Image.fromarray(np.average(layers, 0, [3, 2, 1]).astype(np.uint8)).save(path, quality=92)
    return folder


def lockstep(program: Path, cache: Path, command: str, photos: Path, *more: str) -> tuple[float, str]:
    """The seconds that it took, and what it printed."""
    config = ["task=classification", "model={name: resnet10, width: 2}", "augment=[random_resized_crop, flip]"]
    data = {"path": str(photos), "image_size": 224, "resident": False, "split": "none", "workers": CORES}
    words = [str(program), command, *config, f"data={json.dumps(data)}", f"train.batch_size={BATCH}", *more, "--json"]
    began = time.perf_counter()
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"LOCKSTEP_CACHE": str(cache)})
    if done.returncode != 0:
        sys.exit(done.stderr)
    return time.perf_counter() - began, done.stdout


def pytorch_rate(photos: Path, batches: int) -> float:
    """Bytes come out, as from lockstep's loader. Starting the workers is not timed."""
    steps = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.PILToTensor()])
    images = torchvision.datasets.ImageFolder(photos, steps)
    order = torch.utils.data.RandomSampler(images, num_samples=(batches + CORES) * BATCH)
    stream = iter(torch.utils.data.DataLoader(images, BATCH, sampler=order, num_workers=CORES))
    for _ in range(CORES):
        next(stream)
    began = time.perf_counter()
    return sum(len(labels) for _, labels in stream) / (time.perf_counter() - began)


def compare(program: Path, folder: Path) -> None:
    photos, batches = save_photos(folder / "photos", DISTINCT), 12 * CORES
    rates: dict[str, list[float]] = {"lockstep": [], "DataLoader": []}
    for _ in range(TIMINGS):
        printed = lockstep(program, folder / "cache", "check", photos, "--quick", "--time-loader", str(batches))[1]
        rates["lockstep"].append(json.loads(printed)["loader"]["samples_per_second"])
        rates["DataLoader"].append(pytorch_rate(photos, batches))
    size = statistics.mean(path.stat().st_size for path in photos.rglob("*.jpg")) / 1e3
    print(f"Images a second from files of {size:.0f} kB on {CORES} cores: median (least to most) of {TIMINGS} timings.")
    for name, found in rates.items():
        print(f"{name:11}{statistics.median(found):7.0f} ({min(found):.0f} to {max(found):.0f})")


def scale(program: Path, folder: Path, files: int) -> None:
    sets = {count: save_photos(folder / str(count), count) for count in (files, 10 * files)}
    indexing = {
        count: [lockstep(program, folder / "cache", "check", sets[count], "--quick")[0] for _ in range(2)]
        for count in sets
    }
    rates: dict[int, list[float]] = {count: [] for count in sets}
    for _ in range(TIMINGS):  # In turns, since the machine's speed drifts.
        for count, photos in sets.items():
            steps = ["train.duration=20 steps", "log.every=5 steps", "--out", str(folder / "run"), "--overwrite"]
            lockstep(program, folder / "cache", "train", photos, *steps)
            lines = (folder / "run/metrics.jsonl").read_text().splitlines()[1:]
            rates[count] += [json.loads(line)["samples_per_second"] for line in lines]
    print("    files  first index, s  cached, s  step, ms")
    for count, (first, again) in indexing.items():
        print(f"{count:9,} {first:15.1f} {again:10.1f} {1e3 * BATCH / statistics.median(rates[count]):9.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(sys.executable).with_name("lockstep"))
    parser.add_argument("--files", type=int, help="time the index and a step for this many files, and ten times more")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.files:
            scale(arguments.program, Path(folder), arguments.files)
        else:
            compare(arguments.program, Path(folder))


if __name__ == "__main__":
    main()
