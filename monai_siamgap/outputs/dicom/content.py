"""The content tree of a Structured Report, after TID 1500: a group for each knee, and one for each measured part."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from monai_siamgap.anatomy import FilmResult
from monai_siamgap.errors import ReasonCode
from monai_siamgap.grades import KL_NAMES
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.radiographs.dicom import PRODUCT
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.records.measurements import SCHEME, Column, MeasurementInfo, Shape, Value

NOTICE = "Research use only. Not for diagnosis."

_SIDES = {"R": codes.SCT.Right, "L": codes.SCT.Left}
_PARTS = {"medial": codes.SCT.Medial, "lateral": codes.SCT.Lateral}
_UNITS = {"": codes.UCUM.NoUnits, "%": codes.UCUM.Percent, "deg": codes.UCUM.Degree}
_CORNERS = Code("CORNERS", SCHEME, "Corners of the region examined")
# OHIF draws a report with the usual title on its image, and shows one with any other as text.
_TEXT_TITLE = Code("NO_IMAGE_REPORT", SCHEME, "No grade, since the image could not be read")
_REFUSED_BY_TAGS = (ReasonCode.VIEW, ReasonCode.CHILD)

Group = hd.sr.MeasurementsAndQualitativeEvaluations
MakeUid = Callable[..., str]
"""From some words to a UID that only this report has."""


class SourceImage(NamedTuple):
    """The image that a report is about.

    Attributes:
        sop_class, instance: its UIDs.
        size: its stored columns and rows, by its tags.
        film: its pixels, upright, if they could be read.
    """

    sop_class: str
    instance: str
    size: Box
    film: Radiograph | None

    @property
    def reference(self) -> hd.sr.SourceImageForRegion:
        """What coordinates are selected from."""
        return hd.sr.SourceImageForRegion(self.sop_class, self.instance)

    def region(self, knee: KneeRecord) -> Box:
        """A knee's box in the stored columns and rows; the whole image for one that was not found."""
        return self.film.as_stored(knee.box) if self.film and knee.box else self.size

    def coordinates(self, shape: Shape) -> hd.sr.CoordinatesForMeasurement:
        """A shape in the stored columns and rows."""
        assert self.film is not None
        points = np.array([self.film.as_stored(Box(x, y, x, y))[:2] for x, y in shape.points])
        kind, points = ("POLYLINE", points) if np.ptp(points, 0).any() else ("POINT", points[:1])
        return hd.sr.CoordinatesForMeasurement(kind, points, self.reference)


def can_be_shown(result: FilmResult) -> bool:
    """Whether a viewer can be expected to show the image, and so the report on it."""
    return result.film is not None or result.findings[0].reason_code in _REFUSED_BY_TAGS


def measurement_groups(result: FilmResult, image: SourceImage, model: str, uid: MakeUid) -> Iterator[Group]:
    """A film's findings."""
    for index, knee in enumerate(result.findings):
        measured, comments = [], [f"Refused: {knee.reason}."] if knee.reason else []
        for info in (info for info in result.measurements if info.name in knee.measurements):
            remark = knee.measurements[info.name].remark
            parts = [_commented(it, remark) for it in _parts(knee, info, image, partial(uid, str(index), info.name))]
            measured += parts
            comments += [] if parts else [remark]
        whole = _commented(_knee(knee, image, model, uid(str(index))), " ".join(filter(None, comments)))
        if can_be_shown(result):
            yield from (_with_corners(group, image, knee) for group in (whole, *measured))
        else:
            whole[0].ContinuityOfContent = "SEPARATE"  # as text, each item then has a line and a name
            yield whole


def empty_report(result: FilmResult, image: SourceImage) -> hd.sr.MeasurementReport:
    """The tree's root. Its last item is for the groups, and holds a stand-in that only refers to the ``image``."""
    source = hd.sr.SourceImageForMeasurementGroup(image.sop_class, image.instance)
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=generate_uid(entropy_srcs=[PRODUCT]), name=PRODUCT)
    return hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=codes.SCT.PlainRadiography,
        imaging_measurements=[Group(hd.sr.TrackingIdentifier(generate_uid(), PRODUCT), source_images=[source])],
        title=None if can_be_shown(result) else _TEXT_TITLE,
    )


