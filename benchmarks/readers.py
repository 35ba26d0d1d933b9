"""How the time of `lockstep check` grows with the number of samples, for each reader and with an empty cache."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import reader_sets as sets

TIMINGS = 3
BACKBONE = "{name: resnet10, width: 2}"
MODELS = {
    "classification": BACKBONE,
    "detection": f"{{name: detr, backbone: {BACKBONE}, width: 16, heads: 2, ffn_width: 16}}",
    "graph": "{name: gine, width: 8}",
    "nuclei": f"{{name: hover_next, backbone: {BACKBONE}}}",
}

Writer = Callable[[Path, int], None]

# The task, what writes the set, and the smaller number of samples.
READERS: list[tuple[str, Writer, int]] = [
    ("classification", sets.class_folders, 10_000),
    ("classification", sets.zipped_folders, 10_000),
    ("classification", sets.image_table, 10_000),
    ("classification", sets.tar_shard, 10_000),
    ("classification", sets.lmdb_shard, 10_000),
    ("classification", sets.tfrecord_shard, 10_000),
    ("classification", sets.idx_pair, 10_000),
    ("classification", sets.cifar_batch, 10_000),
    ("classification", sets.npy_pair, 10_000),
    ("detection", sets.coco, 10_000),
    ("detection", sets.voc, 10_000),
    ("detection", sets.yolo, 10_000),
    ("detection", sets.borehole_logs, 1_000),
    ("graph", sets.smiles_table, 10_000),
    ("graph", sets.ogb_folder, 10_000),
    ("graph", sets.tu_folder, 10_000),
    ("nuclei", sets.nuclei_folders, 5_000),
    ("nuclei", sets.nuclei_arrays, 5_000),
]


def time_check(program: Path, task: str, data: Path) -> float:
    words = [str(program), "check", "--quick", f"task={task}", f"model={MODELS[task]}", f"data.path={data}"]
    words += ["augment=[]"] if task == "nuclei" else []  # The usual steps need larger tiles.
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        done = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"LOCKSTEP_CACHE": cache})
        seconds = time.perf_counter() - began
    if done.returncode != 0:
        sys.exit(done.stderr)
    return seconds


def time_reader(program: Path, task: str, write: Writer, count: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder, count)
        data = folder / "set.zip" if write is sets.zipped_folders else folder
        return statistics.median(time_check(program, task, data) for _ in range(TIMINGS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", help="by their names in the table; all by default")
    parser.add_argument("--program", type=Path, default=Path(sys.executable).with_name("lockstep"))
    arguments = parser.parse_args()

    print(f"Seconds, as the median of {TIMINGS} timings.\nreader          samples    time  ten times  ratio")
    for task, write, count in READERS:
        if arguments.readers and write.__name__ not in arguments.readers:
            continue
        few, many = (time_reader(arguments.program, task, write, samples) for samples in (count, 10 * count))
        print(f"{write.__name__:15}{count:8,}{few:8.2f}{many:11.2f}{many / few:7.1f}", flush=True)


if __name__ == "__main__":
    main()
