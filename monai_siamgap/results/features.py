"""``features.npy``: what the network's head read of each graded knee, in the table's order."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from monai_siamgap.files import atomic
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results.layout import FEATURE_PARTS, FEATURES


def save_features(rows: Sequence[np.ndarray], folder: Path, key: str) -> None:
    """Keep one file's features, so that they follow its rows when the folder is continued."""
    if rows:
        _write(folder / FEATURE_PARTS / f"{key}.npy", np.stack(rows), sync=False)


def join_features(folder: Path, films: Iterable[FilmRecord]) -> None:
    """Write the features of all of a folder's films as one float32 array."""
    graded = (film for film in films if any(knee.grade is not None for knee in film.knees))
    parts = [np.load(folder / FEATURE_PARTS / f"{film.key}.npy") for film in graded]
    _write(folder / FEATURES, np.concatenate(parts) if parts else np.empty((0, 0), np.float32), sync=True)


def _write(path: Path, array: np.ndarray, sync: bool) -> None:
    np.save(content := io.BytesIO(), array)
    with atomic(path, sync=sync) as partial:
        partial.write_bytes(content.getbuffer())
