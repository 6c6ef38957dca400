"""A measured value by grade, and its change over time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from monai_siamgap.records.measurements import Column
from monai_siamgap.stats.plots import BLUE, INK

_COLOURS = (BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # told apart with any colour vision
_MARKERS = "osD^v"


def draw_by_grade(measurement: str, column: Column, axes: Axes, summary: dict[str, Any]) -> None:
    """Boxes of the quartiles, with whiskers from the 5th to the 95th percentile."""
    rows = summary["measurements"][measurement]["by_grade"][column.name]
    boxes = [
        {"whislo": it["p5"], "q1": it["q1"], "med": it["median"], "q3": it["q3"], "whishi": it["p95"]}
        | {"label": f"KL {it['grade']}\n{it['knees']:,}"}
        for it in rows
    ]
    style = {"facecolor": "#e8f0f9", "edgecolor": INK}
    axes.bxp(boxes, showfliers=False, patch_artist=True, boxprops=style, medianprops={"color": BLUE, "linewidth": 2})
    axes.set_title(column.meaning, fontsize=10)
    axes.set_ylim(bottom=min(0, *(it["p5"] for it in rows)))
    axes.tick_params(axis="x", length=0)


def draw_over_time(measurement: str, column: Column, axes: Axes, summary: dict[str, Any]) -> None:
    """The mean change since baseline with its interval, for each group if there are any."""
    groups = summary["by_group"]["groups"] if "by_group" in summary else [summary["measurements"][measurement]]
    lines = []
    for number, group in enumerate(groups):
        known = [it for it in group["over_time"].get(column.name, ()) if it["mean"]]
        points = [(0, 0, 0, 0), *((it["years"], *map(it["mean"].get, ("value", "low", "high"))) for it in known)]
        years, value, low, high = np.array(points, float).T
        years[1:] += 0.015 * years[-1] * (number - (len(groups) - 1) / 2)  # or the groups' bars would hide each other
        colour, marker = _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]
        errors = [value - low, high - value]
        lines.append(axes.errorbar(years, value, errors, color=colour, marker=marker, ms=4, lw=1.2, capsize=2.5))
    axes.axhline(0, color=INK, linewidth=0.6)
    axes.set_title(column.meaning, fontsize=10)
    axes.set(xlabel="Years since baseline", ylabel="Mean change")
    if "by_group" in summary:
        axes.legend(lines, [it["name"] for it in groups], frameon=False)
