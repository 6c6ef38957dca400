"""A film's findings as DICOM: a TID 1500 Structured Report and a Secondary Capture, in the source's study."""

import hashlib
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import ComprehensiveSRStorage, SecondaryCaptureImageStorage, generate_uid

from monai_siamgap import __version__
from monai_siamgap.anatomy import FilmResult
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.errors import UserError
from monai_siamgap.files import atomic
from monai_siamgap.outputs.dicom.capture import annotated_film
from monai_siamgap.outputs.dicom.source import SOURCE_UIDS, sanitize_tags
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.radiographs.dicom import PRODUCT
from monai_siamgap.radiographs.radiograph import MIN_SIDE
from monai_siamgap.radiographs.tags import silence_pydicom
from monai_siamgap.records.films import ReportId
from monai_siamgap.records.measurements import SCHEME
from monai_siamgap.results.identity import content_of

try:
    import highdicom as hd

    from monai_siamgap.outputs.dicom.content import NOTICE, empty_report, measurement_groups
except ImportError as error:
    raise UserError("DICOM results need highdicom: install monai-siamgap with its [all] extra") from error

# Type 2 tags, which anonymisers remove.
_PATIENT_AND_STUDY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_LOSSY = ("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod")
# Stands in for the source's class where highdicom looks up its modules, which fails for a private class.
_KNOWN_CLASS = SecondaryCaptureImageStorage
_REFERENCED_CLASS = Tag("ReferencedSOPClassUID")
_TITLES = {"sr": "Structured Report", "sc": "Secondary Capture"}


class Written(NamedTuple):
    """What came of writing a film's results.

    Attributes:
        report: the Structured Report's UIDs, if there is one.
        unwritten: for what could not be made, the reason. It quotes no tag's value.
    """

    report: ReportId | None = None
    unwritten: tuple[str, ...] = ()


def write_dicom_results(
    result: FilmResult, model: str, folder: Path, name: str, replaces: Sequence[ReportId] = ()
) -> Written:
    """Write ``NAME-sr.dcm`` and ``NAME-sc.dcm``, if the film is DICOM and has a graded knee.

    The Structured Report names those that it ``replaces``, which may be in another patient's study.

    Raises:
        OSError: if the disk fails, which is no fault of this film's.
    """
    film = result.film
    if film is None or film.header is None or not result.has_grade:
        return Written()
    builders = {
        "sr": lambda tags: _report(result, tags, model, replaces),
        "sc": lambda tags: _capture(result, film, tags, model, replaces),
    }
    return _write(builders, film.header, folder, name)


def write_refusal_report(
    result: FilmResult, header: Dataset, model: str, folder: Path, name: str, replaces: Sequence[ReportId] = ()
) -> Written:
    """Write ``NAME-sr.dcm`` alone, which says why a DICOM file has no grade. Its pixels need not be readable.

    It takes and raises what :func:`write_dicom_results` does.
    """
    return _write({"sr": lambda tags: _report(result, tags, model, replaces)}, header, folder, name)


def _write(builders: dict[str, Callable[[Dataset], Dataset]], header: Dataset, folder: Path, name: str) -> Written:
    with silence_pydicom():
        tags = sanitize_tags(header)
    if missing := [uid for uid in SOURCE_UIDS if not tags.get(uid)]:
        return Written(None, (f"no DICOM results, since it has no {missing[0]}; export it again with its UIDs",))

    def write(kind: str) -> Written:
        try:
            with silence_pydicom():
                content = _encoded(built := builders[kind](tags), tags)
        except Exception as error:  # one film must not end the run
            why = f"no {_TITLES[kind]}, since it could not be built ({type(error).__name__}); check its tags"
            return Written(None, (why,))
        with atomic(folder / f"{name}-{kind}.dcm") as partial:
            partial.write_bytes(content)
        return Written(ReportId(*(str(built[uid].value) for uid in SOURCE_UIDS[:3])))

    written = list(in_order(write, builders))
    return Written(written[0].report, tuple(why for it in written for why in it.unwritten))


