"""Whole films around knee crops, on which the locator has to search."""

import numpy as np
from scipy import ndimage

_THIGH, _SHIN, _MARGINS = 351, 550, (85, 116)  # in pixels; off the centre, so that a mirrored box would not fit
_TAPER_LENGTH = 75


def one_leg(crop: np.ndarray) -> np.ndarray:
    """An 8-bit film of 1200 rows and 500 columns: a ``[299, 299]`` crop between a drawn thigh and a drawn shin."""
    knee = np.pad(crop.astype(float), ((0, 0), _MARGINS), "linear_ramp")
    film = np.vstack([_continued(knee[0], _THIGH, 0.7)[::-1], knee, _continued(knee[-1], _SHIN, 0.75)])
    return film.round().astype(np.uint8)


def two_legs(right: np.ndarray, left: np.ndarray) -> np.ndarray:
    """A film of 1200 rows and 1000 columns from the crops of a right and a left knee, as if facing the patient."""
    return np.hstack([one_leg(right[:, ::-1])[:, ::-1], one_leg(left)])


def _continued(row: np.ndarray, length: int, taper: float) -> np.ndarray:
    """Rows that carry on from one, and in which its bones narrow to a share ``taper`` of their width."""
    distance, across = np.arange(length)[:, None], np.linspace(-1, 1, len(row))
    progress = 1 - np.exp(-distance / _TAPER_LENGTH)
    source = across + progress * (1 / taper - 1) * np.sin(np.pi * across) / np.pi
    sharp, smooth = (np.interp(source, across, it) for it in (row, ndimage.gaussian_filter1d(row, 4)))
    return smooth + (sharp - smooth) * np.exp(-distance / 8)
