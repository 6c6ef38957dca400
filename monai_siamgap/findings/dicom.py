"""A film's findings as DICOM: a TID 1500 Structured Report and a Secondary Capture, in the source's study."""

import copy
import hashlib
import logging
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from monai_siamgap import __version__
from monai_siamgap.errors import UserError
from monai_siamgap.files import atomic
from monai_siamgap.findings.finding import Finding, Reading
from monai_siamgap.findings.pictures import film_heat, show_film, tint
from monai_siamgap.grades import KL_NAMES
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.radiographs.boxes import Box
from monai_siamgap.radiographs.dicom import PRODUCT
from monai_siamgap.radiographs.tags import discreetly

try:
    import highdicom as hd
except ImportError as error:
    raise UserError("DICOM results need highdicom: install monai-siamgap with its [all] extra") from error

logger = logging.getLogger(__name__)

SCHEME = "99SIAMGAP"
NOTICE = "Research use only. Not for diagnosis."
_SOURCE_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
# Type 2 tags, which anonymisers remove.
_PATIENT_AND_STUDY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_CAPTURE_SIDE = 1400


def write_dicom_results(reading: Reading, model: str, folder: Path, name: str) -> None:
    """Write ``NAME-sr.dcm`` and ``NAME-sc.dcm``, if the film has a graded knee and the UIDs to refer to it by."""
    film = reading.film
    if film is None or film.header is None or all(finding.reason for finding in reading.findings):
        return
    if missing := [uid for uid in _SOURCE_UIDS if not film.header.get(uid)]:
        logger.warning("%s gets no DICOM results, since it has no %s", reading.path, missing[0])
        return
    with discreetly():
        source = _reference(film.header)
        results = {"sr": _report(reading, film, source, model), "sc": _capture(reading, film, source, model)}
        for kind, result in results.items():
            # Copied as they are, afterwards: highdicom rejects values that real archives are full of.
            result.copy_patient_and_study_information(_decoded(film.header))
            with atomic(folder / f"{name}-{kind}.dcm") as partial:
                result.save_as(partial)


def _decoded(header: Dataset) -> Dataset:
    """A copy whose text no longer depends on its character set, so that it can be written as UTF-8."""
    header = copy.deepcopy(header)
    header.remove_private_tags()
    header.decode()
    return header


def _reference(header: Dataset) -> Dataset:
    source = Dataset()
    for keyword in (*_PATIENT_AND_STUDY, *_SOURCE_UIDS):
        setattr(source, keyword, header[keyword].value if keyword in _SOURCE_UIDS else None)
    return source


def _common(film: Radiograph, source: Dataset, model: str, kind: str, number: int) -> dict:
    """The same film and model give the same UIDs, so that a PACS does not store a result twice."""
    pixels = hashlib.sha256(film.pixels.tobytes()).hexdigest()  # careless anonymisers give many films one UID
    seed = [PRODUCT, __version__, model, kind, source.StudyInstanceUID, source.SOPInstanceUID, pixels]
    return {
        "series_instance_uid": generate_uid(entropy_srcs=[*seed, "series"]),
        "sop_instance_uid": generate_uid(entropy_srcs=seed),
        "series_number": number,
        "instance_number": 1,
        "series_description": f"KL {kind} (research use only)",
        "manufacturer": PRODUCT,
        "manufacturer_model_name": PRODUCT,
        "software_versions": (__version__, model),
        "specific_character_set": "ISO_IR 192",
    }


def _report(reading: Reading, film: Radiograph, source: Dataset, model: str) -> Dataset:
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=generate_uid(entropy_srcs=[PRODUCT]), name=PRODUCT)
    knees = zip(reading.findings, reading.rows(), strict=True)
    content = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=codes.SCT.PlainRadiography,
        imaging_measurements=[_knee(finding, row, source, model) for finding, row in knees],
    )
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(SCHEME, name="Kellgren-Lawrence codes of monai-siamgap")
    return hd.sr.ComprehensiveSR(
        evidence=[source],
        content=content,
        is_complete=True,
        coding_schemes=[scheme],
        **_common(film, source, model, "grades", 9001),
    )


