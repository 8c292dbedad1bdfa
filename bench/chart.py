"""The chart of the performance page."""

from pathlib import Path

CONTENDERS = {"gpu-eval": "#0072b2", "floor": "#999999", "scors": "#009e73"}
CONTENDERS |= {"torchmetrics": "#cc79a7", "scikit-learn": "#e69f00"}
MARKERS = "o|s^D"


def draw(seconds: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for (name, colour), marker in zip(CONTENDERS.items(), MARKERS, strict=True):
        points = [(times[name], work) for work, times in seconds.items() if name in times]
        if points:
            size = 200 if name == "floor" else 36
            axes.scatter(*zip(*points, strict=True), s=size, c=colour, marker=marker, label=name)
    axes.set(xscale="log", xlabel="Seconds from Parquet, on the CPU (less is better)")
    axes.invert_yaxis()
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(CONTENDERS), frameon=False)
    figure.savefig(path, dpi=130)
