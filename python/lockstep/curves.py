"""A run's curves as a Matplotlib figure."""

from typing import Any

from matplotlib.figure import Figure


def draw_curves(records: list[dict[str, Any]], metric: str) -> Figure:
    names = list(dict.fromkeys(["loss", metric, "lr"]))
    figure = Figure(figsize=(4 * len(names), 3.2), layout="constrained")
    series = list(dict.fromkeys((record["split"], record["weights"]) for record in records))
    for axes, name in zip(figure.subplots(1, len(names)), names, strict=True):
        for colour, (split, weights) in enumerate(series):
            shown = [r for r in records if (r["split"], r["weights"]) == (split, weights) and r.get(name) is not None]
            if shown:
                style = f"C{colour}" + ("-" if split == "train" and len(shown) > 1 else ".-")
                label = split if weights == "raw" else f"{split} ({weights})"
                axes.plot([r["epoch"] for r in shown], [r[name] for r in shown], style, label=label)
        axes.set(title=name, xlabel="epoch")
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend()
    return figure
