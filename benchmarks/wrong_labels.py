"""Changes 5% of Fashion-MNIST's labels at random, trains, and counts the changed ones among the first suspects.

Further arguments override examples/fashion-mnist.yaml.
"""

import argparse
import csv
import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[1] / "examples/fashion-mnist.yaml"
CHANGED_SHARE = 0.05
CLASSES = 10


def read_idx(path: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def save_with_wrong_labels(source: Path, folder: Path, share: float, clean_test: bool) -> dict[str, set[int]]:
    """Saves this share of each file as arrays, and returns the rows of each whose labels were changed."""
    random = np.random.default_rng(0)
    changed = {}
    for split, prefix in {"train": "train", "test": "t10k"}.items():
        labels = read_idx(source / f"{prefix}-labels-idx1-ubyte.gz", 8).astype(np.int64)
        labels = labels[: round(share * len(labels))]
        images = read_idx(source / f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)[: len(labels)]

        count = 0 if clean_test and split == "test" else round(CHANGED_SHARE * len(labels))
        rows = random.choice(len(labels), count, replace=False)
        labels[rows] = (labels[rows] + random.integers(1, CLASSES, count)) % CLASSES
        changed[split] = set(rows.tolist())

        np.save(folder / f"{split}_images.npy", images)
        np.save(folder / f"{split}_labels.npy", labels)
    return changed


def was_changed(sample: str, changed: dict[str, set[int]]) -> bool:
    """A sample's name is that of its file, and then its row."""
    return int(sample.rstrip("]").split("[")[1]) in changed[sample.split("_")[0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--share", type=float, default=1, help="use only this share of the images")
    parser.add_argument("--clean-test", action="store_true", help="leave the labels of the test split as they are")
    parser.add_argument("--out", type=Path, help="keep the run here")
    parser.add_argument("--program", default=str(Path(sys.executable).with_name("lockstep")))
    arguments, overrides = parser.parse_known_args()

    with tempfile.TemporaryDirectory() as folder:
        data, run = Path(folder) / "data", arguments.out or Path(folder) / "run"
        data.mkdir()
        changed = save_with_wrong_labels(arguments.data, data, arguments.share, arguments.clean_test)
        words = [arguments.program, "train", EXAMPLE, f"data.path={data}", *overrides, "--ranks", "1", "--out", run]
        subprocess.run(words, check=True)
        with (run / "suspect_labels.csv").open(newline="") as file:
            hits = [was_changed(row["sample"], changed) for row in csv.DictReader(file)]

    print(f"{sum(hits)} of {len(hits)} labels were changed")
    for first in sorted({100, 500, sum(hits)}):
        print(f"of the first {first} suspects, {sum(hits[:first])} are changed ones ({np.mean(hits[:first]):.1%})")


if __name__ == "__main__":
    main()
