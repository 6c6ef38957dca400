"""The content tree of a Structured Report, after TID 1500: a group for each knee, and one for each compartment."""

from collections.abc import Iterator
from typing import Any

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from monai_siamgap.grades import KL_NAMES
from monai_siamgap.inference.finding import FilmResult, Finding
from monai_siamgap.outputs.width_remarks import remarks
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.radiographs.dicom import PRODUCT
from monai_siamgap.records.boxes import Box

SCHEME = "99SIAMGAP"
NOTICE = "Research use only. Not for diagnosis."

_SIDES = {"R": codes.SCT.Right, "L": codes.SCT.Left}
_COMPARTMENTS = {"medial": codes.SCT.Medial, "lateral": codes.SCT.Lateral}
_JOINT_SPACE = Code("JOINT_SPACE", SCHEME, "Tibiofemoral joint space")
_WIDTHS = {
    "mm": (codes.SCT.Width, codes.UCUM.Millimeter),
    "pct": (Code("JSW_PCT", SCHEME, "Width relative to the tibial plateau's width"), codes.UCUM.Percent),
}

Group = hd.sr.MeasurementsAndQualitativeEvaluations
Source = tuple[str, str]
"""An image's SOP class and instance."""


def measurement_groups(reading: FilmResult, image: Source, model: str) -> list[Group]:
    """A film's findings, with coordinates in the stored rows and columns of its ``image``."""
    groups = []
    for finding, row, remark in zip(reading.findings, reading.rows(), remarks(reading), strict=True):
        widths = [_commented(it, remark) for it in _compartments(finding, row, reading.film, image, model)]
        comment = f"Refused: {finding.reason}." if finding.reason else "" if widths else remark
        groups += [_commented(_knee(finding, row, reading.film, image, model), comment), *widths]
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


def _knee(finding: Finding, row: dict[str, Any], film: Radiograph | None, image: Source, model: str) -> Group:
    """A knee's grade. One that was not found has no box, and refers to the whole image."""
    meanings = {f"p_kl{grade}": f"Probability of KL-{grade}" for grade in finding.probabilities}
    meanings |= {"p_oa": "Probability of KL-2 or above", "p_early_oa": "Probability of KL-2 rather than KL-0"}
    if finding.grade is None:
        verdict = Code("NOT_GRADED", SCHEME, "Not graded")
    else:
        verdict = Code(f"KL{finding.grade}", SCHEME, f"KL-{finding.grade} ({KL_NAMES[finding.grade]})")
    place: dict[str, object] = {}
    template: type = Group
    if finding.box is None or film is None:
        place["source_images"] = [hd.sr.SourceImageForMeasurementGroup(*image)]
    else:
        x0, y0, x1, y1 = film.as_stored(Box(*(row[edge] for edge in Box._fields)))
        outline = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]], float)
        template = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations
        place["referenced_region"] = hd.sr.ImageRegion("POLYLINE", outline, hd.sr.SourceImageForRegion(*image))
    return template(
        tracking_identifier=_tracking(row, image),
        **place,
        finding_sites=[hd.sr.FindingSite(codes.SCT.Knee, _SIDES.get(finding.side))],
        algorithm_id=hd.sr.AlgorithmIdentification(PRODUCT, model),
        measurements=[
            hd.sr.Measurement(Code(column.upper(), SCHEME, meaning), row[column], codes.UCUM.NoUnits)
            for column, meaning in meanings.items()
            if row[column] is not None
        ],
        qualitative_evaluations=[hd.sr.QualitativeEvaluation(Code("KL", SCHEME, "Kellgren-Lawrence grade"), verdict)],
    )


def _compartments(
    finding: Finding, row: dict[str, Any], film: Radiograph | None, image: Source, model: str
) -> Iterator[Group]:
    """A knee's widths. They have groups of their own, since a region's measurements (TID 1419) take no coordinates."""
    if finding.measured is None or film is None:
        return
    for name, caliper in finding.measured.calipers.items():
        upright = finding.measured.on_film([caliper.femur, caliper.tibia])
        ends = np.array([film.as_stored(Box(x, y, x, y))[:2] for x, y in upright])
        shape = ("POLYLINE", ends) if caliper.length else ("POINT", ends[:1])
        place = hd.sr.CoordinatesForMeasurement(*shape, hd.sr.SourceImageForRegion(*image))
        yield Group(
            tracking_identifier=_tracking(row, image, f", {name} joint space"),
            finding_type=_JOINT_SPACE,
            finding_sites=[hd.sr.FindingSite(codes.SCT.Knee, _SIDES.get(finding.side), _COMPARTMENTS[name])],
            algorithm_id=hd.sr.AlgorithmIdentification(PRODUCT, model),
            measurements=[
                hd.sr.Measurement(concept, width, unit, derivation=codes.SCT.Minimum, referenced_coordinates=[place])
                for suffix, (concept, unit) in _WIDTHS.items()
                if (width := row[f"jsw_{name}_{suffix}"]) is not None
            ],
        )


def _tracking(row: dict[str, Any], image: Source, part: str = "") -> hd.sr.TrackingIdentifier:
    uid = generate_uid(entropy_srcs=[image[1], str([row[edge] for edge in Box._fields]), part])
    return hd.sr.TrackingIdentifier(uid, f"{row['side']} knee{part}".strip())


def _commented(group: Group, comment: str) -> Group:
    group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, f"{comment} {NOTICE}".strip(), "CONTAINS"))
    return group
