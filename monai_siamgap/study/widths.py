"""The joint space widths of a cohort's knees, and their change between visits."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from monai_siamgap.measurements.joint_space import JSW_COLUMNS
from monai_siamgap.stats.intervals import estimate
from monai_siamgap.study.observations import Observation

WIDTH_COLUMNS = (*JSW_COLUMNS, *(f"{name}_change" for name in JSW_COLUMNS), "spacing_source")
"""Of ``knees.csv``."""
_MAX_PLATEAU_CHANGE = 0.1  # bone does not grow so: a film was resized, or magnified differently


def width_cells(knee: Observation) -> dict[str, Any]:
    """A knee's widths, and what gave its millimetres. Older results have neither."""
    cells = {name: knee.row.get(name) for name in JSW_COLUMNS}
    has_mm = cells["jsw_medial_mm"] is not None
    return cells | {"spacing_source": knee.film.entry.get("spacing_source") if has_mm else None}


def add_width_changes(table: pd.DataFrame, is_followed: pd.Series) -> None:
    """Each width less that at the ``knee``'s first measured visit. Millimetres need one scale at both."""
    measured = table[is_followed & table.jsw_medial_pct.notna()]
    baseline = measured.drop_duplicates("knee").set_index("knee").loc[measured.knee].set_axis(measured.index)
    is_same_scale = measured.spacing_source.notna() & (measured.spacing_source == baseline.spacing_source)
    is_same_scale &= ~((_plateau_mm(measured) / _plateau_mm(baseline) - 1).abs() > _MAX_PLATEAU_CHANGE)
    for name in JSW_COLUMNS:
        change = (measured[name] - baseline[name]).round(2)
        table[f"{name}_change"] = change.where(is_same_scale) if name.endswith("_mm") else change


def _plateau_mm(knees: pd.DataFrame) -> pd.Series:
    """Missing where both widths are 0."""
    return 100 * (knees.jsw_medial_mm + knees.jsw_lateral_mm) / (knees.jsw_medial_pct + knees.jsw_lateral_pct)


def width_change(table: pd.DataFrame) -> dict[str, Any] | None:
    """The mean changes from each knee's first measured visit to its last; None if no knee was measured twice."""
    last = table[table.jsw_medial_pct_change.notna()].groupby("knee").tail(-1).drop_duplicates("knee", keep="last")
    if last.empty:
        return None
    found = {}
    for name in JSW_COLUMNS:
        knees = last[last[f"{name}_change"].notna()]
        mean = clustered_mean(knees[f"{name}_change"].to_numpy(), knees.cluster.to_numpy())
        found[name] = {"knees": len(knees), "patients": knees.cluster.nunique(), "mean": mean}
    return found


def clustered_mean(values: np.ndarray, patients: np.ndarray) -> dict[str, float] | None:
    """A mean with Student's 95 % interval, on a standard error from leaving out one patient at a time.

    Returns:
        None for fewer than two patients, who show nothing of how patients differ.
    """
    patients = np.unique(patients, return_inverse=True)[1]
    sums, sizes = np.bincount(patients, values), np.bincount(patients)
    if (count := len(sizes)) < 2:
        return None
    mean, without = values.mean(), (values.sum() - sums) / (len(values) - sizes)
    margin = stats.t.ppf(0.975, count - 1) * np.sqrt((count - 1) * np.mean((without - mean) ** 2))
    return estimate(mean, mean - margin, mean + margin)
