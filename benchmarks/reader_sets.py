"""Synthetic sets of any size, in each layout that lockstep reads. No two samples are copies."""

import io
import json
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import lmdb
import numpy as np
import numpy.typing as npt
import tfrecord
from PIL import Image

Bytes = npt.NDArray[np.uint8]
CLASSES, SIDE, NODES = 10, 32, 12


def noise(count: int, *shape: int) -> Bytes:
    return np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)


def png(pixels: Bytes) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=0)
    return buffer.getvalue()


def images(count: int) -> Iterator[tuple[int, bytes]]:
    return enumerate(map(png, noise(count, SIDE, SIDE)))


def put(path: Path, contents: bytes | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def put_lines(path: Path, header: str, line: Callable[[int], str], count: int) -> None:
    put(path, header + "".join(line(number) + "\n" for number in range(count)))


def put_images(folder: Path, count: int) -> None:
    for number, image in images(count):
        put(folder / f"{number}.png", image)


def class_folders(folder: Path, count: int) -> None:
    for number, image in images(count):
        put(folder / f"class{number % CLASSES}/{number}.png", image)


def zipped_folders(folder: Path, count: int) -> None:
    with zipfile.ZipFile(folder / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number, image in images(count):
            archive.writestr(f"class{number % CLASSES}/{number}.png", image)


def image_table(folder: Path, count: int) -> None:
    put_images(folder / "images", count)
    put_lines(folder / "labels.csv", "path,label,patient\n", lambda n: f"{n}.png,c{n % CLASSES},p{n // 3}", count)


def tar_shard(folder: Path, count: int) -> None:
    with tarfile.open(folder / "train-000.tar", "w") as shard:
        for number, image in images(count):
            for ending, contents in {"png": image, "cls": b"%d" % (number % CLASSES)}.items():
                member = tarfile.TarInfo(f"{number}.{ending}")
                member.size = len(contents)
                shard.addfile(member, io.BytesIO(contents))


def protobuf_field(number: int, contents: bytes) -> bytes:
    """Of under 16 KiB."""
    return bytes([number << 3 | 2, len(contents) & 127 | 128, len(contents) >> 7]) + contents


def lmdb_shard(folder: Path, count: int) -> None:
    with lmdb.open(str(folder / "train"), map_size=1 << 32) as database, database.begin(write=True) as transaction:
        for number, image in images(count):
            label = bytes([number % CLASSES])
            tensors = b"\x10\x04" + protobuf_field(6, image), b"\x10\x02" + protobuf_field(4, label)
            transaction.put(b"%d" % number, b"".join(protobuf_field(1, tensor) for tensor in tensors))


def tfrecord_shard(folder: Path, count: int) -> None:
    writer = tfrecord.TFRecordWriter(str(folder / "train-00000-of-00001"))
    for number, image in images(count):
        writer.write({"image/encoded": (image, "byte"), "image/class/label": (number % CLASSES, "int")})
    writer.close()


def labels(count: int) -> Bytes:
    return (np.arange(count) % CLASSES).astype(np.uint8)


def idx_pair(folder: Path, count: int) -> None:
    for name, array in {"images-idx3": noise(count, SIDE, SIDE), "labels-idx1": labels(count)}.items():
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        put(folder / f"train-{name}-ubyte", header + array.tobytes())


def cifar_batch(folder: Path, count: int) -> None:
    put(folder / "data_batch_1.bin", np.column_stack([labels(count), noise(count, 3072)]).tobytes())


def npy_pair(folder: Path, count: int) -> None:
    np.save(folder / "images.npy", noise(count, SIDE, SIDE))
    np.save(folder / "labels.npy", labels(count))


def coco(folder: Path, count: int, boxes_each: int = 10) -> None:
    put_images(folder / "images", count)
    listed = [{"id": n, "file_name": f"{n}.png", "width": SIDE, "height": SIDE} for n in range(count)]
    boxes = [
        {"id": n * boxes_each + k, "image_id": n, "category_id": k % 2, "bbox": [k, 3, 5, 6], "area": 30}
        | {"iscrowd": 0, "segmentation": [[k, 3, k + 5, 3, k + 5, 9, k, 9]]}
        for n in range(count)
        for k in range(boxes_each)
    ]
    categories = [{"id": 0, "name": "cell"}, {"id": 1, "name": "dust"}]
    put(folder / "instances.json", json.dumps({"images": listed, "annotations": boxes, "categories": categories}))


def voc(folder: Path, count: int) -> None:
    put_images(folder / "JPEGImages", count)
    box = "<bndbox><xmin>2</xmin><ymin>3</ymin><xmax>9</xmax><ymax>12</ymax></bndbox>"
    for number in range(count):
        put(folder / f"Annotations/{number}.xml", f"<annotation><object><name>cell</name>{box}</object></annotation>")


def yolo(folder: Path, count: int) -> None:
    put_images(folder / "images", count)
    for number in range(count):
        put(folder / f"labels/{number}.txt", "0 0.5 0.5 0.25 0.25\n")


def borehole_logs(folder: Path, count: int) -> None:
    for number, log in enumerate(noise(count, 256, 16)):
        np.save(folder / f"well{number}.npy", log.astype(np.float32))
    put_lines(folder / "wells.csv", "well,top,step,diameter\n", lambda n: f"well{n},100,0.01,0.2", count)
    put_lines(folder / "picks.csv", "well,depth,dip,azimuth\n", lambda n: f"well{n},101,30,90", count)


def smiles_table(folder: Path, count: int) -> None:
    def row(number: int) -> str:
        """The number's digits choose the links of a chain between two rings."""
        links = "".join(["C", "N", "O", "S", "C(F)", "C(=O)"][int(digit)] for digit in np.base_repr(number, 6))
        return f"c1ccccc1{links}C1CC1,{number % 97 / 10}"

    put_lines(folder / "set.csv", "smiles,logS\n", row, count)


def node_labels(count: int) -> Bytes:
    return noise(count * NODES) % 16


def ogb_folder(folder: Path, count: int) -> None:
    """Each graph is a path."""
    (folder / "raw").mkdir()
    path = np.column_stack([np.arange(NODES - 1), np.arange(1, NODES)])
    files: dict[str, npt.ArrayLike] = {
        "edge": np.tile(path, (count, 1)),
        "node-feat": node_labels(count),
        "num-node-list": np.full(count, NODES),
        "num-edge-list": np.full(count, NODES - 1),
        "graph-label": labels(count) % 2,
    }
    for name, rows in files.items():
        np.savetxt(folder / f"raw/{name}.csv.gz", rows, "%d", ",")


def tu_folder(folder: Path, count: int) -> None:
    starts = np.arange(1, count * NODES + 1).reshape(count, NODES)[:, :-1].flatten()
    files: dict[str, npt.ArrayLike] = {
        "A": np.column_stack([starts, starts + 1, starts + 1, starts]).reshape(-1, 2),
        "graph_indicator": np.repeat(np.arange(count) + 1, NODES),
        "node_labels": node_labels(count),
        "graph_labels": labels(count) % 2,
    }
    for name, rows in files.items():
        np.savetxt(folder / f"SET_{name}.txt", rows, "%d", ", ")


def one_nucleus() -> Bytes:
    return np.pad(np.ones((8, 8), np.uint8), 12)


def nuclei_folders(folder: Path, count: int) -> None:
    put_images(folder / "images", count)
    nucleus = png(one_nucleus())
    for number in range(count):
        put(folder / f"instances/{number}.png", nucleus)


def nuclei_arrays(folder: Path, count: int) -> None:
    np.save(folder / "images.npy", noise(count, SIDE, SIDE, 3))
    np.save(folder / "labels.npy", np.broadcast_to(one_nucleus()[..., None], (count, SIDE, SIDE, 2)))
