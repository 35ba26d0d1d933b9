"""Draws the step times that `run.py --json FILE` measured, as the README shows them."""

import argparse
import json
import statistics
from pathlib import Path

import matplotlib.pyplot as plt

BARS = {
    "lockstep": ("lockstep", "#0b6bcb"),
    "compiled": ("torch.compile", "#e08a1e"),
    "eager": ("eager PyTorch", "#9aa3ad"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_text())

    figure, axes = plt.subplots(figsize=(8, 5), layout="constrained")
    for place, contenders in enumerate(results["workloads"].values()):
        times = {name: 1e3 * statistics.median(contenders[name]["steps"]) for name in BARS}
        for offset, (name, (label, colour)) in enumerate(BARS.items(), -1):
            bar = axes.barh(place + 0.28 * offset, times[name], 0.26, color=colour, label=None if place else label)
            text = f"{times[name]:,.0f}"
            if name == "lockstep":
                text += f"   {min(times['compiled'], times['eager']) / times[name]:.1f} times as fast"
            axes.bar_label(bar, [text], padding=3, fontsize=8, color=colour if name == "lockstep" else "#444444")

    axes.set_yticks(range(len(results["workloads"])), list(results["workloads"]))
    axes.invert_yaxis()
    axes.margins(x=0.08, y=0.02)
    axes.set_xlabel("Milliseconds for one training step (shorter is better)")
    axes.set_title(results["hardware"], loc="left", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(arguments.picture, dpi=110)


if __name__ == "__main__":
    main()