def _encoded(built: Dataset, tags: Dataset) -> bytes:
    """Patient and study are copied last, since highdicom's constructors reject names that archives are full of."""
    source = Dataset()
    source.update(tags)
    source.add_new("SOPClassUID", "UI", _KNOWN_CLASS)
    built.copy_patient_and_study_information(source)
    stream = io.BytesIO()
    built.save_as(stream)
    return stream.getvalue()


def _evidence(tags: Dataset) -> Dataset:
    source = Dataset()
    for keyword in (*_PATIENT_AND_STUDY, *SOURCE_UIDS):
        setattr(source, keyword, tags[keyword].value if keyword in SOURCE_UIDS else None)
    source.SOPClassUID = _KNOWN_CLASS
    return source


def _common(
    result: FilmResult, source: Dataset, model: str, replaces: Sequence[ReportId], kind: str, number: int
) -> dict:
    """The same film, sides, model and measurements give the same UIDs, so that a PACS does not store a result twice."""
    # Careless anonymisers give many films one UID. Some rows tell them apart.
    rows = result.film.pixels[:: len(result.film.pixels) // MIN_SIDE] if result.film else None
    pixels = content_of(result.path).digest if rows is None else hashlib.sha256(rows.tobytes()).hexdigest()
    sides = ",".join(finding.side for finding in result.findings)  # a new file name can change them
    versions = ",".join(f"{info.name} {info.version}" for info in result.measurements)
    seed = [PRODUCT, __version__, model, versions, kind, source.StudyInstanceUID, source.SOPInstanceUID, pixels, sides]
    seed += [str(source), str(list(replaces))]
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


def _report(result: FilmResult, source: Dataset, model: str, replaces: Sequence[ReportId]) -> Dataset:
    image = _KNOWN_CLASS, source.SOPInstanceUID
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(SCHEME, name="Codes of monai-siamgap")
    report = hd.sr.ComprehensiveSR(
        evidence=[_evidence(source)],
        content=empty_report(image),
        is_complete=True,
        coding_schemes=[scheme],
        **_common(result, source, model, replaces, "grades", 9001),
    )
    # The constructor copies its content and searches it for references, which is slow; all groups have the same one.
    report.ContentSequence[-1].ContentSequence = [group[0] for group in measurement_groups(result, image, model)]
    for element in report.iterall():
        if element.tag == _REFERENCED_CLASS:
            element.value = source.SOPClassUID
    if replaces:
        report.PredecessorDocumentsSequence = [_predecessor(it) for it in replaces]
    return report


def _predecessor(report: ReportId) -> Dataset:
    study, series, instance = Dataset(), Dataset(), Dataset()
    instance.ReferencedSOPClassUID, instance.ReferencedSOPInstanceUID = ComprehensiveSRStorage, report.instance
    series.SeriesInstanceUID, series.ReferencedSOPSequence = report.series, [instance]
    study.StudyInstanceUID, study.ReferencedSeriesSequence = report.study, [series]
    return study


def _capture(
    result: FilmResult, film: Radiograph, source: Dataset, model: str, replaces: Sequence[ReportId]
) -> Dataset:
    capture = hd.sc.SCImage(
        np.asarray(annotated_film(result, film, [NOTICE, f"{PRODUCT}, model {model}"])),
        "RGB",
        8,
        "PATIENT",
        source.StudyInstanceUID,
        patient_orientation=("L", "F"),
        **_common(result, source, model, replaces, "maps", 9002),
    )
    orientation = film.orientation  # highdicom wants one even if nobody knows it
    capture.PatientOrientation = list(orientation) if orientation.downward == "F" else []
    capture.ConversionType = "WSD"
    capture.BodyPartExamined = "KNEE"
    sides = {finding.side for finding in result.findings}
    capture.ImageLaterality = "B" if len(result.findings) > 1 and sides not in ({"R"}, {"L"}) else sides.pop() or None
    for keyword in ("BurnedInAnnotation", *(_LOSSY if source.get(_LOSSY[0]) == "01" else _LOSSY[:1])):
        if source.get(keyword):
            capture.add(source[keyword])
    image = Dataset()
    image.ReferencedSOPClassUID, image.ReferencedSOPInstanceUID = source.SOPClassUID, source.SOPInstanceUID
    capture.SourceImageSequence = [image]
    capture.ImageComments = NOTICE
    return capture
