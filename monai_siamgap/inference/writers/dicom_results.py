"""A film's findings as DICOM: a TID 1500 Structured Report and a Secondary Capture, in the source's study."""

import hashlib
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from monai_siamgap import __version__
from monai_siamgap.errors import UserError
from monai_siamgap.files import atomic
from monai_siamgap.grades import KL_NAMES
from monai_siamgap.inference.drawing import film_heat, show_film, tint
from monai_siamgap.inference.finding import Finding, Reading
from monai_siamgap.inference.results.identity import content_of
from monai_siamgap.inference.writers.dicom_source import SOURCE_UIDS, sound_tags
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.radiographs.boxes import Box
from monai_siamgap.radiographs.dicom import PRODUCT
from monai_siamgap.radiographs.orientation import Orientation
from monai_siamgap.radiographs.tags import silence_pydicom

try:
    import highdicom as hd
except ImportError as error:
    raise UserError("DICOM results need highdicom: install monai-siamgap with its [all] extra") from error

SCHEME = "99SIAMGAP"
NOTICE = "Research use only. Not for diagnosis."
# Type 2 tags, which anonymisers remove.
_PATIENT_AND_STUDY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_LOSSY = ("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod")
# Stands in for the source's class where highdicom looks up its modules, which fails for a private class.
_KNOWN_CLASS = SecondaryCaptureImageStorage
_CAPTURE_SIDE = 1400
_TITLES = {"sr": "Structured Report", "sc": "Secondary Capture"}


def write_dicom_results(reading: Reading, model: str, folder: Path, name: str) -> list[str]:
    """Write ``NAME-sr.dcm`` and ``NAME-sc.dcm``, if the film is DICOM and has a graded knee.

    Returns:
        For what could not be made, the reason. It quotes no tag's value.

    Raises:
        OSError: if the disk fails, which is no fault of this film's.
    """
    film = reading.film
    if film is None or film.header is None or all(finding.reason for finding in reading.findings):
        return []
    builders = {
        "sr": lambda tags: _report(reading, tags, model),
        "sc": lambda tags: _capture(reading, film, tags, model),
    }
    return _write(builders, film.header, folder, name)


def write_refusal_report(reading: Reading, header: Dataset, model: str, folder: Path, name: str) -> list[str]:
    """Write ``NAME-sr.dcm`` alone, which says why a DICOM file has no grade. Its pixels need not be readable.

    It returns and raises what :func:`write_dicom_results` does.
    """
    return _write({"sr": lambda tags: _report(reading, tags, model)}, header, folder, name)


def _write(builders: dict[str, Callable[[Dataset], Dataset]], header: Dataset, folder: Path, name: str) -> list[str]:
    unwritten = []
    with silence_pydicom():
        tags = sound_tags(header)
        if missing := [uid for uid in SOURCE_UIDS if not tags.get(uid)]:
            return [f"no DICOM results, since it has no {missing[0]}; export it again with its UIDs"]
        for kind, build in builders.items():
            try:
                content = _encoded(build(tags), tags)
            except Exception as error:  # one film must not end the run
                cause = type(error).__name__
                unwritten.append(f"no {_TITLES[kind]}, since it could not be built ({cause}); check its tags")
                continue
            with atomic(folder / f"{name}-{kind}.dcm") as partial:
                partial.write_bytes(content)
    return unwritten


def _encoded(result: Dataset, tags: Dataset) -> bytes:
    """Patient and study are copied last, since highdicom's constructors reject names that archives are full of."""
    source = Dataset()
    source.update(tags)
    source.add_new("SOPClassUID", "UI", _KNOWN_CLASS)
    result.copy_patient_and_study_information(source)
    stream = io.BytesIO()
    result.save_as(stream)
    return stream.getvalue()


def _evidence(tags: Dataset) -> Dataset:
    source = Dataset()
    for keyword in (*_PATIENT_AND_STUDY, *SOURCE_UIDS):
        setattr(source, keyword, tags[keyword].value if keyword in SOURCE_UIDS else None)
    source.SOPClassUID = _KNOWN_CLASS
    return source