def _knee(
    finding: Finding, row: dict, source: Dataset, model: str
) -> hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    x0, y0, x1, y1 = (row[edge] for edge in Box._fields)
    outline = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]], float)
    meanings = {f"p_kl{grade}": f"Probability of KL-{grade}" for grade in finding.probabilities}
    meanings |= {"p_oa": "Probability of KL-2 or above", "p_early_oa": "Probability of KL-2 rather than KL-0"}
    if finding.grade is None:
        verdict = Code("NOT_GRADED", SCHEME, "Not graded")
    else:
        verdict = Code(f"KL{finding.grade}", SCHEME, f"KL-{finding.grade} ({KL_NAMES[finding.grade]})")
    image = hd.sr.SourceImageForRegion(source.SOPClassUID, source.SOPInstanceUID)
    laterality = {"R": codes.SCT.Right, "L": codes.SCT.Left}.get(finding.side)
    group = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(
            generate_uid(entropy_srcs=[source.SOPInstanceUID, str(outline)]), f"{finding.side} knee".strip()
        ),
        referenced_region=hd.sr.ImageRegion("POLYLINE", outline, image),
        finding_sites=[hd.sr.FindingSite(codes.SCT.Knee, laterality)],
        algorithm_id=hd.sr.AlgorithmIdentification(PRODUCT, model),
        measurements=[
            hd.sr.Measurement(Code(column.upper(), SCHEME, meaning), row[column], codes.UCUM.NoUnits)
            for column, meaning in meanings.items()
            if row[column] is not None
        ],
        qualitative_evaluations=[hd.sr.QualitativeEvaluation(Code("KL", SCHEME, "Kellgren-Lawrence grade"), verdict)],
    )
    remark = f"Refused: {finding.reason}. {NOTICE}" if finding.reason else NOTICE
    group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, remark, "CONTAINS"))
    return group


def _capture(reading: Reading, film: Radiograph, source: Dataset, model: str) -> Dataset:
    capture = hd.sc.SCImage(
        np.asarray(_picture(reading, film, model)),
        "RGB",
        8,
        "PATIENT",
        source.StudyInstanceUID,
        patient_orientation=("L", "F"),
        **_common(film, source, model, "maps", 9002),
    )
    assert film.header is not None
    capture.PatientOrientation = film.header.get("PatientOrientation")  # highdicom wants one even if nobody knows it
    capture.ConversionType = "WSD"
    capture.BodyPartExamined = "KNEE"
    capture.ImageLaterality = "B" if len(reading.findings) > 1 else reading.findings[0].side or None
    image = Dataset()
    image.ReferencedSOPClassUID, image.ReferencedSOPInstanceUID = source.SOPClassUID, source.SOPInstanceUID
    capture.SourceImageSequence = [image]
    capture.ImageComments = NOTICE
    return capture


def _picture(reading: Reading, film: Radiograph, model: str) -> Image.Image:
    """The film with each knee's box, map and grade, above a line that says what it is for."""
    knees = [(finding, finding.box) for finding in reading.findings if finding.box]
    picture = ImageOps.contain(show_film(film, knees[0][1], _CAPTURE_SIDE), (_CAPTURE_SIDE, _CAPTURE_SIDE))
    picture = tint(picture, film_heat(reading, picture.size))
    whole, pen = Box.whole(film.pixels), ImageDraw.Draw(picture)
    for finding, box in knees:
        box = box.scaled(picture.width / whole.width, picture.height / whole.height)
        box = box.within(Box(0, 0, picture.width - 1, picture.height - 1))
        verdict = (
            "no grade" if finding.grade is None else f"KL-{finding.grade} ({finding.probabilities[finding.grade]:.0%})"
        )
        pen.rectangle(box, outline="gold", width=3)
        place, caption = (box.x0 + 8, max(box.y0 - 36, 6)), f"{finding.side} {verdict}".strip()
        pen.rectangle(pen.textbbox(place, caption, font_size=26, stroke_width=5), fill="black")
        pen.text(place, caption, "gold", font_size=26)
    sheet = Image.new("RGB", (max(picture.width, 520), picture.height + 76))
    sheet.paste(picture, ((sheet.width - picture.width) // 2, 0))
    ImageDraw.Draw(sheet).text((12, picture.height + 8), f"{NOTICE}\n{PRODUCT}, model {model}", "white", font_size=24)
    return sheet
