"""Times a training step in lockstep and in PyTorch, once both have given the same loss from the same weights."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import affnet
import detr
import graphs
import nuclei
import resnets
import torch
from safetensors.torch import load_file
from workload import Config, Workload

WORKLOADS = resnets.WORKLOADS | affnet.WORKLOADS | detr.WORKLOADS | nuclei.WORKLOADS | graphs.WORKLOADS
PEERS = {"eager": None, "compiled": "default", "graphs": "reduce-overhead"}  # The modes of torch.compile.
TIMINGS = 5
BATCHES_OF_DATA = 4


@dataclass(frozen=True)
class Bench:
    workload: Workload
    program: Path
    device: torch.device
    batch_size: int
    steps: int  # In one timing, and in the warm-up.
    folder: Path

    def train(self, samples: int, overrides: Config) -> list[dict[str, float]]:
        """Runs lockstep on fresh data, and returns its training records."""
        (self.folder / "data").mkdir(exist_ok=True)
        config = self.folder / "config.yaml"
        config.write_text(json.dumps(self.workload.config(self.folder / "data", samples)))
        fixed = {"data.split": "none", "train.batch_size": self.batch_size, "train.threads": torch.get_num_threads()}
        keys = [f"{key}={json.dumps(value)}" for key, value in (fixed | overrides).items()]
        flags = ["--device", self.device.type, "--ranks", "1", "--out", str(self.folder / "run"), "--overwrite"]
        done = subprocess.run([str(self.program), "train", str(config), *keys, *flags], capture_output=True, text=True)
        if done.returncode != 0 or "uncaptured" in done.stderr:
            sys.exit(done.stderr)
        return [json.loads(line) for line in (self.folder / "run/metrics.jsonl").read_text().splitlines()]

    def check_loss(self) -> None:
        """One batch is the whole set, so its order does not matter; at rate 0 the saved weights are those used.

        The third step is taken, because on a GPU the first is not a replay.
        """
        still = {"train.duration": "3 steps", "log.every": "1 step", "train.precision": "fp32", "optimizer.lr": 0}
        ours = self.train(self.batch_size, self.workload.plain | still)[-1]["loss"]
        model = self.workload.model()
        for module in model.modules():
            if type(module).__name__ in ("Dropout", "MultiheadAttention", "DropPath"):
                module.eval()
        model.get_submodule("net").load_state_dict(load_file(self.folder / "run/last.safetensors"))
        batch = next(self.workload.batches(self.folder / "data", self.batch_size, self.device))
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            theirs = model.to(self.device)(*batch).item()
        if not math.isclose(ours, theirs, rel_tol=1e-4):
            sys.exit(f"The losses differ: {ours} in lockstep and {theirs} in PyTorch.")

    def time_lockstep(self) -> list[float]:
        timed: Config = {"train.duration": f"{(1 + TIMINGS) * self.steps} steps", "log.every": f"{self.steps} steps"}
        records = self.train(
            BATCHES_OF_DATA * self.batch_size, timed | {"train.deterministic": False, "eval.every": "never"}
        )
        return [self.batch_size / record["samples_per_second"] for record in records[1:]]

    def time_peer(self, mode: str | None) -> list[float]:
        model = self.workload.model().to(self.device)
        optimizer = self.workload.optimizer(model)
        loss_of = torch.compile(model, mode=mode) if mode else model
        batches = self.workload.batches(self.folder / "data", self.batch_size, self.device)
        on_gpu = self.device.type == "cuda"
        floats = [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
        average = [tensor.clone() for tensor in floats]
        seconds = []
        for _ in range(1 + TIMINGS):
            began = time.perf_counter()
            for _ in range(self.steps):
                optimizer.zero_grad()
                with torch.autocast("cuda", torch.bfloat16, enabled=on_gpu and self.workload.mixed_precision):
                    loss = loss_of(*next(batches))
                loss.backward()
                if self.workload.clip_norm:
                    torch.nn.utils.clip_grad_norm_(model.parameters(), self.workload.clip_norm)
                optimizer.step()
                if self.workload.ema_decay:
                    torch._foreach_lerp_(average, floats, 1 - self.workload.ema_decay)
            if on_gpu:
                torch.cuda.synchronize()
            seconds.append((time.perf_counter() - began) / self.steps)
        return seconds[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=["eager"])
    parser.add_argument("--program", type=Path, default=Path(sys.executable).with_name("lockstep"))
    parser.add_argument("--batch-size", type=int, help="in place of the workload's own")
    parser.add_argument("--steps", type=int, help="in one timing; by default 100 on a GPU and 2 on CPU")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(unknown)}")

    on_gpu = torch.cuda.is_available()
    device = torch.device("cuda" if on_gpu else "cpu")
    torch.backends.cudnn.benchmark = True
    hardware = torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads"
    print(f"{hardware}; torch {torch.__version__}. Milliseconds a step: median (least to most) of {TIMINGS} timings.")
    for name in arguments.workloads:
        workload = WORKLOADS[name]
        size, steps = arguments.batch_size or workload.batch_size, arguments.steps or (100 if on_gpu else 2)
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(workload, arguments.program, device, size, steps, Path(folder))
            bench.check_loss()
            torch.cuda.empty_cache()
            times = {"lockstep": bench.time_lockstep()} | {p: bench.time_peer(PEERS[p]) for p in arguments.peers}
        for contender, seconds in times.items():
            median = statistics.median(seconds)
            spread = f"{1e3 * median:9.2f} ({1e3 * min(seconds):.2f} to {1e3 * max(seconds):.2f})"
            ratio = median / statistics.median(times["lockstep"])
            print(f"{name:9} batch {size:<4} {contender:9}{spread:32} {ratio:.2f} x lockstep", flush=True)


if __name__ == "__main__":
    main()
