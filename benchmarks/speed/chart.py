"""Error against time, for every method that was run on the same table."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def draw(records: list[dict[str, Any]], path: Path) -> None:
    by_work: dict[str, list[dict[str, Any]]] = {}
    for record in records:
        if "error_ratio" in record:
            by_work.setdefault(record["work"], []).append(record)
    panels = {work: rows for work, rows in by_work.items() if len(rows) > 1}
    if not panels:
        return
    figure = Figure(figsize=(3.3 * len(panels), 3.6), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for ax, (work, rows) in zip(axes, panels.items(), strict=True):
        for i, row in enumerate(sorted(rows, key=lambda row: row["seconds"])):
            point = row["seconds"], row["error_ratio"]
            ax.plot(*point, "o", color="tab:blue" if row["method"] == "dask_mom" else "tab:gray")
            ax.annotate(
                row["method"],
                point,
                (0, -13 if i % 2 else 7),
                textcoords="offset points",
                ha="center",
                size=8,
            )
        ax.set(xscale="log", yscale="log", xlabel="seconds")
        ax.set_title(work, size=9)
        ax.margins(0.25, 0.15)
    axes[0].set_ylabel("error ratio (1 = fit of the clean rows)")
    figure.savefig(path, dpi=90)