def _common(reading: Reading, source: Dataset, model: str, kind: str, number: int) -> dict:
    """The same film, sides and model give the same UIDs, so that a PACS does not store a result twice."""
    film = reading.film  # careless anonymisers give many films one UID
    pixels = hashlib.sha256(film.pixels.tobytes()).hexdigest() if film else content_of(reading.path).digest
    sides = ",".join(finding.side for finding in reading.findings)  # a new file name can change them
    seed = [PRODUCT, __version__, model, kind, source.StudyInstanceUID, source.SOPInstanceUID, pixels, sides]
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


def _report(reading: Reading, source: Dataset, model: str) -> Dataset:
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=generate_uid(entropy_srcs=[PRODUCT]), name=PRODUCT)
    knees = zip(reading.findings, reading.rows(), strict=True)
    content = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=codes.SCT.PlainRadiography,
        imaging_measurements=[_knee(finding, row, reading.film, source, model) for finding, row in knees],
    )
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(SCHEME, name="Kellgren-Lawrence codes of monai-siamgap")
    report = hd.sr.ComprehensiveSR(
        evidence=[_evidence(source)],
        content=content,
        is_complete=True,
        coding_schemes=[scheme],
        **_common(reading, source, model, "grades", 9001),
    )
    for element in report.iterall():
        if element.keyword == "ReferencedSOPClassUID":
            element.value = source.SOPClassUID
    return report


def _knee(
    finding: Finding, row: dict, film: Radiograph | None, source: Dataset, model: str
) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    """A knee's measurement group. One that was not found has no box, and refers to the whole image."""
    meanings = {f"p_kl{grade}": f"Probability of KL-{grade}" for grade in finding.probabilities}
    meanings |= {"p_oa": "Probability of KL-2 or above", "p_early_oa": "Probability of KL-2 rather than KL-0"}
    if finding.grade is None:
        verdict = Code("NOT_GRADED", SCHEME, "Not graded")
    else:
        verdict = Code(f"KL{finding.grade}", SCHEME, f"KL-{finding.grade} ({KL_NAMES[finding.grade]})")
    image = _KNOWN_CLASS, source.SOPInstanceUID
    place: dict[str, object] = {}
    template: type = hd.sr.MeasurementsAndQualitativeEvaluations
    edges = [row[edge] for edge in Box._fields]
    if finding.box is None or film is None:
        place["source_images"] = [hd.sr.SourceImageForMeasurementGroup(*image)]
    else:
        x0, y0, x1, y1 = film.as_stored(Box(*edges))
        outline = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]], float)
        template = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations
        place["referenced_region"] = hd.sr.ImageRegion("POLYLINE", outline, hd.sr.SourceImageForRegion(*image))
    laterality = {"R": codes.SCT.Right, "L": codes.SCT.Left}.get(finding.side)
    group = template(
        tracking_identifier=hd.sr.TrackingIdentifier(
            generate_uid(entropy_srcs=[source.SOPInstanceUID, str(edges)]), f"{finding.side} knee".strip()
        ),
        **place,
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
        **_common(reading, source, model, "maps", 9002),
    )
    orientation = Orientation.of(film.header).turned(film.turns)  # highdicom wants one even if nobody knows it
    capture.PatientOrientation = list(orientation) if orientation.downward == "F" else []
    capture.ConversionType = "WSD"
    capture.BodyPartExamined = "KNEE"
    sides = {finding.side for finding in reading.findings}
    capture.ImageLaterality = "B" if len(reading.findings) > 1 and sides not in ({"R"}, {"L"}) else sides.pop() or None
    for keyword in ("BurnedInAnnotation", *(_LOSSY if source.get(_LOSSY[0]) == "01" else _LOSSY[:1])):
        if source.get(keyword):
            capture.add(source[keyword])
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
    lines = [f"{it.side} knee: not found, no grade".strip() for it in reading.findings if not it.box]
    lines += [NOTICE, f"{PRODUCT}, model {model}"]
    sheet = Image.new("RGB", (max(picture.width, 520), picture.height + 20 + 28 * len(lines)))
    sheet.paste(picture, ((sheet.width - picture.width) // 2, 0))
    ImageDraw.Draw(sheet).text((12, picture.height + 8), "\n".join(lines), "white", font_size=24)
    return sheet
