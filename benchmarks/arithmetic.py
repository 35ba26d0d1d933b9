"""How much arithmetic a step has, and how much the machine can do."""

import math
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode
from workload import Batch


def convolution_backward(dy: Sequence[int], _: object, weight: Sequence[int], *rest: Any, **__: object) -> int:  # noqa: ANN401
    """PyTorch's own formula leaves the groups out. The last argument says which gradients are wanted."""
    return 2 * math.prod(dy) * math.prod(weight[1:]) * int(sum(rest[-1][:2]))


def count_flops(model: torch.nn.Module, batch: Batch) -> int:
    """Of the convolutions and matrix products of one step, by their definitions. Winograd's method does fewer."""
    formulas = {torch.ops.aten.convolution_backward: convolution_backward}
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        model(*batch).backward()
    return int(counter.get_total_flops())


def measure_peak_gflops() -> float:
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("peak.cpp"), Path(folder) / "peak"
        subprocess.run(["c++", "-O3", "-march=native", "-fopenmp", source, "-o", program], check=True)
        return float(subprocess.check_output([program]))
