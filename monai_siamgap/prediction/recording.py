"""Writing one graded file into a results folder, for ``predict`` and for the service."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from monai_siamgap.anatomy import FilmResult
from monai_siamgap.errors import is_machine_fault
from monai_siamgap.inference import Grader
from monai_siamgap.outputs.report import save_pictures
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results import Request, ResultsFolder
from monai_siamgap.results.features import save_features
from monai_siamgap.results.identity import Content, key_of
from monai_siamgap.results.layout import DICOM


def request_of(inputs: Sequence[str], grader: Grader, **options: Any) -> Request:
    """What decides the results of some files and folders. The ``options`` are the other fields."""
    keys, pipeline = tuple(sorted(map(key_of, inputs))), grader.pipeline
    return Request(
        inputs=keys, model=pipeline.model, measurements=pipeline.measurements.infos, locate=grader.locate, **options
    )


def write_attachments(
    result: FilmResult, key: str, content: Content, results: ResultsFolder, earlier: FilmRecord | None = None
) -> FilmRecord:
    """Write a file's pictures, features and DICOM results under its ``key``, and give its record.

    It takes the place of an ``earlier`` record of the same image, if there is one.
    """
    request, film = results.request, result.film
    record = replace(result.record(request.inputs), key=key, digest=content.digest, stamp=content.stamp)
    if earlier:  # outside a store, a key is the hash of a name that may have been the patient's
        record = record.after(earlier if request.served else replace(earlier, key=""))
    if request.report and film:
        try:
            save_pictures(result, results.path, key)
            record = replace(record, size=(film.pixels.shape[1], film.pixels.shape[0]))
        except Exception as error:  # one film must not end the run; the error's text could name the patient
            if is_machine_fault(error):
                raise
            record = replace(
                record, unwritten=(f"no pictures, since they could not be drawn ({type(error).__name__})",)
            )
    if request.features:
        save_features([it.features.numpy() for it in result.findings if it.features is not None], results.path, key)
    return with_dicom_results(result, record, results) if request.dicom else record


def with_dicom_results(result: FilmResult, record: FilmRecord, results: ResultsFolder) -> FilmRecord:
    """Write a record's DICOM results. A PACS is also told why a film has no grade, if it is known to show a knee."""
    from monai_siamgap.outputs.dicom.writing import write_dicom_results, write_refusal_report

    place = results.request.model.version, results.path / DICOM, record.key, record.replaced_reports
    is_knee = result.shows_a_knee or (record.replaced_reports and result.tags.body_part != "other")
    if results.request.served and result.header is not None and is_knee and not result.has_grade:
        report, unwritten = write_refusal_report(result, result.header, *place)
    else:
        report, unwritten = write_dicom_results(result, *place)
    return replace(record, report=report, unwritten=tuple(dict.fromkeys((*record.unwritten, *unwritten))))
