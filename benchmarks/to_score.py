"""Times whole runs, from the start of the process to a fixed validation score: lockstep, and a usual PyTorch script.

All train the same network by the same recipe on the same split. Nothing is cached, except that torch.compile runs a
second time with what it cached in the first. For Tox21 the script needs RDKit.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import TUNED_MALLOC

GOALS = {"fashion-mnist": ("accuracy", 0.91), "tox21": ("roc_auc", 0.7)}


def time_to(words: list[str], log: Path, metric: str, goal: float, variables: dict[str, str]) -> str:
    began = time.perf_counter()
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=os.environ | variables) as process:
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
        run = Path(folder) / "run"
        config = [str(here.parent / f"examples/{arguments.example}.yaml"), f"data.path={arguments.data}"]
        ours = [arguments.program, "train", *config, "--ranks", "1", "--out", str(run)]
        taken = time_to(ours, run / "metrics.jsonl", *goal, {"LOCKSTEP_CACHE": f"{folder}/cache"})
        print(f"{'lockstep':18}{taken}", flush=True)

        script = [sys.executable, str(here / "usual_script.py"), arguments.example, arguments.data]
        variables = TUNED_MALLOC | {"TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor"}
        for title, mode in {"eager": "eager", "compiled": "compiled", "compiled, cached": "compiled"}.items():
            log = Path(folder) / f"{title}.jsonl"
            taken = time_to([*script, str(run / "splits.csv"), str(log), mode], log, *goal, variables)
            print(f"{title:18}{taken}", flush=True)


if __name__ == "__main__":
    main()
