"""One PyTorch contender, in a process of its own that imports only its workload. run.py starts it."""

import dataclasses
import importlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from measure import PROFILED_STEPS, TIMINGS, WARM_UPS, Figures, kernel_seconds
from workload import Workload

MODULES = {"resnet18": "resnets", "resnet50": "resnets", "affnet": "affnet", "detr": "detr", "nuclei": "nuclei"}
MODULES |= {"gine": "graphs", "ptensors": "graphs", "exported18": "resnets"}
MODULES |= {"gpt": "programs", "forecast": "programs", "autoencoder": "programs"}
# Each peer's mode of torch.compile. "untuned" is eager as it comes, without the settings of malloc.
MODES = {"untuned": None, "eager": None, "compiled": "default", "graphs": "reduce-overhead"}
STEPS_TO_COMPILE = 8  # Batches of graphs vary in size, so a later step compiles again.


def load_workload(name: str) -> Workload:
    workload: Workload = importlib.import_module(MODULES[name]).WORKLOADS[name]
    return workload


def make_step(workload: Workload, mode: str | None, data: Path, size: int, device: torch.device) -> Callable[[], None]:
    model = workload.model().to(device)
    optimizer = workload.optimizer(model)
    loss_of = torch.compile(model, mode=mode) if mode else model
    batches = workload.batches(data, size, device)
    floats = [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
    average = [tensor.clone() for tensor in floats if workload.ema_decay]

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=device.type == "cuda" and workload.mixed_precision):
            loss = loss_of(*next(batches))
        loss.backward()
        if workload.clip_norm:
            torch.nn.utils.clip_grad_norm_(model.parameters(), workload.clip_norm)
        optimizer.step()
        if workload.ema_decay:
            torch._foreach_lerp_(average, floats, 1 - workload.ema_decay)

    return step


def measure(name: str, peer: str, folder: Path, size: int, steps: int, started: float | None) -> Figures:
    """Without the time when it was `started`, it compiles beside others, and then waits for its turn."""
    on_gpu = torch.cuda.is_available()
    torch.backends.cudnn.benchmark = True
    step = make_step(load_workload(name), MODES[peer], folder / "data", size, torch.device("cuda" if on_gpu else "cpu"))

    def take(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            step()
        if on_gpu:
            torch.cuda.synchronize()
        return (time.perf_counter() - began) / count

    take(1)
    first_step = None if started is None else time.time() - started
    if started is None:
        take(STEPS_TO_COMPILE)
        torch.cuda.empty_cache()
        print("ready", flush=True)
        input()
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()

    figures = Figures([take(steps) for _ in range(WARM_UPS + TIMINGS)][WARM_UPS:], first_step, None, None)
    if on_gpu:
        figures.peak_bytes = torch.cuda.max_memory_reserved()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            take(PROFILED_STEPS)
        profile.export_chrome_trace(str(folder / f"{peer}-trace.json"))
        figures.kernels = kernel_seconds(folder / f"{peer}-trace.json")
    return figures


if __name__ == "__main__":
    name, peer, folder, size, steps, *started = sys.argv[1:]
    found = measure(name, peer, Path(folder), int(size), int(steps), float(started[0]) if started else None)
    (Path(folder) / f"{peer}.json").write_text(json.dumps(dataclasses.asdict(found)))
