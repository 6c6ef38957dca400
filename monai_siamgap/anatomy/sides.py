"""Which knee is it? From tags, the file's name, or the reading convention; else nobody knows."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai_siamgap.radiographs.boxes import Box
from monai_siamgap.radiographs.radiograph import Radiograph

# left-knee, LeftKnee, knee_rt; 9001695L, 17_L_AP, knee_r. Any other lone letter is as likely an initial.
_SIDE_IN_NAME = re.compile(
    r"(?<![a-z])(?:left|right|lt|rt)(?=knee|[^a-z]|$)|(?<=knee)(?:left|right)(?![a-z])"
    r"|(?:(?<=\d)|(?<=\d[ ._-]))[lr](?=[ _-]|$)|(?:(?<=[_-])|(?<=knee ))[lr]$",
    re.I,
)
_HASH = re.compile(r"[a-z\d]{16,}$", re.I)


def stem(path: Path) -> str:
    """A file's name without its extensions. The numbers of a DICOM UID are not extensions."""
    return re.sub(r"(\.[a-z][a-z\d]{1,4})+$", "", path.name, flags=re.I)


def split_side(name: str) -> tuple[str, str]:
    """``"9001695L"`` to ``("9001695", "L")``. The side is empty where a name gives none, or both."""
    sides = {word[0].upper() for word in _SIDE_IN_NAME.findall(name)}
    both = re.search(r"(?<![a-z])[lr][ _&+-]+[lr]$", name, re.I)
    if len(sides) != 1 or both or _HASH.search(name):
        return name, ""
    return re.sub(r"([ ._-])[ ._-]+", r"\1", _SIDE_IN_NAME.sub("", name)).strip(" ._-") or name, sides.pop()


def knee_sides(film: Radiograph, path: Path, boxes: Sequence[Box]) -> list[tuple[str, str]]:
    """The side (``R``, ``L`` or empty) and what says so, for each of a film's knees from image left to right."""
    tags: Any = film.header if film.header is not None else {}
    unknown = [("", "")] * len(boxes)
    if len(boxes) == 2 and abs(boxes[0].y0 - boxes[1].y0) < boxes[0].height / 2:
        toward = next(iter(tags.get("PatientOrientation") or ()), "")[:1]  # where the rows run
        if toward in ("L", "R"):
            return [(side, "DICOM tag") for side in ("RL" if toward == "L" else "LR")]
        return [(side, "reading convention") for side in "RL"]
    told = (str(tags.get(keyword)).upper() for keyword in ("ImageLaterality", "Laterality"))
    tagged = next((side for side in told if side in ("R", "L", "B")), "")
    named = split_side(stem(path))[1]
    if len(boxes) != 1 or (tagged and named and tagged != named):
        return unknown
    if tagged in ("R", "L"):
        return [(tagged, "DICOM tag")]
    return [(named, "file name")] if named else unknown
