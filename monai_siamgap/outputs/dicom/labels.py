"""Labels: groups that repeat a report's findings in the form in which OHIF prints them on the film.

OHIF shows no coded value. Of a group it prints five lines at most: the comments, each followed by a colon, and then the
numbers. The text hangs from the first number's coordinates, and the other numbers' are drawn with it.
"""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from monai_siamgap.anatomy import FilmResult
from monai_siamgap.grades import KL_NAMES
from monai_siamgap.outputs.dicom.content import Group, MakeUid, SourceImage, can_be_shown, unit_code
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.records.measurements import SCHEME, Column, MeasurementInfo, Shape

_LINES, _LETTERS, _CAPTION_LETTERS = 5, 64, 40
_HEIGHT, _WIDTH, _VIEW_WIDTH = 0.12, 0.3, 1.25  # of a label and of a usual viewport, in heights of that viewport
_NAMES = {"R": "Right knee", "L": "Left knee", "": "Knee (side unknown)"}
_PRINTS_AS_ZERO = 1e-6  # OHIF leaves out a number that is 0


class _Number(NamedTuple):
    name: str
    caption: str
    value: float
    unit: str
    shape: Shape | None = None


def label_groups(result: FilmResult, image: SourceImage, uid: MakeUid) -> Iterator[Group]:
    """For each knee, a label with its side and its grade or reason and its first values, and more for any others."""
    if not can_be_shown(result):
        return
    for index, (knee, places) in enumerate(zip(result.findings, _places(result.findings, image), strict=True)):
        for row, (label, place) in enumerate(zip(_labels(knee, result.measurements), places, strict=False)):
            tracking = hd.sr.TrackingIdentifier(uid("label", str(index), str(row)), f"{knee.side} knee, label".strip())
            yield _group(tracking, *label, place, image)


def _places(knees: Sequence[KneeRecord], image: SourceImage) -> Iterator[list[tuple[float, float]]]:
    """For each knee, the top left corners of its labels. They are clear of the joint, and of the shaft if there is
    room, since yellow is hard to read on bone."""
    size, refused = image.size, count()
    view = max(size.height, size.width / _VIEW_WIDTH)
    step, room = _HEIGHT * view, size.width - _WIDTH * view - max(image.region(knee).x0 for knee in knees)
    for index, knee in enumerate(knees):
        box = image.region(knee)
        if knee.grade is None:  # its long lines run past the next knee, so they stand at the top of the film
            yield [(box.x0 if knee.box else size.width * index / len(knees), next(refused) * step)]
            continue
        _, top, shaft, bottom = box.part(0, 0.35, 0.7, 0.7)
        under = np.arange(max(min(box.y1, size.height - 1.1 * step), bottom), size.height - step, step)
        rows = [*under, *np.arange(top - step, 0, -step)] or [0]
        yield [(min(box.x0 + max(room, 0), shaft), y) for y in rows]


def _labels(knee: KneeRecord, measurements: Sequence[MeasurementInfo]) -> Iterator[tuple[list[str], list[_Number]]]:
    if knee.grade is None:
        lines = [line for clause in knee.reason.split("; ") for line in textwrap.wrap(clause, _LETTERS)]
        title = f"{_NAMES[knee.side]}, not graded" if knee.side or knee.box else "Not graded"
        yield [title, *lines], [_Number("GRADES", "Grades given", 0, "{none}")]
        return
    labels = [[_Number("P", "Probability", 100 * knee.probabilities[knee.grade], "%")]]
    for info in (info for info in measurements if info.name in knee.measurements):
        numbers = list(_numbers(knee, info))
        for together in (numbers[at : at + _LINES] for at in range(0, len(numbers), _LINES)):
            if len(labels[-1]) + len(together) > _LINES - (len(labels) == 1):
                labels.append([])
            labels[-1] += together
    yield [f"{_NAMES[knee.side]}, KL-{knee.grade} ({KL_NAMES[knee.grade]})"], labels[0]
    yield from (([], [it._replace(shape=None) for it in label]) for label in labels[1:])  # the joint stays clear


def _numbers(knee: KneeRecord, info: MeasurementInfo) -> Iterator[_Number]:
    """One value for each of a measurement's labels: a percentage only where there is no other."""
    found = knee.measurements[info.name]
    by_label: dict[str, Column] = {}
    for column in sorted(info.shown_columns, key=lambda it: it.unit == "%"):
        if column.name in found.values and column.kind != "string":
            by_label.setdefault(f"{info.title}, {column.label}" if column.label else column.meaning, column)
    for label, column in by_label.items():
        shape = next((it for it in found.shapes if it.part == column.part), None)
        value = float(found.values[column.name]) or _PRINTS_AS_ZERO
        yield _Number(
            column.name.upper(), label, value, "{unitless}" if column.unit in ("", "1") else column.unit, shape
        )


def _group(
    tracking: hd.sr.TrackingIdentifier,
    comments: list[str],
    numbers: list[_Number],
    place: tuple[float, float],
    image: SourceImage,
) -> Group:
    measurements = []
    for at, number in enumerate(numbers):
        if at and number.shape:
            where = [image.coordinates(number.shape)]
        else:  # a circle too small to see: among lines, OHIF would start the text at their right end
            dot = np.array([place, (place[0] + 0.01, place[1])])
            where = [] if at else [hd.sr.CoordinatesForMeasurement("CIRCLE", dot, image.reference)]
        name = Code(
            f"LABEL_{number.name}", SCHEME, textwrap.shorten(number.caption, _CAPTION_LETTERS, placeholder="...")
        )
        measurements.append(
            hd.sr.Measurement(name, number.value, unit_code(number.unit), referenced_coordinates=where or None)
        )
    group = Group(tracking, measurements=measurements)
    group[0].ContentSequence.extend(hd.sr.TextContentItem(codes.DCM.Comment, it, "CONTAINS") for it in comments)
    # A template of its own keeps a label out of the answers to queries for measurement groups.
    (template,) = group[0].ContentTemplateSequence
    template.MappingResource, template.TemplateIdentifier = SCHEME, "LABEL"
    return group
