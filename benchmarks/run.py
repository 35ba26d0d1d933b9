"""Times a training step in lockstep and in PyTorch, once both have given the same loss from the same weights."""

import argparse
import json
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import lockstep
import torch
from arithmetic import count_flops, measure_peak_gflops
from measure import PROFILED_STEPS, TIMINGS, TUNED_MALLOC, WARM_UPS, Figures, kernel_seconds, pooled, run_to_end
from peer import MODES, MODULES, load_workload
from workload import Config, Workload

BATCHES_OF_DATA = 4

# All ratios are to the first, which is the default. On one CPU rank the two are the same.
GPU_MODES: dict[str, Config] = {"lockstep": {}, "inexact": {"train.deterministic": False}}


@dataclass(frozen=True)
class Bench:
    name: str
    workload: Workload
    program: Path
    device: torch.device
    batch_size: int
    steps: int  # In one timing, and in the warm-up.
    folder: Path

    def write_data(self, samples: int) -> None:
        (self.folder / "data").mkdir(exist_ok=True)
        (self.folder / "config.yaml").write_text(json.dumps(self.workload.config(self.folder / "data", samples)))

    def command(self, overrides: Config) -> list[str]:
        shutil.rmtree(self.folder / "run", ignore_errors=True)
        fixed: Config = {"data.split": "none", "train.batch_size": self.batch_size}
        keys = [f"{key}={json.dumps(value)}" for key, value in (fixed | overrides).items()]
        flags = ["--device", self.device.type, "--ranks", "1", "--out", str(self.folder / "run")]
        return [str(self.program), "train", str(self.folder / "config.yaml"), *keys, *flags]

    def train(self, overrides: Config, *flags: str) -> tuple[list[dict[str, float]], int]:
        """The training records, and the peak of resident bytes."""
        printed, resident = run_to_end([*self.command(overrides), *flags])
        if "uncaptured" in printed or "failed their check" in printed:
            sys.exit(printed)
        return [json.loads(line) for line in (self.folder / "run/metrics.jsonl").read_text().splitlines()], resident

    def check_loss(self) -> None:
        """One batch is the whole set, so its order does not matter; at rate 0 the saved weights are those used.

        The third step is taken, because on a GPU the first two are run uncaptured.
        """
        still = {"train.duration": "3 steps", "log.every": "1 step", "train.precision": "fp32", "optimizer.lr": 0}
        self.write_data(self.batch_size)
        ours = self.train((self.workload.plain or {}) | still)[0][-1]["loss"]
        model = self.workload.model()
        if self.workload.plain is None:
            ours = lockstep.evaluate(self.folder / "run", split="train", weights="last")["loss"]
            model.eval()
        for module in model.modules():
            if type(module).__name__ in ("Dropout", "MultiheadAttention", "DropPath"):
                module.eval()
        model.get_submodule("net").load_state_dict(lockstep.Run(self.folder / "run").state_dict("last"))
        batch = next(self.workload.batches(self.folder / "data", self.batch_size, self.device))
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            theirs = model.to(self.device)(*batch).item()
        if not math.isclose(ours, theirs, rel_tol=1e-4):
            sys.exit(f"The losses differ: {ours} in lockstep and {theirs} in PyTorch.")

    def count_flops(self) -> int:
        batch = next(self.workload.batches(self.folder / "data", self.batch_size, self.device))
        return count_flops(self.workload.model().to(self.device), batch)

    def time_first_step(self, mode: Config) -> float:
        words = self.command(mode | {"train.duration": "1 step", "log.every": "1 step"})
        log, began = self.folder / "run/metrics.jsonl", time.perf_counter()
        with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not (log.exists() and log.stat().st_size):
                time.sleep(0.02)
            return time.perf_counter() - began

    def measure_lockstep(self, mode: Config) -> Figures:
        timed: Config = {
            "train.duration": f"{(WARM_UPS + TIMINGS) * self.steps} steps",
            "log.every": f"{self.steps} steps",
        }
        records, resident = self.train(timed | mode | {"eval.every": "never"})
        peak = json.loads((self.folder / "run/summary.json").read_text())["peak_gpu_bytes"] or resident
        steps = [self.batch_size / record["samples_per_second"] for record in records[WARM_UPS:]]
        figures = Figures(steps, self.time_first_step(mode), None, peak)
        if self.device.type == "cuda":
            self.train(mode | {"train.duration": f"{3 + PROFILED_STEPS} steps"}, "--profile")
            figures.kernels = kernel_seconds(self.folder / "run/profile.json")
        return figures

    def measure_peer(self, peer: str) -> Figures:
        arguments = [self.name, peer, self.folder, self.batch_size, self.steps, time.time()]
        words = [sys.executable, str(Path(__file__).with_name("peer.py")), *map(str, arguments)]
        _, resident = run_to_end(words, TUNED_MALLOC if self.device.type == "cpu" and peer != "untuned" else None)
        figures = Figures(**json.loads((self.folder / "peer.json").read_text()))
        figures.peak_bytes = figures.peak_bytes or resident
        return figures


