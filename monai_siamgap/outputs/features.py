"""``features.npy``: what the network's head read of each graded knee, in the table's order."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from monai_siamgap.files import atomic
from monai_siamgap.inference.finding import FilmResult
from monai_siamgap.results.layout import FEATURE_PARTS, FEATURES


def save_features(reading: FilmResult, folder: Path, key: str) -> None:
    """Keep one file's features, so that they follow its rows when the folder is continued."""
    if rows := [finding.features.numpy() for finding in reading.findings if finding.features is not None]:
        _write(folder / FEATURE_PARTS / f"{key}.npy", np.stack(rows), sync=False)


def join_features(folder: Path, entries: Iterable[dict[str, Any]]) -> None:
    """Write the features of all of a folder's entries as one float32 array."""
    graded = (entry for entry in entries if any(row["status"] == "graded" for row in entry["rows"]))
    parts = [np.load(folder / FEATURE_PARTS / f"{entry['key']}.npy") for entry in graded]
    _write(folder / FEATURES, np.concatenate(parts) if parts else np.empty((0, 0), np.float32), sync=True)


def _write(path: Path, array: np.ndarray, sync: bool) -> None:
    np.save(content := io.BytesIO(), array)
    with atomic(path, sync=sync) as partial:
        partial.write_bytes(content.getbuffer())
