"""A film's joint spaces as its journal's entry keeps them for the report and review, in under 400 bytes a knee."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

import numpy as np

from monai_siamgap.inference.finding import FilmResult
from monai_siamgap.measurements.joint_space import COMPARTMENTS, JointSpace
from monai_siamgap.outputs.width_remarks import spacing_source


def outline_note(reading: FilmResult) -> dict[str, Any]:
    """If the film has a graded knee: ``outlines``, with one or None for each row, and any ``spacing_source``."""
    if all(finding.reason for finding in reading.findings):
        return {}
    note = {"outlines": [finding.measured and _packed(finding.measured) for finding in reading.findings]}
    return note | ({"spacing_source": source} if (source := spacing_source(reading)) else {})


def _packed(measured: JointSpace) -> dict[str, Any]:
    """What ``joint.js`` draws.

    ``crop`` is the standard crop's box on the upright film, and the rest is in that crop's pixels. ``bounds`` is the
    outline's box. ``heights`` has a byte for each of its points, from 0 at the box's top to 255 at its bottom: they
    run in even steps to the right, and back. ``calipers`` has the medial and then the lateral one's ends, if any.
    """
    outline = measured.margins.outline()
    low, high = outline.min(0), outline.max(0)
    heights = np.interp(outline[:, 1], (low[1], high[1]), (0, 255)).round().astype(np.uint8)
    calipers = [measured.calipers[name] for name in COMPARTMENTS if measured.calipers]
    return {
        "crop": _rounded(measured.box),
        "bounds": _rounded([*low, *high]),
        "heights": b64encode(heights.tobytes()).decode(),
        "calipers": _rounded(place for it in calipers for place in (*it.femur, *it.tibia)),
    }


def _rounded(numbers: Iterable[float]) -> list[float]:
    return [round(float(it), 1) for it in numbers]
