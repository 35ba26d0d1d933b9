"""A run's curves as a Matplotlib figure."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

Records = list[dict[str, Any]]


def draw_panel(axes: Axes, records: Records, name: str) -> None:
    """Draws one curve per split and kind of weights. Each has the same colour in every panel."""
    series = dict.fromkeys((record["split"], record["weights"]) for record in records)
    for colour, (split, weights) in enumerate(series):
        shown = [r for r in records if (r["split"], r["weights"]) == (split, weights) and r.get(name) is not None]
        if not shown:
            continue

        line = "-" if split == "train" and len(shown) > 1 else ".-"
        label = split if weights == "raw" else f"{split} ({weights})"
        axes.plot([r["epoch"] for r in shown], [r[name] for r in shown], f"C{colour}{line}", label=label)

    axes.set(title=name, xlabel="epoch")
    axes.grid(alpha=0.3)
    if axes.lines:
        axes.legend()


def draw_curves(records: Records, metric: str) -> Figure:
    names = list(dict.fromkeys(["loss", metric, "lr"]))  # The metric may be the loss.
    figure = Figure(figsize=(4 * len(names), 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names)), names, strict=True):
        draw_panel(axes, records, name)
    return figure