def print_row(title: str, found: Figures, ours: Figures, flops: int) -> None:
    def cell(value: float | None, lockstep: float | None, scale: float, digits: int) -> str:
        return f"{f'{value * scale:.{digits}f} ({value / lockstep:.2f}x)' if value and lockstep else '-':>17}"

    step = cell(statistics.median(found.steps), statistics.median(ours.steps), 1e3, 2)
    spread = f"{1e3 * min(found.steps):.2f} to {1e3 * max(found.steps):.2f}"
    rest = cell(found.kernels, ours.kernels, 1e3, 2) + cell(found.first_step, ours.first_step, 1, 1)
    rate = flops / statistics.median(found.steps) / 1e9
    print(
        f"{title:23}{step}{spread:>21}{rate:9.0f}{rest}{cell(found.peak_bytes, ours.peak_bytes, 1e-6, 0)}", flush=True
    )


def describe_cpu() -> str:
    cores, vectors = torch.get_num_threads(), torch.backends.cpu.get_cpu_capability()
    return f"{cores} CPU cores with {vectors}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(MODULES), help=f"any of {', '.join(MODULES)}")
    parser.add_argument("--peers", nargs="+", choices=MODES, help="by default all that the device has")
    parser.add_argument("--program", type=Path, default=Path(sys.executable).with_name("lockstep"))
    parser.add_argument("--batch-size", type=int, help="in place of the workload's own")
    parser.add_argument(
        "--steps", type=int, help="in one timing; by default 100 on a GPU, and on CPU as the workload says"
    )
    parser.add_argument("--rounds", type=int, default=1, help="turns for each contender, for a machine that drifts")
    parser.add_argument("--json", type=Path, help="write all timings here, for chart.py")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(MODULES):
        parser.error(f"there is no workload {', '.join(unknown)}")

    on_gpu = torch.cuda.is_available()
    device = torch.device("cuda" if on_gpu else "cpu")
    hardware = torch.cuda.get_device_name() if on_gpu else describe_cpu()
    timings = TIMINGS * arguments.rounds
    print(f"{hardware}; torch {torch.__version__}. A step is the median of {timings} timings. Ratios are to lockstep.")
    print(f"{'':23}{'step, ms':>17}{'least to most':>21}{'GFLOP/s':>9}", end="")
    print(f"{'kernels, ms':>17}{'first step, s':>17}{'peak, MB':>17}")
    results: dict[str, dict[str, object]] = {}
    peak = 0.0
    for name in arguments.workloads:
        if not on_gpu:  # Each time, since a shared machine has slow spells.
            peak = max(peak, measure_peak_gflops())
        workload = load_workload(name)
        size = arguments.batch_size or (workload.batch_size if on_gpu else workload.cpu_batch_size)
        steps = arguments.steps or (100 if on_gpu else workload.cpu_steps)
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(name, workload, arguments.program, device, size, steps, Path(folder))
            bench.check_loss()
            flops = bench.count_flops()
            torch.cuda.empty_cache()
            bench.write_data(BATCHES_OF_DATA * size)
            peers = arguments.peers or [mode for mode in MODES if mode != ("untuned" if on_gpu else "graphs")]
            ours = GPU_MODES if on_gpu else {"lockstep": {}}
            rounds = [
                [*map(bench.measure_lockstep, ours.values()), *map(bench.measure_peer, peers)]
                for _ in range(arguments.rounds)
            ]
            figures = [pooled(turns) for turns in zip(*rounds, strict=True)]
            for contender, found in zip([*ours, *peers], figures, strict=True):
                print_row(f"{name} {size} {contender}", found, figures[0], flops)
                results.setdefault(name, {})[contender] = asdict(found)
        if arguments.json:
            arguments.json.write_text(json.dumps({"hardware": hardware, "workloads": results}))
    if not on_gpu:
        print(f"The machine's peak is {peak:.0f} GFLOP/s.")


if __name__ == "__main__":
    main()
