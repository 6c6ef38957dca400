"""Plain borders, which viewers, scanners and collimators put around a picture."""

import numpy as np
from scipy import ndimage

from monai_siamgap.records.boxes import Box

_TOLERANCES = (0, 0.04, 0.04)  # of the range of grey: an exact border, a lossy one, and a second one within
_SAMPLES = 128  # along a line
_PLAIN_SHARE, _STEP_SHARE = 0.9, 0.6
_MIN_INSIDE = 48


def inside_borders(pixels: np.ndarray) -> Box:
    """The part of an ``[H, W]`` image inside its plain borders, in whole pixels.

    A border is of one grey, apart from some text, and ends in a straight step. Air and burnt-out bone are plain too,
    but they fade into the picture, and stay.
    """
    top, bottom, left, right = 0, pixels.shape[0], 0, pixels.shape[1]
    spread = float(np.ptp(_sampled(_sampled(pixels).T)))
    for tolerance in _TOLERANCES:
        above, below, before, after = _depths(pixels[top:bottom, left:right], tolerance * spread)
        if tolerance and not (above or below or before or after):
            break
        top, bottom, left, right = top + above, bottom - below, left + before, right - after
    return Box(left, top, right, bottom)


def _sampled(lines: np.ndarray) -> np.ndarray:
    return lines[:, :: max(lines.shape[1] // _SAMPLES, 1)]


def _is_plain(lines: np.ndarray, tolerance: float) -> np.ndarray:
    lines = np.sort(_sampled(lines), 1)
    return (np.abs(lines - lines[:, lines.shape[1] // 2, None]) <= tolerance).mean(1) >= _PLAIN_SHARE


def _margins(lines: np.ndarray, tolerance: float) -> tuple[int, int]:
    """How many lines at each end lie outside the picture. Short runs of lines that are not plain are text."""
    if not _is_plain(lines[[0, -1]], tolerance).any():
        return 0, 0
    runs = [run for (run,) in ndimage.find_objects(ndimage.label(~_is_plain(lines, tolerance))[0])]
    longest = max((run.stop - run.start for run in runs), default=0)
    if longest < _MIN_INSIDE:
        return 0, 0
    runs = [run for run in runs if run.stop - run.start > longest / 6]
    return runs[0].start, len(lines) - runs[-1].stop


def _depths(pixels: np.ndarray, tolerance: float) -> list[int]:
    """The depth of the border at the top, the bottom, the left and the right."""
    top, bottom, left, right = margins = (*_margins(pixels, tolerance), *_margins(pixels.T, tolerance))
    if not any(margins):
        return [0] * 4
    down, across = pixels[:, left : pixels.shape[1] - right], pixels[top : len(pixels) - bottom].T
    inward = zip((down, down[::-1], across, across[::-1]), margins, strict=True)
    depths = [_step(_sampled(lines), margin, tolerance) for lines, margin in inward]
    # A black border shows no step beside air, nor a white one beside burnt-out bone. There it is as deep as elsewhere.
    usual = min(filter(None, depths), default=0) if all(margins) else 0
    return [depth or min(usual, margin) for depth, margin in zip(depths, margins, strict=True)]


def _step(lines: np.ndarray, margin: int, tolerance: float) -> int:
    """Where the step at the end of a margin is complete, or 0 if there is none."""
    blur = 2 if tolerance else 0  # resizing and compression soften a step
    jumps = np.abs(lines[margin + blur] - lines[max(margin - 1 - blur, 0)])
    if not margin or (jumps > 2 * tolerance).mean() < _STEP_SHARE:
        return 0
    soft = [abs(np.median(lines[line + 1] - lines[line])) > tolerance for line in range(margin, margin + blur)]
    return margin + int(sum(soft))
