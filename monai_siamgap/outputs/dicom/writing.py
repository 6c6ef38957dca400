"""A film's findings as DICOM: a TID 1500 Structured Report and a Secondary Capture, in the source's study."""

import hashlib
import io
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import DataElement, Dataset
from pydicom.tag import Tag
from pydicom.uid import ComprehensiveSRStorage, SecondaryCaptureImageStorage, generate_uid

from monai_siamgap import __version__
from monai_siamgap.anatomy import FilmResult
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.errors import UserError
from monai_siamgap.files import atomic
from monai_siamgap.outputs.dicom.capture import annotated_film
from monai_siamgap.outputs.dicom.source import SOURCE_UIDS, encode_tag, sanitize_tags
from monai_siamgap.outputs.dicom.text import to_ascii
from monai_siamgap.radiographs.dicom import PRODUCT
from monai_siamgap.radiographs.spacing import spacings
from monai_siamgap.radiographs.tags import number, silence_pydicom
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.films import ReportId
from monai_siamgap.records.measurements import SCHEME

try:
    import highdicom as hd

    from monai_siamgap.outputs.dicom.content import NOTICE, SourceImage, empty_report, measurement_groups
    from monai_siamgap.outputs.dicom.labels import label_groups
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
    if result.film is None or result.film.header is None or not result.has_grade:
        return Written()
    return _write({"sr": _report, "sc": _capture}, _Job(result, result.film.header, model, replaces), folder, name)


def write_refusal_report(
    result: FilmResult, header: Dataset, model: str, folder: Path, name: str, replaces: Sequence[ReportId] = ()
) -> Written:
    """Write ``NAME-sr.dcm`` alone, which says why a DICOM file has no grade. Its pixels need not be readable.

    It takes and raises what :func:`write_dicom_results` does.
    """
    return _write({"sr": _report}, _Job(result, header, model, replaces), folder, name)


class _Job:
    """All that a film's results are made from."""

    def __init__(self, result: FilmResult, header: Dataset, model: str, replaces: Sequence[ReportId]) -> None:
        self.result, self.header, self.model, self.replaces = result, header, model, replaces
        with silence_pydicom():
            self.source = sanitize_tags(header)
            self.patient_and_study = _patient_and_study(self.source)
            self._seed = self._digest()

    def uid(self, *purpose: str) -> str:
        """The same for the same content, so that a PACS stores it once; and for no other, which a PACS would drop."""
        return generate_uid(entropy_srcs=[self._seed, repr(purpose)])

    def _digest(self) -> str:
        """Probabilities and measured values stay out, since their last digits vary between machines."""
        result, film = self.result, self.result.film
        uids = [self.source[uid] for uid in SOURCE_UIDS if uid in self.source]
        facts = [
            [PRODUCT, __version__, self.model, *((info.name, info.version) for info in result.measurements)],
            [(it.side, it.box and list(map(round, it.box)), it.grade, it.reason) for it in result.findings],
            [spacings(self.header), _size(self.header)],
            film and [film.aspect, film.turns, film.orientation],
            list(self.replaces),
            [encode_tag(element).hex() for element in (*self.patient_and_study, *uids, *_of_pixels(self.source))],
        ]
        digest = hashlib.sha256(json.dumps(facts, default=str).encode())
        digest.update(np.ascontiguousarray(film.pixels).data if film else b"")
        return digest.hexdigest()


def _write(builders: dict[str, Callable[[_Job], Dataset]], job: _Job, folder: Path, name: str) -> Written:
    if missing := [uid for uid in SOURCE_UIDS if not job.source.get(uid)]:
        return Written(None, (f"no DICOM results, since it has no {missing[0]}; export it again with its UIDs",))

    def write(kind: str) -> Written:
        try:
            with silence_pydicom():
                content = _encoded(built := builders[kind](job), job)
        except Exception as error:  # one film must not end the run
            why = f"no {_TITLES[kind]}, since it could not be built ({type(error).__name__}); check its tags"
            return Written(None, (why,))
        with atomic(folder / f"{name}-{kind}.dcm") as partial:
            partial.write_bytes(content)
        return Written(ReportId(*(str(built[uid].value) for uid in SOURCE_UIDS[:3])))

    written = list(in_order(write, builders))
    return Written(written[0].report, tuple(why for it in written for why in it.unwritten))


