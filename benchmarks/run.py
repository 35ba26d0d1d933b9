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
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import lockstep
import torch
from arithmetic import count_flops, measure_peak_gflops
from measure import TIMINGS, TUNED_MALLOC, WARM_UPS, Figures, pooled, run_to_end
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
    peers: list[str]
    waiting: dict[str, subprocess.Popen[str]] = field(default_factory=dict)  # Peers that compile ahead of their turn.

    def write_data(self, samples: int) -> None:
        (self.folder / "data").mkdir(exist_ok=True)
        (self.folder / "config.yaml").write_text(json.dumps(self.workload.config(self.folder / "data", samples)))

    def command(self, overrides: Config) -> list[str]:
        shutil.rmtree(self.folder / "run", ignore_errors=True)
        fixed: Config = {"data.split": "none", "train.batch_size": self.batch_size}
        keys = [f"{key}={json.dumps(value)}" for key, value in (fixed | overrides).items()]
        flags = ["--device", self.device.type, "--ranks", "1", "--out", str(self.folder / "run")]
        return [str(self.program), "train", str(self.folder / "config.yaml"), *keys, *flags]

    def train(self, overrides: Config) -> tuple[list[dict[str, float]], int]:
        """The training records, and the peak of resident bytes."""
        printed, resident = run_to_end(self.command(overrides))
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

    def check_and_count(self) -> int:
        """Checks the loss, and returns the arithmetic of a step. The CPU's smaller batch does for both."""
        size = min(self.batch_size, self.workload.cpu_batch_size)
        small = replace(self, batch_size=size, folder=self.folder / "check")
        small.folder.mkdir()
        small.check_loss()

        batch = next(self.workload.batches(small.folder / "data", size, self.device))
        return count_flops(self.workload.model().to(self.device), batch) * self.batch_size // size

    def time_first_step(self) -> float:
        words = self.command({"train.duration": "1 step", "log.every": "1 step"})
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
        return Figures(steps, None if mode else self.time_first_step(), None, peak)

    def peer_command(self, peer: str) -> list[str]:
        # A peer's timing ends with a wait for the GPU, so it needs fewer steps than one from lockstep's log.
        steps = max(5, self.steps // 5) if self.device.type == "cuda" else self.steps
        arguments = [self.name, peer, self.folder, self.batch_size, steps]
        return [sys.executable, str(Path(__file__).with_name("peer.py")), *map(str, arguments)]

    def start_compiling(self) -> None:
        for peer in filter(MODES.get, self.peers):
            pipe = subprocess.PIPE
            self.waiting[peer] = subprocess.Popen(self.peer_command(peer), stdin=pipe, stdout=pipe, text=True)

    def finish_compiling(self) -> None:
        for peer, process in self.waiting.items():
            if "ready\n" not in (process.stdout or []):
                sys.exit(f"The {peer} peer of {self.name} failed.")

    def measure_peer(self, peer: str) -> Figures:
        resident = None
        if process := self.waiting.pop(peer, None):
            process.communicate("\n")
            if process.returncode != 0:
                sys.exit(f"The {peer} peer of {self.name} failed.")
        else:
            variables = TUNED_MALLOC if self.device.type == "cpu" and peer != "untuned" else None
            _, resident = run_to_end([*self.peer_command(peer), str(time.time())], variables)

        figures = Figures(**json.loads((self.folder / f"{peer}.json").read_text()))
        figures.peak_bytes = figures.peak_bytes or resident
        return figures

    def measure(self, rounds: int) -> dict[str, Figures]:
        """The first is lockstep with its defaults."""
        ours = GPU_MODES if self.device.type == "cuda" else {"lockstep": {}}
        turns = [
            [*map(self.measure_lockstep, ours.values()), *map(self.measure_peer, self.peers)] for _ in range(rounds)
        ]
        return dict(zip([*ours, *self.peers], map(pooled, zip(*turns, strict=True)), strict=True))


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


def make_bench(name: str, arguments: argparse.Namespace, device: torch.device, folder: Path) -> Bench:
    """Writes its data too."""
    workload = load_workload(name)
    if device.type == "cuda":
        size, steps = workload.batch_size, 10 if workload.fills_gpu else 100
        peers = ["eager", "compiled"] + ([] if workload.fills_gpu else ["graphs"])
    else:
        size, steps, peers = workload.cpu_batch_size, workload.cpu_steps, ["untuned", "eager", "compiled"]

    size, steps, peers = arguments.batch_size or size, arguments.steps or steps, arguments.peers or peers
    bench = Bench(name, workload, arguments.program, device, size, steps, folder / name, peers)
    bench.folder.mkdir()
    bench.write_data(BATCHES_OF_DATA * size)
    return bench


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(MODULES), help=f"any of {', '.join(MODULES)}")
    parser.add_argument("--peers", nargs="+", choices=MODES, help="by default all that the device has")
    parser.add_argument("--program", type=Path, default=Path(sys.executable).with_name("lockstep"))
    parser.add_argument("--batch-size", type=int, help="in place of the workload's own")
    parser.add_argument("--steps", type=int, help="in one timing; by default as the workload says")
    parser.add_argument(
        "--compile-together", action="store_true", help="compile all peers at once, if there are the cores and memory"
    )
    parser.add_argument("--rounds", type=int, default=1, help="turns for each contender, for a machine that drifts")
    parser.add_argument("--json", type=Path, help="write all timings here, for chart.py")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(MODULES):
        parser.error(f"there is no workload {', '.join(unknown)}")
    return arguments


def main(arguments: argparse.Namespace, folder: Path) -> None:
    on_gpu = torch.cuda.is_available()
    device = torch.device("cuda" if on_gpu else "cpu")
    benches = [make_bench(name, arguments, device, folder) for name in dict.fromkeys(arguments.workloads)]
    for bench in benches if arguments.compile_together else []:
        bench.start_compiling()
    flops = {bench.name: bench.check_and_count() for bench in benches}
    torch.cuda.empty_cache()
    for bench in benches:
        bench.finish_compiling()

    hardware = torch.cuda.get_device_name() if on_gpu else describe_cpu()
    timings = TIMINGS * arguments.rounds
    print(f"{hardware}; torch {torch.__version__}. A step is the median of {timings} timings. Ratios are to lockstep.")
    print(f"{'':23}{'step, ms':>17}{'least to most':>21}{'GFLOP/s':>9}", end="")
    print(f"{'kernels, ms':>17}{'first step, s':>17}{'peak, MB':>17}")
    results: dict[str, dict[str, object]] = {}
    peak = 0.0
    for bench in benches:
        if not on_gpu:  # Each time, since a shared machine has slow spells.
            peak = max(peak, measure_peak_gflops())
        figures = bench.measure(arguments.rounds)
        for contender, found in figures.items():
            print_row(f"{bench.name} {bench.batch_size} {contender}", found, figures["lockstep"], flops[bench.name])

        results[bench.name] = {contender: asdict(found) for contender, found in figures.items()}
        if arguments.json:
            arguments.json.write_text(json.dumps({"hardware": hardware, "workloads": results}))
    if not on_gpu:
        print(f"The machine's peak is {peak:.0f} GFLOP/s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(read_arguments(), Path(scratch))
