"""Masks and shapes as people store them."""

import json

import numpy as np
import pytest
import tifffile
from areas import CLASSES, as_trained_on, box, feature, save_geojson, save_scenes, scene, tiny_unet
from boxes import put
from microscope import save_dicom
from PIL import Image
from program import REPOSITORY, SHARED, needs_shared, refusal, result, run, split_sizes
from pycocotools import mask as coco_mask
from skimage.measure import points_in_poly

IMAGE, MASK = scene(50, 60)
PALETTE = np.array([(0, 0, 0), (0, 0, 200), (255, 128, 0)], np.uint8)
UNSPLIT = {"data.split": "none"}


def classes_in(path, **data):
    """The class of each pixel of the one image at `path`, and -1 where it is ignored."""
    classes = as_trained_on(tiny_unet(path), **data)["classes"][0] - 1
    assert (classes[50:] == -1).all() and (classes[:, 60:] == -1).all()
    return classes[:50, :60]


def save(path, array, palette=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        return np.save(path, array)
    image = Image.fromarray(array)
    if palette is not None:
        image.putpalette(palette.tobytes())
    return image.save(path)


@pytest.mark.parametrize(
    ("image", "mask", "array", "palette"),
    [
        ("images/a.png", "masks/a.png", MASK, None),
        ("Images/A.tif", "Labels/a.TIF", MASK * np.uint16(1000), None),
        ("a.png", "a_mask.png", np.uint8([0, 128, 255])[MASK], None),
        ("img/img_01.png", "gt/mask_01.png", MASK, PALETTE[::-1]),
        ("images/a.png", "annotations/a_seg.png", PALETTE[MASK], None),
        ("images/image7.png", "masks/mask7.bmp", PALETTE[MASK], None),
        ("a.ome.tif", "masks/a.gif", MASK, PALETTE),
        ("images/a.npy", "masks/a.npy", MASK.astype(float), None),
        ("a.tif", "a_cp_masks.png", MASK, None),
        ("a.tif", "Mask of a.tif", MASK, None),
        ("a.tif", "a_Simple Segmentation.tif", MASK + np.uint8(1), None),
    ],
    ids=["index", "16 bits", "spread", "palette", "colour", "bmp", "gif", "npy", "cellpose", "fiji", "ilastik"],
)
def test_every_form_of_a_mask_gives_the_same_classes(tmp_path, image, mask, array, palette):
    save(tmp_path / image, IMAGE)
    save(tmp_path / mask, array, palette)
    assert np.array_equal(classes_in(tmp_path), MASK)


def test_a_mask_of_booleans_has_its_objects_where_it_is_true(tmp_path):
    """tifffile marks such a file as one in which true is black."""
    for writer, write in {"tifffile": tifffile.imwrite, "pillow": save}.items():
        put(tmp_path / writer / "a.png", IMAGE)
        write(tmp_path / writer / "a_mask.tif", MASK > 0)
        assert np.array_equal(classes_in(tmp_path / writer), MASK > 0)


def test_fijis_inverting_table_does_not_invert_a_mask(tmp_path):
    ramp = np.arange(256, dtype=np.uint8).repeat(3)
    for number, palette in enumerate([ramp, ramp[::-1]]):
        put(tmp_path / f"images/{number}.png", IMAGE + np.uint8(number))
        save(tmp_path / f"masks/{number}.png", np.uint8(255 * (MASK > 0)), palette)
    counts = result("check", tiny_unet(tmp_path), UNSPLIT)["splits"]["train"]["class_counts"]
    assert counts == (2 * np.bincount(MASK.ravel() > 0)).tolist()


def test_scans_need_no_ending_and_may_differ_in_the_size_of_their_pixels(tmp_path):
    for number, spacing in enumerate([0.6, 0.98]):
        slice_ = np.uint16(1000) * MASK + np.uint16(number)
        save_dicom(tmp_path / f"images/IM{number}", slice_, Modality="CT", PixelSpacing=[spacing] * 2)
        put(tmp_path / f"masks/IM{number}.png", MASK)
    assert result("check", tiny_unet(tmp_path), UNSPLIT)["splits"]["train"]["samples"] == 2


def test_an_array_of_grey_images_needs_no_axis_of_channels(tmp_path):
    np.save(tmp_path / "images.npy", IMAGE[None, ..., 0])
    np.save(tmp_path / "masks.npy", MASK[None])
    assert np.array_equal(classes_in(tmp_path), MASK)


def test_arrays_hold_many_images_and_ignore_what_is_negative(tmp_path):
    marked = np.where(np.eye(50, 60), -100, MASK.astype(int))
    np.save(tmp_path / "images.npy", IMAGE[None])
    np.save(tmp_path / "masks.npy", marked[None])
    assert np.array_equal(classes_in(tmp_path), marked.clip(-1))
    np.save(tmp_path / "masks.npy", marked.T.copy()[None])
    assert "should be [1, 50, 60]" in refusal("check", tiny_unet(tmp_path))


@pytest.mark.parametrize(
    ("values", "data", "classes"),
    [
        ([0, 255, 255], {}, [0, 1, 1]),
        ([0, 1, 255], {}, [0, 1, -1]),
        ([0, 1, 255], {"ignore": []}, [0, 1, 2]),
        ([0, 7, 255], {"binary": True}, [0, 1, 1]),
        ([0, 7, 255], {"binary": True, "ignore": 7}, [0, -1, 1]),
        ([1, 2, 3], {"values": [2, "1 3"]}, [1, 0, 1]),
        ([0, 3, 1], {"classes": list("abcd")}, [0, 3, 1]),
        (PALETTE, {"classes": CLASSES, "values": ["#000000", "#FF8000", "#0000c8"]}, [0, 2, 1]),
        (PALETTE, {"ignore": "#0000c8"}, [0, -1, 1]),
    ],
)
def test_the_values_of_a_mask_become_classes(tmp_path, values, data, classes):
    put(tmp_path / "images/a.png", IMAGE)
    put(tmp_path / "masks/a.png", np.uint8(values)[MASK])
    assert np.array_equal(classes_in(tmp_path, **data), np.array(classes)[MASK])


@pytest.mark.parametrize(
    ("name", "text", "mask"),
    [
        ("labelmap.txt", "# label:color_rgb\nring:0,0,200::\nbackground:0,0,0::\nbar:255,128,0::\n", PALETTE[MASK]),
        ("class_names.txt", "_background_\r\nring \r\nbar", MASK),
        ("_classes.csv", "Pixel Value, Class\n0, background\n1, ring\n2, bar\n", MASK),
        ("class_dict.csv", "Name;R;G;B\nBackground;0;0;0\n\nring;0;0;200\nbar;255;128;0\n", PALETTE[MASK]),
    ],
    ids=["cvat", "labelme", "roboflow", "table"],
)
def test_a_labelling_tools_file_names_the_classes(tmp_path, name, text, mask):
    for path, contents in {"a.png": IMAGE, "a_mask.png": mask, name: text}.items():
        put(tmp_path / path, contents)
    told = result("check", tiny_unet(tmp_path), UNSPLIT)
    assert (told["classes"], told["splits"]["train"]["class_counts"]) == (CLASSES, np.bincount(MASK.ravel()).tolist())


def test_files_that_number_the_classes_differently_are_not_mixed(tmp_path):
    """labelme exports a folder for each image, and numbers only the classes that it has."""
    for number, names in enumerate(["ring\nbar", "ring", "bar\nring"]):
        files = {"img.png": IMAGE + np.uint8(number), "label.png": MASK, "label_viz.png": IMAGE}
        for name, contents in (files | {"label_names.txt": "_background_\n" + names}).items():
            put(tmp_path / ("other" if number == 2 else "same") / f"{number}_json" / name, contents)

    same = tiny_unet(tmp_path / "same") | UNSPLIT
    assert result("check", same)["classes"] == CLASSES
    assert "Export all masks with one list" in refusal(
        "check", same | {"data.path": list(map(str, tmp_path.iterdir()))}
    )
    assert "which the model takes for 'bar'" in refusal("check", same, "data.classes=[background, bar, ring]")


def test_a_jpeg_holds_only_a_black_and_white_mask(tmp_path):
    put(tmp_path / "images/a.png", IMAGE)
    save(tmp_path / "masks/a.jpg", np.uint8(255 * (MASK > 0)))
    assert np.array_equal(classes_in(tmp_path), MASK > 0)
    for values in ([0, 1, 2], [0, 128, 255]):
        save(tmp_path / "masks/a.jpg", np.uint8(values)[MASK])
        assert "save it as PNG" in refusal("check", tiny_unet(tmp_path))


def test_palettes_that_differ_from_file_to_file_are_read_by_their_colours(tmp_path):
    """As programs that optimise a PNG leave them."""
    for number, order in enumerate([[0, 1, 2], [2, 0, 1]]):
        put(tmp_path / f"images/{number}.png", IMAGE + np.uint8(number))
        save(tmp_path / f"masks/{number}.png", np.uint8(np.argsort(order))[MASK], PALETTE[order])
    told = result("check", tiny_unet(tmp_path), UNSPLIT)
    assert told["classes"] == ["background", "#0000c8", "#ff8000"]
    assert told["splits"]["train"]["class_counts"] == (2 * np.bincount(MASK.ravel())).tolist()


@pytest.mark.parametrize(
    ("masks", "data", "words"),
    [
        ([MASK > 0, 255 * (MASK > 0)], {}, "some masks have the values 0 and 1, and others 0 and 255"),
        ([np.array([0, 100, 255])[MASK]], {}, "If 255 marks pixels to leave out"),
        ([np.arange(3000).reshape(50, 60) % 200], {}, "set data.binary=true"),
        ([MASK * 0], {}, "nothing to tell apart"),
        ([MASK], {"classes": ["ring", "bar"]}, "Name each, with the background"),
        ([PALETTE[MASK]], {"classes": CLASSES}, "list them in the order of data.classes"),
        ([MASK], {"values": [0, 1]}, "images/0.png: its mask has the value 2"),
        ([MASK], {"values": [0, "red"]}, "neither a number nor a colour"),
        ([np.dstack([MASK, MASK, MASK[::-1]])], {}, "like the masks of a stack"),
        ([np.dstack([PALETTE[MASK // 2], 255 * (MASK > 0)])], {}, "both black and transparent"),
        ([MASK, MASK[:30]], {}, "images/1.png: it has 60 x 50 pixels, but its map has 60 x 30"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_masks_that_could_mean_two_things_are_questioned(tmp_path, masks, data, words):
    for number, mask in enumerate(masks):
        put(tmp_path / f"images/{number}.png", IMAGE + np.uint8(number))
        put(tmp_path / f"masks/{number}.png", np.uint8(mask))
    assert words in refusal("check", tiny_unet(tmp_path), UNSPLIT, {f"data.{key}": data[key] for key in data})


def test_no_image_and_no_mask_is_passed_over(tmp_path):
    for name in ("a.png", "a_mask.png", "b.png", "c_mask.png"):
        put(tmp_path / name, MASK)
    message = refusal("check", tiny_unet(tmp_path))
    assert "b.png: it has no mask" in message and "c_mask.png: no image of the same name" in message
    save_geojson(tmp_path / "a.geojson", [])
    assert "a.geojson and a_mask.png label the same image" in refusal("check", tiny_unet(tmp_path))


def test_pascal_voc_has_its_own_splits(tmp_path):
    for number in range(4):
        image, mask = scene(50, 60, number)
        save(tmp_path / f"VOC2012/JPEGImages/2007_{number}.jpg", image)
        for folder in ("SegmentationClass", "SegmentationObject") if number < 3 else ():
            save(tmp_path / f"VOC2012/{folder}/2007_{number}.png", mask if "Class" in folder else mask + 9)
    for name, stems in {"train": "2007_0\r\n2007_2\r\n", "val": "2007_1\n", "trainval": "2007_0\n2007_1\n"}.items():
        put(tmp_path / f"VOC2012/ImageSets/Segmentation/{name}.txt", stems)
    splits = result("check", tiny_unet(tmp_path))["splits"]
    assert splits["train"]["samples"] == 2
    assert splits["val"]["class_counts"] == np.bincount(scene(50, 60, 1)[1].ravel()).tolist()


def save_coco(folder, *shapes, size=(50, 60)):
    put(folder / "images/a.png", IMAGE)
    annotations = [
        {"id": number, "image_id": 4, "category_id": category, "segmentation": shape, "iscrowd": int("size" in shape)}
        for number, (category, shape) in enumerate(shapes)
    ]
    coco = {
        "images": [{"id": 4, "file_name": "a.png", "height": size[0], "width": size[1]}],
        "categories": [{"id": 1, "name": "a"}, {"id": 5, "name": "b"}, {"id": 9, "name": "unused"}],
        "annotations": annotations,
    }
    return put(folder / "annotations/instances.json", json.dumps(coco))


def test_run_lengths_give_the_pixels_of_pycocotools(tmp_path):
    mask = np.where(np.random.default_rng(0).random((50, 60)) < 0.02, 1, MASK)
    text = coco_mask.encode(np.asfortranarray(mask == 1))["counts"].decode()
    edges = np.flatnonzero(np.diff((mask == 2).T.ravel(), prepend=False))
    numbers = np.diff([0, *edges, mask.size]).tolist()
    file = save_coco(tmp_path, (1, {"size": [50, 60], "counts": text}), (5, {"size": [50, 60], "counts": numbers}))
    assert np.array_equal(classes_in(tmp_path), mask) and np.array_equal(classes_in(file), mask)


def inside(ring):
    centres = np.indices((50, 60)).reshape(2, -1).T[:, ::-1] + 0.5
    return points_in_poly(centres, np.reshape(ring, (-1, 2))).reshape(50, 60)


@pytest.mark.parametrize("seed", range(3))
def test_a_polygon_has_the_pixels_whose_centres_are_in_it(tmp_path, seed):
    """It crosses itself, and the edges of its image."""
    ring = np.random.default_rng(seed).uniform(-10, 70, (12, 2))
    save_coco(tmp_path / "coco", (1, [ring.ravel().tolist()]))
    put(tmp_path / "qupath/a.png", IMAGE)
    save_geojson(tmp_path / "qupath/a.geojson", [feature([ring.tolist()])])
    assert np.array_equal(classes_in(tmp_path / "coco"), inside(ring))
    assert np.array_equal(classes_in(tmp_path / "qupath"), inside(ring))


def test_in_coco_a_ring_within_another_is_a_hole_and_a_small_shape_lies_on_top(tmp_path):
    outer, hole, beside, small = box(5, 5, 40, 40), box(10, 10, 20, 20), box(35, 20, 55, 30), box(18, 18, 26, 26)
    flat = [np.ravel(ring).tolist() for ring in (hole, outer, beside, small)]
    save_coco(tmp_path, (5, flat[3]), (1, flat[:3]))
    expected = np.where(inside(small), 2, inside(outer) & ~inside(hole) | inside(beside))
    assert np.array_equal(classes_in(tmp_path), expected)
    assert result("check", tiny_unet(tmp_path), UNSPLIT)["classes"] == ["background", "a", "b"]


@pytest.mark.parametrize(
    ("shape", "size", "words"),
    [
        ([], (50, 60), "annotations[0] has no 'segmentation'"),
        ([[1, 2, 3]], (50, 60), "a polygon needs a list of x, y"),
        ({"size": [50, 60], "counts": [5, 5]}, (50, 60), "its runs do not fill its size"),
        ([[1, 1, 9, 1, 9, 9]], (100, 120), "its shapes were drawn on 120 x 100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_coco_shape_is_named(tmp_path, shape, size, words):
    assert words in refusal("check", tiny_unet(save_coco(tmp_path, (1, shape), size=size)))


def test_qupaths_holes_derived_classes_and_ignored_areas(tmp_path):
    put(tmp_path / "images/a.png", IMAGE)
    tumour, hole, stroma, blurred = box(5, 5, 40, 40), box(10, 10, 20, 20), box(25, 25, 35, 35), box(0, 0, 60, 8)
    derived = feature([stroma]) | {"properties": {"classification": {"names": ["Stroma", "Positive"]}}}
    features = [derived, feature([tumour, hole], "Tumor"), feature([blurred], "Ignore*")]
    put(tmp_path / "annotations/a.png.geojson", "\ufeff" + json.dumps(features))

    expected = np.select([inside(blurred), inside(stroma), inside(tumour) & ~inside(hole)], [-1, 1, 2])
    assert np.array_equal(classes_in(tmp_path), expected)
    assert np.array_equal(classes_in(tmp_path, undrawn="ignore"), (expected - 1).clip(-1))
    assert "(background, Stroma: Positive, Tumor)" in run("check", tiny_unet(tmp_path), UNSPLIT).stderr


@pytest.mark.parametrize(
    ("features", "words"),
    [
        ([feature([box(1, 1, 9, 9)], "a"), feature([box(0, 0, 50, 50)])], "1 of its 2 shapes have no class"),
        ([{"geometry": {"type": "Point", "coordinates": [1, 2]}}], "feature 1: it is a Point"),
        ([feature([box(1000, 1000, 1100, 1100)], "a")], "one of its shapes lies outside them"),
        ([feature([box(1, 1, 9, 9)], "Tumor"), feature([box(11, 1, 19, 9)], "tumor")], "Tumor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_drawing_is_named(tmp_path, features, words):
    put(tmp_path / "a.png", IMAGE)
    save_geojson(tmp_path / "a.geojson", features)
    assert words in refusal("check", tiny_unet(tmp_path), UNSPLIT)


def test_a_slide_is_trained_on_within_its_regions_and_at_the_models_resolution(tmp_path):
    pixels = np.full((512, 768, 3), 200, np.uint8)
    pixels[140:180, 320:400] = 20
    tags = {"resolution": (4e4, 4e4), "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(tmp_path / "slide.tif", pixels, tile=(128, 128), **tags)
    region = feature([[[300, 100], [420, 100], [420, 200], [360, 200], [300, 190]]], "Region*")
    save_geojson(tmp_path / "slide.geojson", [region, feature([box(320, 140, 400, 180)], "dark")])

    batch = as_trained_on(tiny_unet(tmp_path), microns_per_pixel=0.5)
    assert batch["classes"].shape == (1, 64, 64) and (batch["classes"] > 0).sum() == pytest.approx(60 * 50 - 75, abs=3)
    assert np.array_equal(batch["classes"][0, :50, :60] == 2, batch["images"][0, 0, :50, :60] < 0.43)
    assert (batch["classes"] == 2).sum() == 40 * 20


@pytest.mark.parametrize("tile", [None, (32, 32)], ids=["image", "slide"])
def test_a_region_is_known_as_its_whole_image(tmp_path, tile):
    for split, right in {"train": 40, "val": 42}.items():
        for name in ("shared", f"only-{split}", f"also-{split}"):
            (tmp_path / split).mkdir(exist_ok=True)
            tifffile.imwrite(tmp_path / split / f"{name}.tif", IMAGE + np.uint8(sum(name.encode()) % 16), tile=tile)
            shapes = [feature([box(0, 0, right, 40)], "Region*"), feature([box(5, 5, 20, 20)], "a")]
            save_geojson(tmp_path / split / f"{name}.geojson", shapes)
    assert split_sizes(tiny_unet(tmp_path)) == {"train": 2, "val": 3}


def test_a_region_takes_the_levels_of_its_whole_image(tmp_path):
    pixels = np.random.default_rng(0).integers(100, 120, (50, 60), np.uint16)
    pixels[:, 40:] += 3000
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    shape = feature([box(5, 5, 20, 20)], "a")
    save_geojson(tmp_path / "a.geojson", [shape])
    whole = as_trained_on(tiny_unet(tmp_path), scaling="per_image")["images"]
    save_geojson(tmp_path / "a.geojson", [shape, feature([box(0, 0, 32, 32)], "Region*")])
    assert np.array_equal(as_trained_on(tiny_unet(tmp_path), scaling="per_image")["images"], whole[..., :32, :32])


def test_what_a_warp_brings_in_from_outside_is_ignored(tmp_path):
    config = tiny_unet(save_scenes(tmp_path, train=1)) | {"data.split": "none", "train.batch_size": 1}
    batch = as_trained_on(config, augment=[{"zoom": {"chance": 1, "range": [2, 2]}}])
    assert (batch["classes"] > 0).sum() == (batch["classes"][0, 16:48, 16:48] > 0).sum() == 32 * 32


@needs_shared
def test_the_example_takes_all_nuclei_for_the_foreground():
    folder = SHARED / "data/nuclei"
    told = result(
        "check", REPOSITORY / "examples/consep-foreground.yaml", {"data.path": folder}, "model.pretrained=false"
    )
    pixels = sum(np.count_nonzero(Image.open(path)) for path in folder.glob("val/instances/*"))
    assert told["splits"]["val"]["class_counts"] == [63 * 256 * 256 - pixels, pixels]
