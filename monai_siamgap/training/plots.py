"""Pictures of an evaluation. They are drawn without pyplot, so that they need no display and leave no state."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from monai_siamgap.stats.plots import BLUE, draw_confusion
from monai_siamgap.training.metrics import Predictions


def save_plots(predictions: Predictions, subject: str, folder: Path) -> None:
    """Write ``confusion``, ``calibration`` and, where there are KL-0 and KL-2 knees, ``roc``, as PNG and SVG."""
    plots = {"confusion": _confusion, "calibration": _calibration}
    if "early_oa_auc" in predictions.metrics():
        plots["roc"] = _roc
    for name, draw in plots.items():
        figure = Figure(figsize=(5, 5), layout="constrained")
        axes = figure.subplots()
        axes.set_title(f"{draw(axes, predictions)}\n{subject}", fontsize=11)
        for suffix in ("png", "svg"):
            figure.savefig(folder / f"{name}.{suffix}", dpi=130)


def _confusion(axes: Axes, predictions: Predictions) -> str:
    draw_confusion(axes, predictions.confusion, predictions.grades, "Labelled", "Predicted")
    return "Knees by grade, shaded by share of the row"


def _roc(axes: Axes, predictions: Predictions) -> str:
    false_alarms, hits, _ = roc_curve(*predictions.early_oa())
    axes.plot(false_alarms, hits, color=BLUE, clip_on=False)
    _unit_square(axes, "1 − specificity", "Sensitivity")
    return f"KL-0 against KL-2: AUC {predictions.metrics()['early_oa_auc']:.3f}"


def _calibration(axes: Axes, predictions: Predictions) -> str:
    knees, confidence, right = predictions.reliability()
    axes.plot(confidence, right, "o-", color=BLUE, clip_on=False)
    for count, x, y in zip(knees, confidence, right, strict=True):
        axes.annotate(str(count), (x, y), (4, 7 if y < 0.1 else -13), textcoords="offset points", fontsize=9)
    _unit_square(axes, "Probability of the likeliest grade (labels count knees)", "Share graded right")
    return f"Expected calibration error {predictions.metrics()['calibration_error']:.3f}"


def _unit_square(axes: Axes, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=across, ylabel=up, aspect="equal")
    axes.spines[["top", "right"]].set_visible(False)
