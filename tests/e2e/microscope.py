"""Tiny sets of images with more than 8 bits, and what a model is given of a file."""

import shutil

import numpy as np
import tifffile
from images import tiny
from program import first_batches
from pydicom import Dataset, FileMetaDataset, uid


def save_channels(path, image, names=None):
    """Saves [H, W, C] as an OME-TIFF with a page for each channel."""
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"axes": "CYX"} | ({"Channel": {"Name": names}} if names else {})
    tifffile.imwrite(path, np.moveaxis(image, 2, 0), ome=True, photometric="minisblack", metadata=metadata)
    return path


def five_channels(label, seed, size=12):
    """12-bit noise. In the class 1, the fifth channel is brighter."""
    image = np.random.default_rng(seed).integers(200, 3000, (size, size, 5), dtype=np.uint16)
    image[..., 4] += 600 * label
    return image


def save_classes(folder, make, save=save_channels, ending=".tif", **counts):
    """A folder for each split and class. `make` gives an image from its label and a seed."""
    for first, (split, count) in enumerate(counts.items()):
        for number in range(count):
            path = folder / split / "ab"[number % 2] / f"{number}{ending}"
            path.parent.mkdir(parents=True, exist_ok=True)
            save(path, make(number % 2, 10_000 * first + number))
    return folder


def save_dicom(path, stored, photometric="MONOCHROME2", bits=12, **elements):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    file.SOPClassUID, file.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2.3"
    file.set_pixel_data(stored, photometric, bits, generate_instance_uid=False)
    file.update(elements)
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)
    return path


def given_to_model(path, size, **data):
    """The image in the file at `path` as [H, W, C], after scaling and with no normalisation. `size` is (H, W)."""
    root = path.parent / "set"
    for label in "ab":
        (root / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / label)
    fixed = {"split": "none", "mean": 0, "std": 1, "image_size": size[0], "image_width": size[1], "crop_fraction": 1}
    [batch] = first_batches(tiny(root) | {"data": fixed | data, "augment": [], "train.batch_size": 2})
    return batch["images"][0].permute(1, 2, 0).double().numpy()


def assert_has_values(path, expected, **data):
    """The file gives the model these values, to the precision of a float. They are [H, W] or [H, W, C]."""
    values = np.atleast_3d(expected).astype(float)
    black, white = (0, 255) if expected.dtype == np.uint8 else (values.min(), values.max())
    levels = {} if expected.dtype == np.uint8 else {"black_level": float(black), "white_level": float(white)}
    found = given_to_model(path, values.shape[:2], **levels, **data)
    assert found.shape[2] == (3 if values.shape[2] == 1 else values.shape[2])
    assert np.abs(found - (values - black) / (white - black)).max() < 1e-6