def _patient_and_study(source: Dataset) -> Dataset:
    """Those modules' tags, which highdicom knows, and their character set."""
    known = Dataset()
    known.update(source)
    for uid in ("SOPClassUID", "SOPInstanceUID"):  # highdicom needs both
        known.add_new(uid, "UI", _KNOWN_CLASS)
    taken = hd.SOPClass(_KNOWN_CLASS, _KNOWN_CLASS, 1, _KNOWN_CLASS, _KNOWN_CLASS, 1, "OT")
    taken.clear()
    taken.copy_patient_and_study_information(known)
    if "SpecificCharacterSet" in source:
        taken.add(source["SpecificCharacterSet"])
    return taken


def _size(header: Dataset) -> Box:
    return Box(0, 0, number(header, "Columns"), number(header, "Rows"))


def _encoded(built: Dataset, job: _Job) -> bytes:
    """Patient and study are copied last, since highdicom's constructors reject names that archives are full of."""
    for element in built.iterall():
        to_ascii(element)
        if element.tag == _REFERENCED_CLASS and element.value == _KNOWN_CLASS:
            element.value = job.source.SOPClassUID
    built.update(job.patient_and_study)
    stream = io.BytesIO()
    built.save_as(stream)
    return stream.getvalue()


def _evidence(tags: Dataset) -> Dataset:
    source = Dataset()
    for keyword in (*_PATIENT_AND_STUDY, *SOURCE_UIDS):
        setattr(source, keyword, tags[keyword].value if keyword in SOURCE_UIDS else None)
    source.SOPClassUID = _KNOWN_CLASS
    return source


def _common(job: _Job, kind: str, series: int) -> dict:
    return {
        "series_instance_uid": job.uid(kind, "series"),
        "sop_instance_uid": job.uid(kind),
        "series_number": series,
        "instance_number": 1,
        "series_description": f"KL {kind} (research use only)",
        "manufacturer": PRODUCT,
        "manufacturer_model_name": PRODUCT,
        "software_versions": (__version__, job.model),
    }


def _report(job: _Job) -> Dataset:
    image = SourceImage(_KNOWN_CLASS, job.source.SOPInstanceUID, _size(job.header), job.result.film)
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(SCHEME, name="Codes of monai-siamgap")
    report = hd.sr.ComprehensiveSR(
        evidence=[_evidence(job.source)],
        content=empty_report(job.result, image),
        is_complete=True,
        coding_schemes=[scheme],
        **_common(job, "grades", 9001),
    )
    # The constructor copies its content and searches it for references, which is slow; all groups have the same one.
    groups = [*measurement_groups(job.result, image, job.model, job.uid), *label_groups(job.result, image, job.uid)]
    report.ContentSequence[-1].ContentSequence = [group[0] for group in groups]
    if job.replaces:
        report.PredecessorDocumentsSequence = [_predecessor(it) for it in job.replaces]
    return report


def _predecessor(report: ReportId) -> Dataset:
    study, series, instance = Dataset(), Dataset(), Dataset()
    instance.ReferencedSOPClassUID, instance.ReferencedSOPInstanceUID = ComprehensiveSRStorage, report.instance
    series.SeriesInstanceUID, series.ReferencedSOPSequence = report.series, [instance]
    study.StudyInstanceUID, study.ReferencedSeriesSequence = report.study, [series]
    return study


def _capture(job: _Job) -> Dataset:
    result, film, source = job.result, job.result.film, job.source
    assert film is not None
    capture = hd.sc.SCImage(
        np.asarray(annotated_film(result, film, [NOTICE, f"{PRODUCT}, model {job.model}"])),
        "RGB",
        8,
        "PATIENT",
        source.StudyInstanceUID,
        patient_orientation=("L", "F"),
        **_common(job, "maps", 9002),
    )
    orientation = film.orientation  # highdicom wants one even if nobody knows it
    capture.PatientOrientation = list(orientation) if orientation.downward == "F" else []
    capture.ConversionType = "WSD"
    capture.BodyPartExamined = "KNEE"
    sides = {finding.side for finding in result.findings}
    capture.ImageLaterality = "B" if len(result.findings) > 1 and sides not in ({"R"}, {"L"}) else sides.pop() or None
    for element in _of_pixels(source):
        capture.add(element)
    image = Dataset()
    image.ReferencedSOPClassUID, image.ReferencedSOPInstanceUID = source.SOPClassUID, source.SOPInstanceUID
    capture.SourceImageSequence = [image]
    capture.ImageComments = NOTICE
    return capture


def _of_pixels(source: Dataset) -> list[DataElement]:
    """What also holds for a picture that is made from the source."""
    keywords = ("BurnedInAnnotation", *(_LOSSY if source.get(_LOSSY[0]) else ()))
    return [source[keyword] for keyword in keywords if source.get(keyword)]
