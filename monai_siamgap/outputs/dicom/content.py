"""The content tree of a Structured Report, after TID 1500: a group for each knee, and one for each measured part."""

from collections.abc import Iterator

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from monai_siamgap.anatomy import FilmResult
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

Group = hd.sr.MeasurementsAndQualitativeEvaluations
Source = tuple[str, str]
"""An image's SOP class and instance."""


def measurement_groups(result: FilmResult, image: Source, model: str) -> list[Group]:
    """A film's findings, with coordinates in the stored rows and columns of its ``image``."""
    groups = []
    for knee in result.findings:
        measured, comments = [], [f"Refused: {knee.reason}."] if knee.reason else []
        for info in (info for info in result.measurements if info.name in knee.measurements):
            remark = knee.measurements[info.name].remark
            parts = [_commented(it, remark) for it in _parts(knee, info, result.film, image)]
            measured += parts
            comments += [] if parts else [remark]
        groups += [_commented(_knee(knee, result.film, image, model), " ".join(filter(None, comments))), *measured]
    return groups


def empty_report(image: Source) -> hd.sr.MeasurementReport:
    """The tree's root. Its last item is for the groups, and holds a stand-in that only refers to the ``image``."""
    source = hd.sr.SourceImageForMeasurementGroup(*image)
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=generate_uid(entropy_srcs=[PRODUCT]), name=PRODUCT)
    return hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=codes.SCT.PlainRadiography,
        imaging_measurements=[Group(hd.sr.TrackingIdentifier(generate_uid(), PRODUCT), source_images=[source])],
    )


def _knee(knee: KneeRecord, film: Radiograph | None, image: Source, model: str) -> Group:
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
    if knee.box is None or film is None:
        place["source_images"] = [hd.sr.SourceImageForMeasurementGroup(*image)]
    else:
        x0, y0, x1, y1 = film.as_stored(knee.box)
        outline = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]], float)
        template = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations
        place["referenced_region"] = hd.sr.ImageRegion("POLYLINE", outline, hd.sr.SourceImageForRegion(*image))
    return template(
        tracking_identifier=_tracking(knee, image),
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


def _parts(knee: KneeRecord, info: MeasurementInfo, film: Radiograph | None, image: Source) -> Iterator[Group]:
    """A measurement's values. They have groups of their own, since a region's (TID 1419) take no coordinates."""
    found = knee.measurements[info.name]
    known = sorted((it for it in info.shown_columns if it.name in found.values), key=lambda it: it.unit == "%")
    for part in dict.fromkeys(column.part for column in known):
        places = [_coordinates(shape, film, image) for shape in found.shapes if shape.part == part and film]
        columns = [column for column in known if column.part == part]
        group = Group(
            tracking_identifier=_tracking(knee, image, f", {f'{part} {info.title.lower()}'.strip()}"),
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
        _UNITS.get(column.unit, Code(column.unit, "UCUM", column.unit)),
        derivation=Code(*column.derivation) if column.derivation else None,
        referenced_coordinates=places or None,
    )


def _code(declared: tuple[str, str, str] | None, name: str, meaning: str) -> Code:
    return Code(*declared or (name.upper(), SCHEME, meaning[:64]))


def _coordinates(shape: Shape, film: Radiograph, image: Source) -> hd.sr.CoordinatesForMeasurement:
    points = np.array([film.as_stored(Box(x, y, x, y))[:2] for x, y in shape.points])
    kind, points = ("POLYLINE", points) if np.ptp(points, 0).any() else ("POINT", points[:1])
    return hd.sr.CoordinatesForMeasurement(kind, points, hd.sr.SourceImageForRegion(*image))


def _tracking(knee: KneeRecord, image: Source, part: str = "") -> hd.sr.TrackingIdentifier:
    uid = generate_uid(entropy_srcs=[image[1], str(list(knee.box.rounded() if knee.box else [None] * 4)), part])
    return hd.sr.TrackingIdentifier(uid, f"{knee.side} knee{part}".strip())


def _commented(group: Group, comment: str) -> Group:
    group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, f"{comment} {NOTICE}".strip(), "CONTAINS"))
    return group
