"""Figures that an evaluation and a study share."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

BLUE, INK = "#1f5fa8", "#1c2530"


def draw_confusion(axes: Axes, counts: np.ndarray, grades: Sequence[int], rows: str, columns: str) -> None:
    """A confusion matrix, shaded by each row's shares. ``rows`` and ``columns`` name its axes."""
    shares, ticks = counts / np.maximum(counts.sum(1, keepdims=True), 1e-9), range(len(grades))
    axes.pcolormesh(ticks, ticks, shares, cmap="Blues", vmin=0, vmax=1, edgecolor="white", linewidth=1.5)
    for (row, column), count in np.ndenumerate(counts):
        colour, weight = "white" if shares[row, column] > 0.55 else INK, "bold" if row == column else "normal"
        axes.text(
            column,
            row,
            f"{round(count, 1):,}".removesuffix(".0"),
            ha="center",
            va="center",
            color=colour,
            weight=weight,
        )
    names = [f"KL {grade}" for grade in grades]
    axes.set(xticks=ticks, xticklabels=names, yticks=ticks, yticklabels=names, aspect="equal")
    axes.set(xlabel=columns, ylabel=rows, ylim=(len(grades) - 0.5, -0.5))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
