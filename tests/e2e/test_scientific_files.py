"""TIFF stacks, arrays and DICOM files give the values that tifffile, NumPy and pydicom find in them."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pydicom
import pytest
import tifffile
from images import tiny
from microscope import assert_has_values, given_to_model, save_channels, save_classes, save_dicom
from program import refusal, result, table, train
from pydicom import pixels

HEIGHT, WIDTH = 18, 20


def noise(shape, dtype=np.uint16, seed=0):
    random = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.floating):
        return random.normal(0, 300, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(max(limits.min, -(2**20)), min(limits.max, 2**20), shape, dtype=dtype, endpoint=True)


def problem_of(path, **data):
    """Why a set of this file is refused."""
    for label in "ab":
        (path.parent / "set" / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, path.parent / "set" / label)
    return refusal("check", tiny(path.parent / "set"), {"data": {"split": "none"} | data})


TYPES = [np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.float16, np.float32, np.float64]


@pytest.mark.parametrize("seed", range(18))
def test_one_page_of_any_type_and_layout(tmp_path, seed):
    random = np.random.default_rng(seed)
    image = noise((HEIGHT, WIDTH, random.choice([1, 2, 3, 5])), TYPES[seed % len(TYPES)], seed)
    in_planes = random.random() < 0.5
    options = {"planarconfig": "separate" if in_planes else "contig"} if image.shape[2] > 1 else {}
    options |= [{"tile": (16, 16)}, {"rowsperstrip": 5}][random.integers(2)]
    options |= {
        "compression": [None, "zlib", "lzw", "zstd"][random.integers(4)],
        "byteorder": random.choice(["<", ">"]),
    }
    stored = (np.moveaxis(image, 2, 0) if in_planes else image).squeeze()
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="minisblack", bigtiff=seed % 4 == 0, **options)
    assert_has_values(tmp_path / "a.tif", image)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_packed_bits(tmp_path, bits):
    image = noise((HEIGHT, 21)) >> (16 - bits)
    tifffile.imwrite(tmp_path / "a.tif", image, bitspersample=bits)
    assert_has_values(tmp_path / "a.tif", tifffile.imread(tmp_path / "a.tif"))


def test_a_tiff_in_which_zero_is_white_is_inverted(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise((HEIGHT, WIDTH)), photometric="miniswhite")
    assert_has_values(tmp_path / "a.tif", 65535 - noise((HEIGHT, WIDTH)))


def reduced(stack, axis, way):
    if way == "middle":
        return stack.take([stack.shape[axis] // 2], axis)
    if isinstance(way, int):
        return stack.take([way - 1], axis)
    return stack if way == "channels" else getattr(stack, way)(axis, keepdims=True)


# How a stack is saved, and whether it then names its axes.
WRITERS = {
    "ImageJ": (lambda axes: {"imagej": True, "metadata": {"axes": axes}}, True),
    "ImageJ behind one page": (
        lambda axes: {"imagej": True, "truncate": True, "byteorder": ">", "metadata": {"axes": axes}},
        True,
    ),
    "OME": (lambda axes: {"ome": True, "compression": "zlib", "metadata": {"axes": axes}}, True),
    "tifffile": (lambda axes: {"metadata": {"axes": axes}}, True),
    "tifffile without names": (lambda axes: {}, False),
    "npy": (None, False),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("writer", WRITERS)
def test_a_stack_is_projected_or_sliced_as_the_config_says(tmp_path, writer, seed):
    random = np.random.default_rng([seed, len(writer)])
    stack = noise((2, 5, 3, HEIGHT, WIDTH), seed=seed)
    ways = ["max", "min", "mean", "middle", "channels", 2]
    data = {"frames": ways[random.integers(6)], "slices": ways[random.integers(6)]}
    flat = reduced(reduced(stack, 1, data["slices"]), 0, data["frames"]).reshape(-1, HEIGHT, WIDTH)

    options, names_axes = WRITERS[writer]
    order = [0, 1, 2, 3, 4] if writer.startswith("ImageJ") else [*random.permutation(3), 3, 4]
    order = random.permutation(5) if writer == "npy" else order
    axes = "".join("TZCYX"[axis] for axis in order)
    path = tmp_path / ("a.npy" if writer == "npy" else "a.tif")
    if options:
        tifffile.imwrite(path, stack.transpose(order), photometric="minisblack", **options(axes))
    else:
        np.save(path, stack.transpose(order))
    assert_has_values(path, np.moveaxis(flat, 0, 2), **data, **({} if names_axes else {"axes": axes}))


@pytest.mark.parametrize("form", ["last.npy", "first.npy", "last.tif"])
def test_the_short_axis_of_an_array_holds_its_channels(tmp_path, form):
    image = noise((HEIGHT, WIDTH, 5))
    save = np.save if form.endswith("npy") else tifffile.imwrite
    save(tmp_path / form, image if form.startswith("last") else np.moveaxis(image, 2, 0))
    assert_has_values(tmp_path / form, image)


def test_an_ome_tiff_may_put_its_planes_on_any_pages(tmp_path):
    image = noise((HEIGHT, WIDTH, 2))
    pages = '<TiffData IFD="0" FirstC="1" PlaneCount="1"/><TiffData IFD="1" FirstC="0" PlaneCount="1"/>'
    sizes = f'SizeX="{WIDTH}" SizeY="{HEIGHT}" SizeC="2" SizeZ="1" SizeT="1" DimensionOrder="XYZCT" Type="uint16"'
    description = f'<?xml version="1.0"?><OME><Image ID="Image:0"><Pixels {sizes}>{pages}</Pixels></Image></OME>'
    stored = np.moveaxis(image[..., ::-1], 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="minisblack", description=description, metadata=None)
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), np.moveaxis(image, 2, 0))
    assert_has_values(tmp_path / "a.tif", image)


@pytest.mark.parametrize(("chosen", "places"), [([5], [4]), (["gfp", 1], [1, 0]), (["640", "DAPI", 3], [4, 0, 2])])
def test_channels_are_chosen_by_number_or_by_name(tmp_path, chosen, places):
    image = noise((HEIGHT, WIDTH, 5))
    save_channels(tmp_path / "a.tif", image, ["DAPI", "GFP", "RFP", "Cy5", "640"])
    assert_has_values(tmp_path / "a.tif", image[..., places], channels=chosen)


def test_a_blank_fourth_channel_is_not_taken_for_alpha(tmp_path):
    image = noise((HEIGHT, WIDTH, 4)) * np.uint16([1, 1, 1, 0])
    tifffile.imwrite(tmp_path / "a.tif", image, photometric="rgb")
    assert_has_values(tmp_path / "a.tif", image)


@pytest.mark.parametrize(
    ("options", "data", "cause"),
    [
        ({"imagej": True, "metadata": {"axes": "ZYX"}}, {}, "a z-stack of 5 slices. Set data.slices"),
        ({"imagej": True, "truncate": True, "metadata": {"axes": "ZYX"}}, {}, "a z-stack of 5 slices"),
        ({"ome": True, "metadata": {"axes": "TYX"}}, {"slices": "max"}, "a time series of 5 frames. Set data.frames"),
        ({}, {}, "it has 5 pages, and does not say what they are"),
        ({"metadata": None}, {}, "it has 5 pages, and does not say what they are"),
        ({"metadata": None}, {"slices": 6}, "it has 5 slices, and data.slices asks for number 6"),
        (
            {"metadata": None},
            {"axes": "CYX", "channels": [6]},
            "it has 5 channels, and data.channels asks for number 6",
        ),
        ({"metadata": None}, {"axes": "CYX", "channels": [0]}, "a number counted from 1"),
        ({"metadata": None}, {"axes": "CYX", "channels": ["DAPI"]}, "5 channels without names"),
        ({}, {"axes": "CXC"}, "each once, as in CYX"),
    ],
)
def test_a_stack_is_never_cut_in_silence(tmp_path, options, data, cause):
    tifffile.imwrite(tmp_path / "a.tif", noise((5, HEIGHT, WIDTH)), **options)
    assert cause in problem_of(tmp_path / "a.tif", **data)


@pytest.mark.parametrize(
    "options", [{"metadata": None}, {"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}]
)
def test_a_stack_that_is_cut_short_is_refused(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", noise((5, HEIGHT, WIDTH)), **options)
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:2500])
    assert "cut short" in problem_of(tmp_path / "a.tif", slices="max")


def test_a_cause_that_all_files_share_is_not_repeated_for_each(tmp_path):
    save_classes(tmp_path, lambda _, seed: noise((5, HEIGHT, WIDTH), seed=seed), tifffile.imwrite, train=10)
    said = refusal("check", tiny(tmp_path))
    assert said.count("it has 5 pages") == 3 and "and 7 more like these" in said


def test_a_file_of_several_images_is_refused(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=True) as file:
        for seed in range(2):
            file.write(noise((HEIGHT, WIDTH), seed=seed))
    assert "it holds 2 separate images" in problem_of(tmp_path / "a.tif", slices="max")


def test_values_that_are_not_numbers_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.where(np.eye(HEIGHT), np.nan, 1).astype(np.float32))
    assert "it has NaN or infinite values" in problem_of(tmp_path / "a.tif")


# The sample files that come with pydicom. Each has the one whose pixels it shares, if pydicom cannot decode it alone.
SAMPLES = Path(pydicom.__file__).parent / "data/test_files"
GREY_SAMPLES = {
    name: name
    for name in ["CT_small", "MR_small", "examples_overlay", "image_dfl", "JPEG2000", "693_J2KI", "rtdose_1frame"]
}
GREY_SAMPLES |= {
    f"MR_small_{form}": "MR_small"
    for form in ["RLE", "bigendian", "expb", "implicit", "jp2klossless", "jpeg_ls_lossless", "padded"]
}


@pytest.mark.parametrize("name", GREY_SAMPLES)
def test_grey_dicom_has_pydicoms_values(tmp_path, name):
    with warnings.catch_warnings(action="ignore"):
        file = pydicom.dcmread(SAMPLES / f"{GREY_SAMPLES[name]}.dcm")
        expected = pixels.apply_modality_lut(file.pixel_array, file)
    assert_has_values(Path(shutil.copy(SAMPLES / f"{name}.dcm", tmp_path)), expected)


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("examples_rgb_color", 0),
        ("ExplVR_BigEnd", 0),
        ("SC_rgb_rle", 0),
        ("SC_rgb_small_odd", 0),
        ("examples_jpeg2k", 0),
        ("SC_ybr_full_422_uncompressed", 0),
        ("examples_palette", 0),
        ("SC_rgb_rle_2frame", 0),
        ("SC_rgb_dcmtk_+eb+cr", 0),
        ("SC_rgb_jpeg_dcmtk", 0),
    ],
)
def test_colour_dicom_has_pydicoms_values(tmp_path, name, levels):
    file = pydicom.dcmread(SAMPLES / f"{name}.dcm")
    expected = file.pixel_array[-1] if file.pixel_array.ndim == 4 else file.pixel_array
    if file.PhotometricInterpretation == "PALETTE COLOR":
        expected = np.round(pixels.apply_color_lut(expected, file) / 257)
    found = given_to_model(Path(shutil.copy(SAMPLES / f"{name}.dcm", tmp_path)), expected.shape[:2], slices=2)
    assert np.abs(255 * found - expected).max() < levels + 1e-3


def lookup_table(first, entries):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), first, 16])
    item.add_new("LUTData", "OW", entries.astype("<u2").tobytes())
    return [item]


WINDOW = {"WindowCenter": [1500, 9], "WindowWidth": [900, 9]}
TABLE = np.sort(noise(2000))


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    "elements",
    [
        {},
        WINDOW,
        WINDOW | {"RescaleSlope": 2, "RescaleIntercept": -1000},
        WINDOW | {"VOILUTFunction": "SIGMOID"},
        WINDOW | {"VOILUTFunction": "LINEAR_EXACT"},
        WINDOW | {"VOILUTSequence": lookup_table(700, TABLE)},
    ],
    ids=["no window", "window", "rescaled", "sigmoid", "exact", "table"],
)
def test_a_radiograph_is_seen_through_its_window(tmp_path, photometric, elements):
    path = save_dicom(tmp_path / "a.dcm", noise((HEIGHT, WIDTH)) >> 4, photometric, Modality="DX", **elements)
    file = pydicom.dcmread(path)
    shown = pixels.apply_voi_lut(pixels.apply_modality_lut(file.pixel_array, file), file)

    # pydicom gives values over the range of the table, or over that of the stored bits after the rescale.
    ends = (
        np.array([0, 65535]) if "VOILUTSequence" in elements else pixels.apply_modality_lut(np.array([0, 4095]), file)
    )
    shares = (shown - ends[0]) / (ends[1] - ends[0])
    expected = 1 - shares if photometric == "MONOCHROME1" else shares
    found = given_to_model(path, (HEIGHT, WIDTH), scaling="percentiles", black_level=0, white_level=1)
    assert np.abs(found[..., 0] - expected).max() < 1e-6


def test_ct_keeps_its_hounsfield_units_unless_its_window_is_asked_for(tmp_path):
    stored = noise((HEIGHT, WIDTH)) >> 4
    elements = {"RescaleSlope": 1, "RescaleIntercept": -1024, "WindowCenter": 40.5, "WindowWidth": 401}
    path = save_dicom(tmp_path / "a.dcm", stored, Modality="CT", **elements)
    units = stored - 1024.0

    everything = given_to_model(path, stored.shape, percentiles=[0, 100])
    assert np.abs(everything[..., 0] - (units - units.min()) / np.ptp(units)).max() < 1e-6
    for data in ({"black_level": -160, "white_level": 240}, {"dicom_window": True, "percentiles": [0, 100]}):
        soft_tissue = given_to_model(path, stored.shape, **data)
        assert np.abs(soft_tissue[..., 0] - np.clip((units + 160) / 400, 0, 1)).max() < 1e-6


def test_the_slices_of_a_patient_stay_in_one_split(tmp_path):
    for number in range(48):
        path = tmp_path / "data" / "ab"[number % 2] / f"IM{number:04}"
        save_dicom(path, noise((HEIGHT, WIDTH), seed=number) >> 4, PatientID=f"P{number % 12}")
    config = tiny(tmp_path / "data") | {"data.val_fraction": 0.3, "train.duration": "0 steps"}
    assert result("check", config)["split"]["groups"] == 12

    rows = table(train(tmp_path / "run", config) / "splits.csv")
    places = {(int(row["sample"][-4:]) % 12, row["split"]) for row in rows}
    assert len(places) == 12 and {split for _, split in places} == {"train", "val"}


@pytest.mark.parametrize("name", ["MR_truncated", "rtplan"])
def test_dicom_without_all_its_pixels_is_refused(tmp_path, name):
    assert "DICOM" in problem_of(Path(shutil.copy(SAMPLES / f"{name}.dcm", tmp_path)))


def test_damaged_files_are_read_or_named(tmp_path):
    """None of them ends the program."""
    save_channels(tmp_path / "ome.tif", noise((HEIGHT, WIDTH, 2)), ["a", "b"])
    tifffile.imwrite(tmp_path / "imagej.tif", noise((3, 2, HEIGHT, WIDTH)), imagej=True, truncate=True)
    tifffile.imwrite(tmp_path / "array.tif", noise((HEIGHT, WIDTH, 5)))
    sound = [
        *sorted(tmp_path.glob("*.tif")),
        *(SAMPLES / f"{name}.dcm" for name in ["CT_small", "MR_small_RLE", "MR_small_implicit"]),
    ]

    random = np.random.default_rng(0)
    for number in range(600):
        original = sound[number % len(sound)]
        damaged = np.fromfile(original, np.uint8)
        damaged[random.integers(0, min(len(damaged), 1700), 3)] = random.integers(0, 256, 3)
        path = tmp_path / "set" / "ab"[random.integers(2)] / f"{number}{original.suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        damaged.tofile(path)

    data = {
        "split": "none",
        "skip_unreadable": True,
        "slices": "max",
        "channels": [1],
        "scaling": "per_image",
        "image_size": 16,
    }
    found = result("check", tiny(tmp_path / "set"), {"data": data})
    assert 0 < len(found["unreadable"]) < 600
    assert len(found["unreadable"]) + found["splits"]["train"]["samples"] == 600
