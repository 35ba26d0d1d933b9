"""Plants altered copies of training images in the validation split, and counts how many of them `check` names.

Any other pair that it names is listed too. Those are either false alarms or near-duplicates that the set really has.
"""

import argparse
import collections
import gzip
import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance
from scipy.ndimage import gaussian_filter

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
MOST_COPIES_OF_A_KIND = 50

Alteration = Callable[[Image.Image, np.random.Generator], Image.Image]


def resize(image: Image.Image, random: np.random.Generator) -> Image.Image:
    factor = random.choice([0.5, 0.75, 1.5] if image.width > 60 else [1.5, 2])
    return image.resize((int(image.width * factor), int(image.height * factor)), Image.Resampling.BILINEAR)


def recompress(image: Image.Image, _: np.random.Generator) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=70)
    return Image.open(file)


def brighten(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(random.choice([0.85, 1.15]))


def flip_or_turn(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return image.transpose(Image.Transpose(int(random.integers(7))))


def crop(image: Image.Image, random: np.random.Generator, most: float = 0.05) -> Image.Image:
    """Takes up to this share off each edge, and at least a pixel off the left one."""
    left, top, right, bottom = (random.uniform(0, most, 4) * (image.size * 2)).round().tolist()
    return image.crop((max(left, 1), top, image.width - right, image.height - bottom))


def rotate(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return image.rotate(random.uniform(-5, 5), Image.Resampling.BILINEAR)


def alter_in_five_ways(image: Image.Image, random: np.random.Generator) -> Image.Image:
    for alter in (crop, resize, flip_or_turn, brighten, recompress):
        image = alter(image, random)
    return image


ALTERATIONS: dict[str, Alteration] = {
    "resized": resize,
    "recompressed": recompress,
    "brightened": brighten,
    "flipped or turned": flip_or_turn,
    "cropped by 5%": crop,
    "all five": alter_in_five_ways,
    "cropped by 10%": lambda image, random: crop(image, random, 0.1),
    "rotated": rotate,
}


def sparse_fluorescence(count: int) -> list[Image.Image]:
    """Synthetic fields with 3 to 14 spots, uneven light and shot noise."""
    random = np.random.default_rng(0)
    y, x = np.meshgrid(np.linspace(-1, 1, 128), np.linspace(-1, 1, 128))
    images = []
    for _ in range(count):
        field, spots = np.zeros((128, 128)), random.integers(3, 15)
        field[random.integers(0, 128, spots), random.integers(0, 128, spots)] = random.uniform(0.4, 1, spots)
        photons = 3500 * gaussian_filter(field, 2) + 14 - 4 * (x * x + y * y)
        images.append(Image.fromarray(random.poisson(photons).clip(0, 255).astype(np.uint8)))
    return images


def read_images(source: str, count: int) -> list[Image.Image]:
    if source == "fluorescence":
        return sparse_fluorescence(count)
    if source == "fashion-mnist":
        pixels = np.frombuffer(gzip.decompress(FASHION_MNIST.read_bytes()), np.uint8, offset=16)
        return [Image.fromarray(image) for image in pixels.reshape(-1, 28, 28)[:count]]
    paths = sorted(path for path in Path(source).rglob("*") if path.suffix.lower() in (".png", ".jpg", ".jpeg"))
    return [Image.open(path).convert("RGB") for path in paths[:count]]


def save_with_copies(images: list[Image.Image], folder: Path) -> int:
    """Every fifth image is for validation. A copy is called ORIGINAL-KIND. Returns how many there are of each kind."""
    random = np.random.default_rng(0)
    lines = ["file,split,value"]

    def save(image: Image.Image, name: str, split: str, value: int) -> None:
        image.save(folder / f"{name}.png")
        lines.append(f"{name}.png,{split},{value}")

    for number, image in enumerate(images):
        save(image, str(number), "train" if number % 5 else "val", number)

    trained = random.permutation([number for number in range(len(images)) if number % 5])
    each = min(MOST_COPIES_OF_A_KIND, len(trained) // len(ALTERATIONS))
    for number, kind in zip(trained, list(ALTERATIONS) * each, strict=False):
        save(ALTERATIONS[kind](images[number], random), f"{number}-{kind}", "val", number)

    (folder / "images.csv").write_text("\n".join(lines) + "\n")
    return each


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a folder of images, 'fashion-mnist' or 'fluorescence'")
    parser.add_argument("--count", type=int, default=1000, help="use at most so many images")
    parser.add_argument("--program", default=str(Path(sys.executable).with_name("lockstep")))
    arguments = parser.parse_args()

    images = read_images(arguments.source, arguments.count)
    with tempfile.TemporaryDirectory() as folder:
        each = save_with_copies(images, Path(folder))
        config = ["task=image_regression", f"data.path={folder}/images.csv", "model={name: resnet10, width: 2}"]
        words = [arguments.program, "check", *config, "data.any_size=true", "--json"]
        found = json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout)

    named: collections.Counter[str] = collections.Counter()
    others = set()
    for pair in found["duplicates"]["across_splits"]:
        (first, _, kind), (second, _, other_kind) = (Path(name).stem.partition("-") for name in pair["samples"])
        if first == second:
            named[kind or other_kind] += 1
        else:
            others.add(tuple(sorted([int(first), int(second)])))

    for kind in ALTERATIONS:
        print(f"{kind:22}{named[kind]:3} of {each}")
    print(f"other pairs among {len(images)} images: {len(others)}", *sorted(others)[:20])


if __name__ == "__main__":
    main()
