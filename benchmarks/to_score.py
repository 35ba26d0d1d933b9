"""Times whole runs, from the start of the process to a fixed validation score: lockstep, and a usual PyTorch script.

Both train the same network by the same recipe on the same split, with nothing cached. For Tox21 the script needs RDKit.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GOALS = {"fashion-mnist": ("accuracy", 0.9), "tox21": ("roc_auc", 0.7)}


def time_to(words: list[str], log: Path, metric: str, goal: float) -> str:
    began, cache = time.perf_counter(), {"LOCKSTEP_CACHE": str(log.parent.with_name("cache"))}
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=os.environ | cache) as process:
        while True:
            ended, lines = process.poll() is not None, log.read_text().split("\n")[:-1] if log.exists() else []
            for record in map(json.loads, lines):
                if record["split"] == "val" and record[metric] >= goal:
                    process.kill()
                    seconds = time.perf_counter() - began
                    return f"{seconds:6.1f} s: {metric} {record[metric]:.3f} at epoch {record['epoch']:.0f}"
            if ended:
                sys.exit(f"{words[0]} did not reach {goal}:\n{process.communicate()[1]}")
            time.sleep(0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", choices=GOALS)
    parser.add_argument("data", help="the folder of Fashion-MNIST's files, or tox21.csv.gz")
    parser.add_argument("--program", default=str(Path(sys.executable).with_name("lockstep")))
    arguments = parser.parse_args()
    here, goal = Path(__file__).parent, GOALS[arguments.example]
    with tempfile.TemporaryDirectory() as folder:
        run, log = Path(folder) / "run", Path(folder) / "script.jsonl"
        config = [str(here.parent / f"examples/{arguments.example}.yaml"), f"data.path={arguments.data}"]
        ours = [arguments.program, "train", *config, "--ranks", "1", "--out", str(run)]
        print("lockstep", time_to(ours, run / "metrics.jsonl", *goal), flush=True)
        script = [
            sys.executable,
            str(here / "usual_script.py"),
            arguments.example,
            arguments.data,
            str(run / "splits.csv"),
            str(log),
        ]
        print("PyTorch ", time_to(script, log, *goal))


if __name__ == "__main__":
    main()