def _knee(knee: KneeRecord, image: SourceImage, model: str, uid: str) -> Group:
    """A knee's grade. One that was not found has no box, and refers to the whole image."""
    probabilities = [
        *((f"P_KL{grade}", f"Probability of KL-{grade}", p) for grade, p in knee.probabilities.items()),
        ("P_OA", "Probability of KL-2 or above", knee.p_oa),
        ("P_EARLY_OA", "Probability of KL-2 rather than KL-0", knee.p_early_oa),
    ]
    if knee.grade is None:
        verdict = Code("NOT_GRADED", SCHEME, "Not graded")
    else:
        verdict = Code(f"KL{knee.grade}", SCHEME, f"KL-{knee.grade} ({KL_NAMES[knee.grade]})")
    place: dict[str, object] = {}
    template: type = Group
    if knee.box is None or image.film is None:
        place["source_images"] = [hd.sr.SourceImageForMeasurementGroup(image.sop_class, image.instance)]
    else:
        outline = _corners(image.region(knee))[[0, 1, 2, 3, 0]]
        template = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations
        place["referenced_region"] = hd.sr.ImageRegion("POLYLINE", outline, image.reference)
    return template(
        tracking_identifier=_tracking(knee, uid),
        **place,
        finding_sites=[hd.sr.FindingSite(codes.SCT.Knee, _SIDES.get(knee.side))],
        algorithm_id=hd.sr.AlgorithmIdentification(PRODUCT, model),
        measurements=[
            hd.sr.Measurement(Code(name, SCHEME, meaning), p, codes.UCUM.NoUnits)
            for name, meaning, p in probabilities
            if p is not None
        ],
        qualitative_evaluations=[hd.sr.QualitativeEvaluation(Code("KL", SCHEME, "Kellgren-Lawrence grade"), verdict)],
    )


def _parts(knee: KneeRecord, info: MeasurementInfo, image: SourceImage, uid: MakeUid) -> Iterator[Group]:
    """A measurement's values. They have groups of their own, since a region's (TID 1419) take no coordinates."""
    found = knee.measurements[info.name]
    known = sorted((it for it in info.shown_columns if it.name in found.values), key=lambda it: it.unit == "%")
    for part in dict.fromkeys(column.part for column in known):
        places = [image.coordinates(shape) for shape in found.shapes if shape.part == part]
        columns = [column for column in known if column.part == part]
        group = Group(
            tracking_identifier=_tracking(knee, uid(part), f", {f'{part} {info.title.lower()}'.strip()}"),
            finding_type=_code(info.code, info.name, info.title),
            finding_sites=[hd.sr.FindingSite(codes.SCT.Knee, _SIDES.get(knee.side), _PARTS.get(part))],
            algorithm_id=hd.sr.AlgorithmIdentification(PRODUCT, found.version),
            measurements=[_number(it, found.values[it.name], places) for it in columns if it.kind != "string"],
        )
        for it in (column for column in columns if column.kind == "string"):
            text = hd.sr.TextContentItem(_code(it.code, it.name, it.meaning), str(found.values[it.name]), "CONTAINS")
            group[0].ContentSequence.append(text)
        yield group


def _number(column: Column, value: Value, places: list[hd.sr.CoordinatesForMeasurement]) -> hd.sr.Measurement:
    return hd.sr.Measurement(
        _code(column.code, column.name, column.meaning),
        float(value),
        unit_code(column.unit),
        derivation=Code(*column.derivation) if column.derivation else None,
        referenced_coordinates=places or None,
    )


def unit_code(unit: str) -> Code:
    """From UCUM's spelling."""
    return _UNITS.get(unit, Code(unit, "UCUM", unit))


def _code(declared: tuple[str, str, str] | None, name: str, meaning: str) -> Code:
    return Code(*declared or (name.upper(), SCHEME, meaning[:64]))


def _tracking(knee: KneeRecord, uid: str, part: str = "") -> hd.sr.TrackingIdentifier:
    return hd.sr.TrackingIdentifier(uid, f"{knee.side} knee{part}".strip())


def _corners(box: Box) -> np.ndarray:
    return np.array([[box.x0, box.y0], [box.x1, box.y0], [box.x1, box.y1], [box.x0, box.y1]], float)


def _with_corners(group: Group, image: SourceImage, knee: KneeRecord) -> Group:
    """OHIF fails on a group without coordinates, and prints all numbers of one with a line over the joint. Of one whose
    first coordinates are loose points it draws only those, which leaves the text to the labels."""
    corners = hd.sr.ScoordContentItem(
        _CORNERS, "MULTIPOINT", _corners(image.region(knee)), relationship_type="CONTAINS"
    )
    corners.ContentSequence = hd.sr.ContentSequence([image.reference])
    items = group[0].ContentSequence
    items.insert(next((at for at, it in enumerate(items) if it.ValueType == "SCOORD"), len(items)), corners)
    return group


def _commented(group: Group, comment: str) -> Group:
    group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, f"{comment} {NOTICE}".strip(), "CONTAINS"))
    return group
