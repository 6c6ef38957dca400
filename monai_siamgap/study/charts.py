"""The summary's figures, as SVG whose text can still be edited."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from monai_siamgap.grades import KL_GRADES
from monai_siamgap.records.measurements import MeasurementInfo
from monai_siamgap.stats.plots import BLUE, INK, draw_confusion
from monai_siamgap.study.counting import LEFT_OUT, WITHOUT_GRADE
from monai_siamgap.study.measurement_charts import draw_by_grade, draw_over_time

_GREY = "#b8c2cc"
_GRADES = [f"KL {grade}" for grade in KL_GRADES]
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "siamgap",
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def draw_charts(summary: dict[str, Any], measurements: Sequence[MeasurementInfo]) -> dict[str, str]:
    """The figures that a summary has the numbers for, by name."""
    charts = {"flow": _svg([_flow], summary, 7, 5.8)}
    if summary["prevalence"]:
        charts["prevalence"] = _svg([_prevalence], summary, 7, 3.2)
    if "confusion" in summary.get("agreement", {}):
        charts["confusion"] = _svg([_confusion], summary, 3.8, 3.6)
    for info in measurements:
        for name, draw in (("by_grade", draw_by_grade), ("over_time", draw_over_time)):
            numbers = summary["measurements"][info.name][name]
            # One patient has no mean.
            drawn = {column for column, rows in numbers.items() if any(row.get("mean", True) for row in rows)}
            if panels := [partial(draw, info.name, it) for it in info.columns if it.name in drawn]:
                charts[f"{info.name}_{name}"] = _svg(panels, summary, 7, 3.1)
    return charts


def _svg(
    panels: Sequence[Callable[[Axes, dict[str, Any]], None]], summary: dict[str, Any], width: float, height: float
) -> str:
    with rc_context(_STYLE):
        figure = Figure(figsize=(width, height), layout="constrained")
        for draw, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
            draw(axes, summary)
        figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None})
    return text.getvalue()


def _flow(axes: Axes, summary: dict[str, Any]) -> None:
    counts = summary["counts"]
    status, source = counts["by_status"], counts["by_source"]
    steps = [
        [f"Files: {counts['files']:,}"],
        [f"Radiographs: {counts['films']:,}"],
        [
            f"Radiographs of knees: {counts['films_with_knees']:,}",
            f"Knees on them: {counts['knee_visits'] + counts['retakes']:,}",
        ],
        [f"Knee-visits: {counts['knee_visits']:,}", f"Knees: {counts['knees']:,}; patients: {counts['patients']:,}"],
        [
            f"Knee-visits with a grade: {status.get('graded', 0):,}",
            f"By readers: {source.get('reader', 0):,}; by the model: {source.get('model', 0):,}",
        ],
    ]
    exits = [
        {LEFT_OUT[name]: count for name, count in counts["files_left_out"].items() if count},
        {LEFT_OUT[name]: count for name, count in counts["films_left_out"].items() if count},
        {"Retakes": counts["retakes"]},
        {name: status[code] for code, name in WITHOUT_GRADE.items() if code in status},
    ]
    exits = [reasons or {"Left out": 0} for reasons in exits]
    arrow = {"arrowstyle": "-|>", "color": INK, "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
    reach = [_box(axes, 0.01, -row, lines, is_step=True) for row, lines in enumerate(steps)]
    for row, reasons in enumerate(exits):
        _box(axes, 0.55, -row - 0.5, [f"{name}: {count:,}" for name, count in reasons.items()], is_step=False)
        axes.annotate("", (0.23, -row - 1 + reach[row + 1]), (0.23, -row - reach[row]), arrowprops=arrow)
        axes.annotate("", (0.55, -row - 0.5), (0.23, -row - 0.5), arrowprops=arrow)
    axes.set(xlim=(0, 1), ylim=(-4.3, 0.22))
    axes.set_axis_off()


def _box(axes: Axes, left: float, middle: float, lines: list[str], is_step: bool) -> float:
    """Draw a box, and give half its height. Each line is placed on its own, so that any font is centred."""
    width, line = 0.44, 0.15
    half = line * len(lines) / 2 + 0.08
    fill = "#e8f0f9" if is_step else "white"
    axes.add_patch(Rectangle((left, middle - half), width, 2 * half, facecolor=fill, edgecolor=INK, linewidth=0.8))
    for index, text in enumerate(lines):
        height, weight = middle + line * ((len(lines) - 1) / 2 - index), "bold" if is_step and not index else "normal"
        axes.text(left + width / 2, height, text, ha="center", va="center", color=INK, weight=weight)
    return half


def _prevalence(axes: Axes, summary: dict[str, Any]) -> None:
    names = {"prevalence": ("Corrected by the readings", BLUE), "model_prevalence": ("Model alone", _GREY)}
    if summary["prevalence_basis"] == "model":
        names = {"prevalence": ("Model alone, unchecked", BLUE)}
    series = [name for name in names if name in summary]
    places, width = np.array([*KL_GRADES, 5.4]), 0.76 / len(series)
    for index, name in enumerate(series):
        shares = [*summary[f"{name}_by_grade"], summary[name]]
        value, low, high = 100 * np.array([[it[end] for it in shares] for end in ("value", "low", "high")])
        across = places + (index - (len(series) - 1) / 2) * width
        axes.bar(across, value, width * 0.94, color=names[name][1], label=names[name][0])
        axes.errorbar(across, value, [value - low, high - value], fmt="none", color=INK, linewidth=0.9, capsize=2.5)
        for x, share, top in zip(across, value, high, strict=True):
            axes.annotate(f"{share:.1f}", (x, top), (0, 3), textcoords="offset points", ha="center", fontsize=9)
    axes.set(xticks=places, xticklabels=[*_GRADES, "OA (KL ≥ 2)"], ylabel="Knees (%)")
    axes.margins(y=0.1)
    axes.set_ylim(bottom=0)
    axes.tick_params(axis="x", length=0)
    axes.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))


def _confusion(axes: Axes, summary: dict[str, Any]) -> None:
    draw_confusion(axes, np.array(summary["agreement"]["confusion"]), KL_GRADES, "Readers", "Model")
