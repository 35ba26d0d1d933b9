"""Image files of every kind decode to the pixels that Pillow finds in them."""

import numpy as np
import pytest
from images import tiny
from PIL import Image, ImageOps
from program import first_batches

SIDE = 32


def turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return {"exif": exif}


# The file's name, Pillow's mode, and its options for saving.
FILES = [
    ("baseline.jpg", "RGB", {}),
    ("UPPER.JPEG", "RGB", {}),
    ("progressive.jpg", "RGB", {"progressive": True}),
    ("grey.jpg", "L", {}),
    ("cmyk.jpg", "CMYK", {}),
    ("really_png.jpg", "RGB", {"format": "png"}),
    ("grey_alpha.png", "LA", {}),
    ("lossy.webp", "RGB", {"quality": 70}),
    *((f"orientation_{number}.jpg", "RGB", turned(number)) for number in range(2, 9)),
]


@pytest.mark.parametrize(("name", "mode", "options"), FILES, ids=[name for name, *_ in FILES])
def test_a_file_has_pillows_pixels(tmp_path, name, mode, options):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)).resize((SIDE, SIDE))
    for label in "ab":
        (tmp_path / label).mkdir()
        picture.convert(mode).save(tmp_path / label / name, **options)
    data = {"split": "none", "mean": 0, "std": 1 / 255, "image_size": SIDE, "crop_fraction": 1}
    [batch] = first_batches(tiny(tmp_path) | {"data": data, "augment": [], "train.batch_size": 2})

    with Image.open(tmp_path / "a" / name) as stored:
        expected = np.asarray(ImageOps.exif_transpose(stored).convert("RGB"), float)
    levels = 1 if mode == "CMYK" else 0  # The conversion to RGB may round either way.
    assert np.abs(batch["images"][0].permute(1, 2, 0).numpy() - expected).max() < levels + 1e-3
